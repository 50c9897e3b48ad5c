"""Running a model's Python in a fresh process, with copies of the kernel's variables.

In the kernel: `names` finds what the code uses, `copies` packs it, and `interpreters` has a process ready.
In that process: `child` runs the code, with `imports` and `report`.
"""
