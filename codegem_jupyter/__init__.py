"""A coding agent for Gemini and local Gemma that lives in the IPython kernel."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from codegem_jupyter.errors import CodeGemError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from codegem_jupyter import bench
    from codegem_jupyter.agent import Agent
    from codegem_jupyter.retrieval import CodeIndex

__all__ = ["Agent", "CodeGemError", "CodeIndex", "bench"]

# Imported on first use, so that `%load_ext` costs next to nothing.
_HOMES = {"Agent": "agent", "CodeIndex": "retrieval"}


def __getattr__(name: str) -> Any:
    if name == "bench":
        return import_module(f"{__name__}.bench")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Register `%codegem` and `%%codegem`."""
    from codegem_jupyter.jupyter.magics import register

    register(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    from codegem_jupyter.jupyter.state import state_of

    state_of(shell).close()
