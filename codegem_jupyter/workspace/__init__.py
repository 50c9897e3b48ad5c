"""The project as the tools see it: its files as documents, what has been read, and undo."""
