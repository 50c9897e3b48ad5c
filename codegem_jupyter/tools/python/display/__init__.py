"""What the code shows: reported by the child, and made harmless in the kernel."""
