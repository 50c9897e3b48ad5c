"""Notebooks as cells: on disk, in an editor, and as text for a model."""
