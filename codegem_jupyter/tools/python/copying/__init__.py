"""How the kernel's values, and those of earlier calls, reach the child."""
