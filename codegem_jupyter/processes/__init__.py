"""Child processes that never outlive their use, and their output."""
