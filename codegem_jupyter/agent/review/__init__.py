"""Holding a turn to its word: figures are computed, and changes are checked."""
