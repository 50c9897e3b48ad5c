"""The names that a cell sets and reads, and which cells an edit therefore puts out of date."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from codegem_jupyter.notebook.cells import Cell


class Names(NamedTuple):
    bound: set[str]
    changed: set[str]  # in place
    read: set[str]


def names_in(source: str) -> Names:
    nodes: list[ast.AST] = []
    with suppress(SyntaxError, ValueError, RecursionError):
        nodes += ast.walk(ast.parse(re.sub(r"(?m)^([ \t]*)(?:%time +|[%!].*)", r"\1pass; ", source)))
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    return Names({*filter(None, map(_bound_name, nodes))}, {*filter(None, map(_changed_name, nodes))}, read)


def outdated(before: Sequence[Cell], after: Sequence[Cell]) -> list[str]:
    """The ids of the cells that had run, and are now changed or read what a changed one sets."""
    old, kept = {cell.id: cell for cell in before}, {cell.id for cell in after}
    stale = {name for cell in before if cell.id not in kept for name in names_in(cell.source).bound}
    found = []
    for cell in (cell for cell in after if cell.kind == "code"):
        was = old.get(cell.id)
        if (is_changed := not was or was.source != cell.source) or stale:
            names = names_in(cell.source)
            if is_changed or not stale.isdisjoint(names.read):
                stale |= names.bound | names.changed | names_in(was.source if was else "").bound
                found += [cell.id] if was and was.execution_count else []
            else:
                stale -= names.bound
    return found


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.alias(name=name, asname=asname):
            return asname or name.partition(".")[0]
    return None


def _changed_name(node: ast.AST) -> str | None:
    """`df` in `df["a"] = 1`, `df.loc[0] = 1` or `df.dropna(inplace=True)`."""
    match node:
        case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
            target: ast.expr = node
        case ast.Expr(value=ast.Call(func=ast.Attribute() as target)):
            pass
        case _:
            return None
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    return target.id if isinstance(target, ast.Name) else None
