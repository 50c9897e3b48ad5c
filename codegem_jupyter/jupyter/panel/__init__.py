"""The chat panel. `view/` draws it; the extension docks it, and `%codegem chat` puts it in a cell."""
