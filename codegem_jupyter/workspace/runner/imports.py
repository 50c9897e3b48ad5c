"""How the child imports: libraries ahead of time, and the user's own modules always afresh."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from codegem_jupyter.workspace.variables.kinds import is_installed


def import_ahead(modules: Iterable[str], is_waiting: Callable[[], bool]) -> None:
    for name in modules:
        spec = importlib.util.find_spec(name.partition(".")[0])
        # A library that is installed from a checkout may be the very project that is being edited.
        if is_waiting() and spec and spec.origin and is_installed(Path(spec.origin)):
            with suppress(Exception):  # code that needs it will get the error itself
                importlib.import_module(name)


def enter_project() -> None:
    """From here on, the working directory comes first, and its modules are read from their source."""
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    _forget_namesakes()
    cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if is_installed(Path(loader.path)):
            return cached_code(loader, name)
        # Cached bytecode would hide an edit of the same length made within the same second.
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _forget_namesakes() -> None:
    """The project's `calendar.py` must not lose to the one that pandas has imported ahead."""
    loaded = sys.modules.keys() - sys.builtin_module_names - {"__main__"}
    namesakes = {
        name
        for entry in os.listdir()  # noqa: PTH208
        if (name := entry.removesuffix(".py")) in loaded
        and (name != entry or Path(name, "__init__.py").exists())
    }
    for name in loaded:
        if name.partition(".")[0] in namesakes:
            del sys.modules[name]


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
        return
    execute = SourceFileLoader.exec_module

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if loader.name == name:
            action(module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
