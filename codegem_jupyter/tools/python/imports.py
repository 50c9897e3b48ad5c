"""How the child imports: libraries ahead of time, and the user's own modules always afresh."""

import glob
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from codegem_jupyter.variables.kinds import is_installed


def import_ahead(modules: Iterable[str], is_waiting: Callable[[], bool]) -> None:
    """Import installed libraries, and nothing that the user may be editing."""
    sys.path[:] = [entry for entry in sys.path if is_installed(Path(entry))]
    for name in modules:
        spec = importlib.util.find_spec(name.partition(".")[0])
        if is_waiting() and spec and spec.origin and is_installed(Path(spec.origin)):
            with suppress(Exception):  # code that needs it will get the error itself
                importlib.import_module(name)


def enter_project(path: Sequence[str]) -> None:
    """From here on, look for modules along `path`, and read the user's own from their source."""
    sys.path[:] = path
    importlib.invalidate_caches()
    _forget_namesakes()
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # for the programs that the code starts
    cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if is_installed(Path(loader.path)):
            return cached_code(loader, name)
        # Cached bytecode would hide an edit of the same length made within the same second.
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _forget_namesakes() -> None:
    """The project's `six.py` must not lose to the one that pandas has imported ahead."""
    folders = [folder for folder in map(Path, sys.path) if not is_installed(folder)]
    names = {entry.removesuffix(".py") for folder in folders for entry in glob.iglob("*", root_dir=folder)}  # noqa: PTH207
    for name in names & sys.modules.keys() - {"__main__", "codegem_jupyter"}:
        spec = PathFinder.find_spec(name)
        if spec and spec.origin and not is_installed(Path(spec.origin)):
            for loaded in [loaded for loaded in sys.modules if loaded.partition(".")[0] == name]:
                del sys.modules[loaded]


def when_imported(name: str, action: Callable[[ModuleType], object]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
        return
    execute = SourceFileLoader.exec_module

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if loader.name == name:
            action(module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
