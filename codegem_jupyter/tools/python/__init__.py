"""The `python` tool: a model's code in a fresh process, with copies of the kernel's variables.

In the kernel, `run` has `names` find what is used, `copies` pack it, and `interpreters` start a process.
In that process, `child` runs the code, with `imports`, `report` and `quick_exit`.
"""
