"""Confining a command, by bubblewrap or else by Landlock. `selfcheck` finds out which keeps every promise."""
