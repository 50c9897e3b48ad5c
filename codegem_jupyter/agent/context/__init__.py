"""What the model is shown: instructions, the kernel, attachments, and a history that fits its window."""
