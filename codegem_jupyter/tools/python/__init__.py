"""The `python` tool: a model's code in a fresh process, with copies of the kernel's variables.

In the kernel, `run` has `names` find what is used, `copying` pack it, and `interpreters` start a process.
In that process, `child` runs the code, with `imports`, `display` and `quick_exit`.
"""
