"""What is read from IPython's shell, and what is added to it."""
