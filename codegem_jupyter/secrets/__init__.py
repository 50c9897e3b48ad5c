"""Finding secrets, and masking them. This prevents accidents; it is not a sandbox."""

from codegem_jupyter.secrets.credentials import (
    KEY_VARIABLES,
    child_environment,
    is_credentials_file,
    is_env_file,
)
from codegem_jupyter.secrets.masking import Secrets, Span

__all__ = ["KEY_VARIABLES", "Secrets", "Span", "child_environment", "is_credentials_file", "is_env_file"]
