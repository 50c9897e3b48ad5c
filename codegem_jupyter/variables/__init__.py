"""What can be said about a kernel's variable: its kind, and a sample of it."""

from codegem_jupyter.variables.descriptions import describe
from codegem_jupyter.variables.samples import sample

__all__ = ["describe", "sample"]
