"""What a piece of code needs from the kernel, read from its source."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import CodeType, ModuleType

from codegem_jupyter.variables.kinds import global_names

FILENAME = "<code>"
# With one of these, a word in a string may be a variable: `eval("df")`, `duckdb.sql("from df")`.
READS_STRINGS = {"eval", "exec", "globals", "locals", "vars", "dir", "duckdb", "sql"}


def parse(code: str) -> ast.Module:
    """Raises `SyntaxError`, also for what only the compiler notices."""
    tree = ast.parse(code, FILENAME)
    _compiled(tree)
    return tree


def strings(tree: ast.AST) -> list[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]


def names_needed(tree: ast.Module, held: Iterable[str] = ()) -> list[str]:
    """The names that the code may read before it has set them itself. If it looks through all, `held`."""
    if re.search(r"\b(?:globals|locals|vars|dir)\(\)(?!\['\w+'\])", ast.unparse(tree)):
        return list(held)
    in_strings = r"\w+" if READS_STRINGS & words_in(tree) else r"(?<=@)\w+"  # df.query("a > @least")
    # The compiler knows which names are global; the walk knows which are set by then.
    candidates = {*global_names(_compiled(tree)), *re.findall(in_strings, " ".join(strings(tree)))}
    return [name for name in dict.fromkeys(_unset_reads(tree.body, set(), in_strings)) if name in candidates]


def _unset_reads(nodes: Iterable[ast.AST], known: set[str], in_strings: str) -> Iterator[str]:
    """Follow `nodes` in the order in which they run, adding to `known` each name that is sure to be set."""
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                known.add(name)
            case ast.alias(name=name, asname=alias):
                known.add(alias or name.partition(".")[0])
            case ast.Name(id=name) | ast.AugAssign(target=ast.Name(id=name)) if name not in known:
                yield name
            case ast.Constant(value=str(text)):
                yield from (name for name in re.findall(in_strings, text) if name not in known)
        always, *branches = _paths(node)
        yield from _unset_reads(always, known, in_strings)
        for branch in branches:
            yield from _unset_reads(branch, set(known), in_strings)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            known.add(node.name)


def _paths(node: ast.AST) -> list[Sequence[ast.AST]]:
    """The children of `node` that always run, in order; then each run of those that may not."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Assign() | ast.AnnAssign(value=ast.expr()):
            return [children[::-1]]
        case ast.For() | ast.AsyncFor():
            return [[node.iter], [node.target, *node.body], node.orelse]
        case ast.If() | ast.While():
            return [[node.test], node.body, node.orelse]
        case ast.Try():
            return [[], [*node.body, *node.orelse], node.handlers, node.finalbody]
        case ast.With() | ast.withitem() | ast.Import() | ast.ImportFrom() | ast.Tuple() | ast.List():
            return [children]
        case ast.ExceptHandler(name=str(name)):
            return [[], [ast.Name(name, ast.Store()), *children]]
    return [[], *([child] for child in children)]


def submodules_needed(tree: ast.Module, values: Mapping[str, object]) -> list[str]:
    """After `import sklearn.svm` the kernel's variable is `sklearn`, whose import does not bring `svm`."""
    words = words_in(tree)
    packages = [value.__name__ for value in values.values() if type(value) is ModuleType]
    paths = ((name, name.removeprefix(f"{package}.")) for package in packages for name in list(sys.modules))
    return [name for name, rest in paths if rest != name and words.issuperset(rest.split("."))]


def words_in(tree: ast.AST) -> set[str]:
    """Its names and attributes, and the packages that it imports."""
    found = (
        getattr(node, field, None) for node in ast.walk(tree) for field in ("id", "attr", "name", "module")
    )
    return {word.partition(".")[0] for word in found if isinstance(word, str)}


def _compiled(tree: ast.Module) -> CodeType:
    code: CodeType = compile(tree, FILENAME, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return code
