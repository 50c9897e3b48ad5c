"""What a small model leaves undone when it writes a module: imports, the right file, and a rename's rest."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

from codegem_jupyter.agent.intent import is_test_file
from codegem_jupyter.agent.review.renaming import renaming
from codegem_jupyter.messages import ToolCall
from codegem_jupyter.models.calls import make_call
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.syntax import defined_in, module_name, unknown_names

_HOMES = {
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "dataclasses": "dataclass",
    "functools": "lru_cache reduce",
    "itertools": "combinations permutations zip_longest",
    "pathlib": "Path",
    "typing": "Any Dict List Optional Set Tuple Union",
}
_IMPORTS = {name: f"from {home} import {name}" for home, names in _HOMES.items() for name in names.split()}
_MODULES = "bisect collections csv functools heapq itertools json math operator os random re string sys"
_IMPORTS |= {name: f"import {name}" for name in _MODULES.split()}
_IMPORTS |= {"np": "import numpy as np", "pd": "import pandas as pd"}


def completed(calls: Sequence[ToolCall], prompt: str, context: TurnContext) -> Iterator[ToolCall]:
    """`calls`, with the same meaning, such that they can work."""
    seen = {
        context.name(path): it.text for path, it in context.reads.items() if path.suffix == ".py" and it.text
    }
    given = {name: text for call in calls for name, text in _module_in(call).items()}
    if edits := renaming(prompt, seen, given.values(), context):
        yield from edits
        return
    for call in calls:
        for name, text in _module_in(call).items():
            others = {other: source for other, source in seen.items() if other not in given}
            is_new = not context.resolve(name).exists()
            parts = _by_home(name, text, others) if is_new else {name: text}
            given |= parts
            for home, part in parts.items():
                arguments = {"path": home, "content": _with_imports(home, part, seen, given), "merge": True}
                yield replace(call, arguments=arguments) if home == name else make_call("write", arguments)
        if not _module_in(call):
            yield call


def _module_in(call: ToolCall) -> dict[str, str]:
    match call.name, call.arguments:
        case "write", {"path": str(name), "content": str(text), "merge": True} if name.endswith(".py"):
            with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="error"):
                compile(text, name, "exec")
                return {name: text}
    return {}


def _by_home(name: str, text: str, seen: Mapping[str, str]) -> dict[str, str]:
    """A class in a new file belongs in the module that has it, if the tests import it from there."""
    parts, lines = dict[str, str](), text.splitlines(keepends=True)
    tests = "\n".join(source for file, source in seen.items() if is_test_file(PurePath(file)))
    for node in reversed(ast.parse(text).body):
        if (
            type(node) is ast.ClassDef
            and not node.decorator_list
            and defined_in("".join(lines)) - {node.name}
        ):
            for home in (home for home, source in seen.items() if node.name in defined_in(source)):
                if re.search(
                    rf"^from {re.escape(module_name(home))} import .*\b{node.name}\b", tests, re.MULTILINE
                ):
                    span = slice(node.lineno - 1, node.end_lineno)
                    parts[home], lines[span] = "".join(lines[span]) + parts.get(home, ""), []
    return {name: "".join(lines).rstrip() + "\n"} | parts


def _with_imports(name: str, text: str, seen: Mapping[str, str], given: Mapping[str, str]) -> str:
    lines, before = list[str](), seen.get(name, "")
    for unknown in (it for it in unknown_names(text) if not _binds(before, it)):
        homes = {home for it in (seen, given) for home, source in it.items() if unknown in defined_in(source)}
        if len(homes) == 1 and re.fullmatch(r"\w[\w.]*", module := module_name(homes.pop())):
            lines.append(f"from {module} import {unknown}")
        elif unknown in _IMPORTS:
            lines.append(_IMPORTS[unknown])
    first = ast.parse(text).body[:1]
    at = first[0].end_lineno or 0 if first and type(first[0]) is ast.Expr else 0  # below a docstring
    old = text.splitlines(keepends=True)
    return "".join([*old[:at], *(f"{line}\n" for line in lines), "\n\n" * bool(lines), *old[at:]])


def _binds(source: str, name: str) -> bool:
    with suppress(SyntaxError, ValueError):
        return name not in unknown_names(f"{source}\n{name}")
    return True
