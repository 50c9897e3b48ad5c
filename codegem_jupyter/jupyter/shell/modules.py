"""The project's modules that the kernel has imported, and reloading those that the agent has changed."""

import importlib
import importlib.util
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from codegem_jupyter.errors import ToolError


class ModuleWatch:
    def __init__(self) -> None:
        self._outdated: dict[str, None] = {}
        self._before: dict[str, tuple[int, int]] = {}

    def before_work(self, root: Path) -> None:
        self._before = _stamps(root)

    def newly_outdated(self, root: Path) -> list[str]:
        """By the files' state and not the tools' reports, since a command can edit too."""
        changed = [name for name, stamp in _stamps(root).items() if self._before.get(name, stamp) != stamp]
        self._outdated |= dict.fromkeys(changed)
        return changed

    def reload(self, namespace: dict[str, Any]) -> str:
        """Names that came from `from module import name` get the new objects too."""
        # A module enters `sys.modules` for good after those that it imports, so this order suits.
        names = [name for name in sys.modules if name in self._outdated]
        for name in names:
            module = sys.modules[name]
            old = dict(vars(module))
            Path(importlib.util.cache_from_source(old["__file__"])).unlink(missing_ok=True)
            try:
                importlib.reload(module)
            except Exception as error:  # noqa: BLE001
                raise ToolError(f"Cannot reload {name}: {error!r}. Fix that, and reload again.") from None
            del self._outdated[name]
            for holder in (
                namespace,
                *(vars(sys.modules[other]) for other in self._before if other in sys.modules),
            ):
                _rebind(holder, old, vars(module))
        return f"Reloaded {', '.join(names)}." if names else "No imported module has changed."


def _rebind(holder: dict[str, Any], old: dict[str, Any], new: dict[str, Any]) -> None:
    """A function or class is found under any alias; a constant, which may be a chance twin, by name."""
    definitions = {id(value): name for name, value in old.items() if type(value) in (FunctionType, type)}
    for alias, value in list(holder.items()):
        name = definitions.get(id(value), alias)
        if name in new and name in old and old[name] is value and not name.startswith("__"):
            holder[alias] = new[name]


def _stamps(root: Path) -> dict[str, tuple[int, int]]:
    stamps = {}
    folder = os.path.normcase(root).rstrip(os.sep) + os.sep  # on Windows, editors differ in a drive's case
    for name, module in sys.modules.copy().items():
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if (
            isinstance(file, str)
            and os.path.normcase(file).startswith(folder)
            and file.endswith(".py")
            and "site-packages" not in file
        ):
            with suppress(OSError):
                status = Path(file).stat()
                stamps[name] = (status.st_mtime_ns, status.st_size)
    return stamps
