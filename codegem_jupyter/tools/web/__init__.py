"""The `web` toolset: a search that needs no key, and a real browser."""
