"""The `run` tool."""
