"""Recording a turn's changes, and taking them back."""
