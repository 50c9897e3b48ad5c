"""What the user has set on modules and libraries, which a fresh import would lose.

Each piece travels as a step that sets it again. What cannot is named in the result.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from codegem_jupyter.variables.kinds import is_installed

# By module: what in a cell shows that its state was changed, how to read that state, and how to set it.
_KNOWN = {
    "random": ("seed|setstate", "m.getstate()", "m.setstate(value)"),
    "numpy.random": ("seed|set_state", "m.get_state()", "m.set_state(value)"),
    "torch": ("manual_seed|set_rng_state", "m.get_rng_state()", "m.set_rng_state(value)"),
    "numpy": ("set_printoptions", "m.get_printoptions()", "m.set_printoptions(**value)"),
    "decimal": ("[gs]etcontext", "m.getcontext()", "m.setcontext(value)"),
    "sklearn": ("set_config", "m.get_config()", "m.set_config(**value)"),
    "warnings": (
        "filterwarnings|simplefilter",
        "list(m.filters)",
        "m.filters.__setitem__(slice(None), value)",
    ),
    "matplotlib": (
        r"rcParams|\brc\(|style\.use|set_(theme|style|palette|context)",
        "{key: it for key, it in dict.items(m.rcParams) if key not in ('backend', 'interactive')}",
        "m.rcParams.update(value)",
    ),
}
# A call on a library that stands alone in a cell and is named like this is there for its lasting effect.
_SETTER = re.compile(r"(?i)set|reset|(.*_)?seed|(basic)?config|register|enable|disable|use|init|add|update")


class Step(NamedTuple):
    module: str
    statement: str  # run with the module as `m`
    value: object

    def apply(self, module: ModuleType) -> None:
        exec(self.statement, {"m": module, "value": self.value})


class ModuleState:
    """One for a conversation, so that it knows which of the user's modules were edited since it began."""

    def __init__(self) -> None:
        self._first_seen: dict[str, int] = {}

    def look(self) -> dict[str, ModuleType]:
        """The user's own modules that are as they were. An edited one is to run as its file now has it."""
        found: dict[str, ModuleType] = {}
        for name, module in sys.modules.copy().items():
            file = vars(module).get("__file__") if type(module) is ModuleType else None
            if isinstance(file, str) and _is_own(file):
                with suppress(OSError):
                    changed = os.stat(file).st_mtime_ns  # noqa: PTH116
                    found |= {name: module} if self._first_seen.setdefault(file, changed) == changed else {}
        return found

    def capture(
        self, words: set[str], values: Iterable[object], variables: Mapping[str, object], cells: Sequence[str]
    ) -> tuple[dict[str, Step], dict[str, list[str]]]:
        """The steps, by name; and by library, the lines of cells whose effect no step carries."""
        steps, lost, own = dict[str, Step](), dict[str, list[str]](), self.look()
        for module in _reached(own, words, values):
            steps |= _attributes(module)
        for node in (node for cell in cells for node in _statements(cell)):
            line, target = ast.unparse(node), _target(node)
            path = _path(target, variables) if target else []
            if (
                not path
                or _is_own(getattr(sys.modules.get(path[0]), "__file__", None) or "")
                or any(_is_known(name, line) for name in _KNOWN)
            ):
                continue
            if step := _step(node, path):
                steps[line] = step
            elif not isinstance(node, ast.Expr) or _SETTER.match(path[-1]):
                lost.setdefault(path[0].partition(".")[0], []).append(line)
        for name, (_, read, write) in _KNOWN.items():
            if _is_known(name, "\n".join(cells)):
                steps[f"the settings of {name}"] = Step(name, write, eval(read, {"m": sys.modules[name]}))
        return steps, lost


@lru_cache(maxsize=10_000)
def _is_own(file: str) -> bool:
    return file.endswith(".py") and not is_installed(Path(file)) and "codegem_jupyter" not in Path(file).parts


def _is_known(module: str, source: str) -> bool:
    return module in sys.modules and bool(re.search(_KNOWN[module][0], source))


def _reached(own: Mapping[str, ModuleType], words: set[str], values: Iterable[object]) -> list[ModuleType]:
    """Those that the code names or that its variables come from, and all that these use."""
    names = [*(name for name in own if name.partition(".")[0] in words), *map(_home, values)]
    found = {}
    for name in names:
        if name in own and name not in found:
            found[name] = own[name]
            names += map(_home, list(vars(own[name]).values()))
    return list(found.values())


def _home(value: Any) -> str:
    if type(value) is ModuleType:
        return value.__name__
    return str(value.__module__ if issubclass(type(value), FunctionType | type) else type(value).__module__)


def _attributes(module: ModuleType) -> dict[str, Step]:
    """All but its own definitions and its imports, which come back by themselves."""
    name, steps = module.__name__, {}
    for key, value in list(vars(module).items()):
        is_definition = issubclass(type(value), FunctionType | type) and _home(value) != "__main__"
        is_import = is_definition and getattr(value, "__name__", "") == key
        if not (key.startswith("__") or type(value) is ModuleType or is_import):
            steps[f"{name}.{key}"] = Step(name, f"vars(m)[{key!r}] = value", value)
    return steps


@lru_cache(maxsize=2_000)
def _statements(cell: str) -> list[ast.stmt]:
    """Those that ran with the cell, and so not those in its functions."""
    with suppress(SyntaxError, ValueError, RecursionError):
        found = list(ast.parse(re.sub(r"(?m)^([ \t]*)[%!].*", r"\1pass", cell)).body)
        for node in found:
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                found += (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt))
        return [node for node in found if _target(node)]
    return []


def _target(node: ast.stmt) -> ast.expr | None:
    match node:
        case ast.Assign([target]) | ast.AugAssign(target) if not isinstance(target, ast.Name):
            return target
        case ast.Expr(ast.Call(target)):
            return target
    return None


def _path(node: ast.expr, variables: Mapping[str, object]) -> list[str]:
    """`["pandas", "options", "mode"]` for `pd.options.mode`; empty unless it starts at an import."""
    match node:
        case ast.Attribute(inner, name):
            return [*start, name] if (start := _path(inner, variables)) else []
        case ast.Subscript(inner) | ast.Call(inner):
            return [*start, ""] if (start := _path(inner, variables)) else []
        case ast.Name(name) if type(value := variables.get(name)) is ModuleType:
            return [value.__name__]
        case ast.Name(name) if issubclass(type(value := variables.get(name)), FunctionType | type):
            return [] if _home(value) == "__main__" else [_home(value), value.__name__]  # type: ignore[attr-defined]
    return []


def _step(node: ast.stmt, path: list[str]) -> Step | None:
    """For an assignment, the value that is there now. For a call that sets an option, the same call."""
    module, *names = path
    place = ".".join(["m", *names])
    with suppress(Exception):  # an attribute may be gone, or an argument may be no literal
        match node:
            case _ if module == "os" or "" in names[:-1] or not names:  # the environment is inherited
                return Step("os", "pass", None) if module == "os" else None
            case ast.Expr(ast.Call(_, arguments, keywords)) if re.fullmatch(r"(re)?set_option", names[-1]):
                given = (
                    [*map(ast.literal_eval, arguments)],
                    {it.arg: ast.literal_eval(it.value) for it in keywords},
                )
                return Step(module, f"{place}(*value[0], **value[1])", given)
            case ast.Assign() | ast.AugAssign() if names[-1]:
                return Step(module, f"{place} = value", reduce(getattr, names, sys.modules[module]))
            case ast.Assign() | ast.AugAssign():
                table: Any = reduce(getattr, names[:-1], sys.modules[module])
                return Step(module, f"{place}update(value)", dict(table))
    return None
