"""What can be said about a kernel's variable: its kind, a sample of it, and whether it has changed."""

from codegem_jupyter.variables.descriptions import describe
from codegem_jupyter.variables.fingerprints import fingerprint
from codegem_jupyter.variables.samples import sample

__all__ = ["describe", "fingerprint", "sample"]
