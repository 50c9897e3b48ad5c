"""Models that need no server of the user: their weights, and llama.cpp."""
