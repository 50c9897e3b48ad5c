"""Finding, choosing and checking models."""
