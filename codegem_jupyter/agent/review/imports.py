"""The imports that a small model forgets, where the name can mean only one thing."""

import ast
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress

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
LIBRARIES = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "plt": "import matplotlib.pyplot as plt",
}


def with_imports(code: str, around: str, modules: Mapping[str, str]) -> str:
    """`around` is the rest of its file or notebook, and `modules` are the project's, by file."""
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
        around = re.sub(r"(?m)^[%!].*", "", around)  # IPython's own lines
        known = {name: line for name in unknown_names(code) if (line := _import_of(name, modules))}
        missing = unknown_names("\n".join([around, *known])) if known else []
        if added := "".join(f"{line}\n" for name, line in known.items() if name in missing):
            first, lines = ast.parse(code), code.splitlines(keepends=True)
            at = first.body[0].end_lineno if ast.get_docstring(first) else 0
            return "".join([*lines[:at], added, "\n\n" * bool(defined_in(code)), *lines[at:]])
    return code


def _import_of(name: str, modules: Mapping[str, str]) -> str:
    match [module_name(file) for file, source in modules.items() if name in defined_in(source)]:
        case [home] if re.fullmatch(r"\w[\w.]*", home):
            return f"from {home} import {name}"
    return (_IMPORTS | LIBRARIES).get(name, "")
