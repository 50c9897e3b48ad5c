"""Conversations: an append-only log on disk, read as a tree of turns."""
