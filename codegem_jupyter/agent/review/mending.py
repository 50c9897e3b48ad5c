"""Slips in a small model's Python that have only one reading. Each would otherwise cost a whole reply.

The code is mended before it is shown for approval, so what the user sees and keeps is what ran.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import pairwise, takewhile
from pathlib import Path

from codegem_jupyter.agent.review.imports import LIBRARIES
from codegem_jupyter.variables.kinds import is_a

A_GLANCE = 20  # rows

_IMPORTS = LIBRARIES | {"stats": "from scipy import stats"}
_SETTING = (ast.Assign, ast.Import, ast.ImportFrom)
_SHOWS_BY_ITSELF = re.compile(r"print|display|plot|plt|sns|hist|inplace|seed|append|\.to_|\.fit")
_OF_SOME_ROWS = re.compile(r"\b(?:first|top|head|sample|nrows)\b|\d\w? (?:rows|lines)", re.IGNORECASE)
_MAY_FILL = re.compile(r"fill|imput|replac|substitut|\b(?:0|zeros?)\b(?!\.\d)", re.IGNORECASE)
_OF_POPULATION = re.compile(r"population (?:standard deviation|std|variance)", re.IGNORECASE)


def mended(code: str, prompt: str, variables: Mapping[str, object], cwd: Path) -> str:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return code
    before = ast.dump(tree)
    tables = {name: value for name, value in variables.items() if is_a(value, "pandas.DataFrame")}
    kept = (_marked_missing(node) if _reloads_in_vain(node, tables, cwd) else [node] for node in tree.body)
    tree.body = [node for nodes in kept for node in nodes] or tree.body
    if not _MAY_FILL.search(prompt):
        tree.body = [node for node in tree.body if not _fills_a_column(node, tables)] or tree.body
    if _OF_POPULATION.search(prompt) and not re.search(r"\bsample\b", prompt, re.IGNORECASE):
        _use_population(tree)
    _read_every_row(tree, prompt)
    if tables:
        tree = _TableSlips(tree, tables).visit(tree)
    _print_each(tree)
    used = [node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.alias | ast.arg)]
    imports = [line for name, line in _IMPORTS.items() if name not in variables and _lacks(name, used)]
    return "\n".join([*imports, code if ast.dump(tree) == before else ast.unparse(tree)])


def without_repeats(code: str, ran: Sequence[str]) -> str:
    """Asked for more, it begins anew, and would convert a column that the code which `ran` has converted."""
    with suppress(SyntaxError, ValueError, RecursionError):
        done, body = {ast.dump(node) for each in ran for node in ast.parse(each).body}, ast.parse(code).body
        start = list(takewhile(lambda node: ast.dump(node) in done and type(node) in _SETTING, body))
        if 0 < len(start) < len(body) and any(type(node) is ast.Assign for node in start):
            return ast.unparse(ast.Module(body[len(start) :], []))
    return code


def _reloads_in_vain(node: ast.stmt, tables: Mapping[str, object], cwd: Path) -> bool:
    """As in `df = pd.read_csv("your_file.csv")`, where `df` is loaded and there is no such file."""
    match node:
        case ast.Assign(
            [ast.Name(name)], ast.Call(ast.Attribute(attr=reader), [ast.Constant(str(file)), *_])
        ):
            is_bare = bool(re.fullmatch(r"[\w ./-]{1,200}", file))
            return name in tables and reader.startswith("read_") and is_bare and not (cwd / file).exists()
    return False


def _marked_missing(reload: ast.stmt) -> list[ast.stmt]:
    """What remains of it: its `na_values` still count."""
    match reload:
        case ast.Assign([ast.Name(name)], ast.Call(keywords=keywords)):
            given = [part for it in keywords if it.arg == "na_values" for part in ast.walk(it)]
            texts = [it.value for it in given if isinstance(it, ast.Constant) and isinstance(it.value, str)]
            spelled = " ".join(ast.unparse(it) for it in keywords if it.arg == "na_values")
            marks = [*texts, *map(float, re.findall(r"-?\d+(?:\.\d+)?", spelled))]
            return ast.parse(f"{name} = {name}.mask({name}.isin({marks}))").body if marks else []
    return []


def _fills_a_column(node: ast.stmt, tables: Mapping[str, object]) -> bool:
    """Zeros for missing values, which nobody asked for, silently pull every mean down."""
    pattern = r"((\w+)\['[^']*'\])(?: = \1\.fillna\(0\)|\.fillna\(0, inplace=True\))"
    return bool((found := re.fullmatch(pattern, ast.unparse(node))) and found[2] in tables)


def _use_population(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(attr="std" | "var"), [], []):
                node.keywords = [ast.keyword("ddof", ast.Constant(0))]


def _read_every_row(tree: ast.Module, prompt: str) -> None:
    """Told how many lines a file has, it passes that as `nrows`, and the cell then drops tomorrow's rows."""
    for node in (it for it in ast.walk(tree) if isinstance(it, ast.Call)):
        for limit in [it for it in node.keywords if it.arg == "nrows"]:
            count = ast.unparse(limit.value)
            if count.isdigit() and int(count) > A_GLANCE and not _OF_SOME_ROWS.search(prompt):
                node.keywords.remove(limit)


class _TableSlips(ast.NodeTransformer):
    def __init__(self, tree: ast.Module, tables: Mapping[str, object]) -> None:
        labels = {it for table in tables.values() for it in getattr(table, "columns", ()) if type(it) is str}
        self._labels = set() if re.search(r"rename|\.columns", ast.unparse(tree)) else labels
        stores = (it for it in ast.walk(tree) if type(it) is ast.Subscript and type(it.ctx) is ast.Store)
        self._made = {node.slice.value for node in stores if isinstance(node.slice, ast.Constant)}
        self._spelled = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        """A column's name with spaces too few or too many, unless the code makes a clean copy of it."""
        if isinstance(key := node.slice, ast.Constant) and isinstance(name := key.value, str):
            alike = [label for label in self._labels if label.strip() == name.strip()]
            if len(alike) == 1 and not (name in self._made and alike[0] in self._spelled):
                key.value = alike[0]
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`3 <= df["a"] < 4`, which a column refuses."""
        self.generic_visit(node)
        if len(node.ops) == 1 or not isinstance(node.comparators[0], ast.Subscript):
            return node
        pairs = zip(pairwise([node.left, *node.comparators]), node.ops, strict=True)
        parts: list[ast.expr] = [ast.Compare(left, [operator], [right]) for (left, right), operator in pairs]
        return reduce(lambda left, right: ast.BinOp(left, ast.BitAnd(), right), parts)


def _print_each(tree: ast.Module) -> None:
    """Of several bare expressions, the model expects to see each, and not only the last."""
    bare = [node for node in tree.body if isinstance(node, ast.Expr)]
    if len(bare) > 1 and not _SHOWS_BY_ITSELF.search(ast.unparse(tree)):
        for node in bare:
            node.value = ast.Call(ast.Name("print"), [ast.Constant(f"{ast.unparse(node)}:"), node.value], [])


def _lacks(alias: str, names: list[ast.Name | ast.alias | ast.arg]) -> bool:
    is_read = False
    for node in names:
        match node:
            case ast.Name(name, ctx) if name == alias and isinstance(ctx, ast.Load):
                is_read = True
            case ast.Name(name) | ast.arg(name) | ast.alias(name, None) | ast.alias(_, name) if name == alias:
                return False
    return is_read
