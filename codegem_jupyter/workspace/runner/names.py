"""What a piece of code needs from the kernel, read from its source."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, ModuleType

from codegem_jupyter.workspace.variables.kinds import global_names

FILENAME = "<code>"
# With one of these, a word in a string may be a variable: `eval("df")`, `duckdb.sql("from df")`.
READS_STRINGS = {"eval", "exec", "globals", "locals", "vars", "dir", "duckdb"}


def parse(code: str) -> ast.Module:
    """Raises `SyntaxError`, also for what only the compiler notices."""
    tree = ast.parse(code, FILENAME)
    _compiled(tree.body)
    return tree


def strings(tree: ast.AST) -> list[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def names_needed(tree: ast.Module) -> list[str]:
    """The names that the code may read before it has set them itself."""
    needed: dict[str, None] = {}
    bound: set[str] = set()
    in_strings = re.compile(
        r"\w+" if READS_STRINGS & _words(tree) else r"(?<=@)\w+"
    )  # df.query("a > @least")
    for statement in tree.body:
        names = [*global_names(_compiled([statement])), *in_strings.findall(" ".join(strings(statement)))]
        needed |= {name: None for name in names if name not in bound}
        bound.update(_always_bound(statement))
    return list(needed)


def submodules_needed(tree: ast.Module, values: Mapping[str, object]) -> list[str]:
    """After `import sklearn.svm` the kernel's variable is `sklearn`, whose import does not bring `svm`."""
    words = _words(tree)
    packages = [value.__name__ for value in values.values() if type(value) is ModuleType]
    return [
        name
        for package in packages
        for name in list(sys.modules)
        if name.startswith(f"{package}.") and words.issuperset(name[len(package) + 1 :].split("."))
    ]


def _words(tree: ast.AST) -> set[str]:
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute))
    return {node.id if isinstance(node, ast.Name) else node.attr for node in nodes}


def _compiled(statements: list[ast.stmt]) -> CodeType:
    code: CodeType = compile(ast.Module(statements, []), FILENAME, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return code


def _always_bound(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            yield from (alias.asname or alias.name.partition(".")[0] for alias in aliases)
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr()):
            yield name
        case ast.Assign(targets=targets):
            for target in targets:
                parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
                yield from (part.id for part in parts if isinstance(part, ast.Name))
        case ast.With(body=body):
            for inner in body:
                yield from _always_bound(inner)
