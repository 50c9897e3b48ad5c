"""Fitting a conversation to a model, and making sense of what comes back."""
