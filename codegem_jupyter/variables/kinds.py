"""Recognising values without importing their libraries or running their code."""

import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

# `isinstance` may call a `__class__` property, and a metaclass may override these attributes.
_NAME, _MODULE, _MRO = (vars(type)[name].__get__ for name in ("__name__", "__module__", "__mro__"))
_BASES = vars(type)["__bases__"].__get__
# For a thread that looks at variables: has the thread that runs the user's code do something, and waits.
IN_MAIN: ContextVar[Callable[[Callable[[], Any]], Any]] = ContextVar("in_main", default=lambda work: work())


def is_a(value: object, *classes: str) -> bool:
    """Whether `value` is an instance of one of `classes`, each given as `module.Class`."""
    places = (dotted.rpartition(".") for dotted in classes)
    wanted = {id(getattr(sys.modules.get(module), name, None)) for module, _, name in places}
    return not wanted.isdisjoint(map(id, _MRO(type(value))))


def library_of(kind: type) -> str:
    """The top-level package that defines a class."""
    module = _MODULE(kind)
    return module.partition(".")[0] if type(module) is str else ""


def class_name(kind: type) -> str:
    library = library_of(kind)
    return str(_NAME(kind)) if library in {"", "builtins", "__main__"} else f"{library}.{_NAME(kind)}"


def bases_of(kind: type) -> list[type]:
    return [base for base in _BASES(kind) if base is not object]


def is_installed(path: Path) -> bool:
    """Whether a file belongs to Python or to an installed package, and so not to the user."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or path.is_relative_to(_stdlib())


@cache
def _stdlib() -> str:
    return sysconfig.get_path("stdlib")


def global_names(code: CodeType) -> Iterator[str]:
    """The global names that `code`, and the functions and classes inside it, need to exist."""
    import dis

    for instruction in dis.get_instructions(code):
        if instruction.opname in {"LOAD_GLOBAL", "LOAD_NAME", "DELETE_GLOBAL", "DELETE_NAME"}:
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)
