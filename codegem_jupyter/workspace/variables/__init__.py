"""What can be said about a kernel's variable: its kind, a sample of it, and whether it has changed."""

from codegem_jupyter.workspace.variables.descriptions import describe
from codegem_jupyter.workspace.variables.fingerprints import fingerprint
from codegem_jupyter.workspace.variables.samples import sample

__all__ = ["describe", "fingerprint", "sample"]
