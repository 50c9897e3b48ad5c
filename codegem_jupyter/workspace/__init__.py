"""The project as the tools see it: files, notebooks, processes, undo and secrets."""
