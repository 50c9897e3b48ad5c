"""Models: one module a protocol."""
