"""From events to what the user reads, in a cell and in the panel."""
