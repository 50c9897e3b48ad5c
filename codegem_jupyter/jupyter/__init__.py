"""The Jupyter front ends: the magics, the chat panel, and the link to the open notebook."""
