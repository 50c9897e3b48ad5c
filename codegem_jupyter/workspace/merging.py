"""Putting the functions or cells that a model wrote in the place of their namesakes. All else stays."""

import ast
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.cells import Cell

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
Import = ast.Import | ast.ImportFrom


@dataclass(frozen=True)
class _Splice:
    start: int  # lines, counted from 0
    end: int
    text: str


class _Source:
    def __init__(self, text: str) -> None:
        with warnings.catch_warnings(action="ignore"):
            self.body = ast.parse(text).body
        self.lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]

    def text(self, node: ast.stmt, column: int = 0) -> str:
        """The lines of `node`, indented to `column`."""
        text = "".join(self.lines[_start(node) : node.end_lineno])
        return text if column == node.col_offset else textwrap.indent(textwrap.dedent(text), " " * column)

    def spliced(self, splices: Sequence[_Splice]) -> str:
        lines = self.lines.copy()
        for splice in sorted(splices, key=lambda each: (each.start, each.end))[::-1]:
            lines[splice.start : splice.end] = [splice.text]
        return "".join(lines)


def merge_python(before: str, given: str) -> str | None:
    """`before` with what `given` defines. None if only the whole of `given` can be meant."""
    try:
        new = _Source(textwrap.dedent(given) if given[:1] in " \t" else given)
    except SyntaxError as error:
        raise ToolError(
            f"Nothing was changed. SyntaxError: {error.msg}, in: {(error.text or '').strip()}"
        ) from None
    try:
        old = _Source(before)
    except SyntaxError:
        return None
    has_parts = any(_name(node) or isinstance(node, Import) for node in new.body)
    if not has_parts or (_runs_statements(old) and _runs_statements(new)):
        return None
    if any(one.end_lineno == other.lineno for it in (old, new) for one, other in pairwise(it.body)):
        return None  # `a = 1; b = 2` cannot be replaced by the line
    splices = [splice for node in _last_of_each(new.body) for splice in _placed(node, old, new)]
    # A method may come both in its class and alone.
    splices = list({(it.start, it.end if it.end > it.start else it.text): it for it in splices}.values())
    return _with_imports(_Source(old.spliced(splices)), new)


def merge_cells(before: Sequence[Cell], given: Sequence[Cell]) -> list[Cell]:
    """The cells that are named take each other's places, in the order given, and new ones go among them."""
    known, cells = {cell.id for cell in before}, []
    ids = {cell.id for cell in given}
    # A model that repeats a cell of its own gives it the name that it chose, not the id that it got.
    twins = {(cell.kind, cell.source.strip()): cell for cell in before if cell.id not in ids}
    waiting = [it if it.id in known else twins.pop((it.kind, it.source.strip()), it) for it in given]
    named = known.intersection(cell.id for cell in waiting)
    for cell in before:
        if cell.id not in named:
            cells.append(cell)
            continue
        count = next(at for at, each in enumerate(waiting, 1) if each.id in known)
        cells += waiting[:count]
        del waiting[:count]
    return cells + waiting


def _last_of_each(body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Small models repeat themselves, and add statements that only try the new code out."""
    return list({name: node for node in body if (name := _name(node))}.values())


def _start(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1


def _name(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef(name=name, decorator_list=[ast.Attribute(attr="setter" | "deleter" as part)]):
            return f"{name}.{part}"
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return name
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return "__main__"
    return ""


def _runs_statements(source: _Source) -> bool:
    """Whether it is a script, in which the order of statements matters."""
    return any(not (_name(node) or isinstance(node, Import) or _is_text(node)) for node in source.body)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _with_imports(merged: _Source, new: _Source) -> str:
    """One from the same module takes the old one's place, and keeps of its names those still in use."""
    known = {ast.dump(node) for node in merged.body}
    used = {each.id for node in merged.body for each in ast.walk(node) if isinstance(each, ast.Name)}
    by_module = {(it.level, it.module): it for it in merged.body if isinstance(it, ast.ImportFrom)}
    splices, added = [], ""
    for node in (it for it in new.body if isinstance(it, Import) and ast.dump(it) not in known):
        if isinstance(node, ast.ImportFrom) and (old := by_module.pop((node.level, node.module), None)):
            given = {alias.name for alias in node.names}
            is_swap = bool(used & given)  # or else the old names may be there for other modules
            kept = [it for it in old.names if (it.asname or it.name) in used | {"*"} or not is_swap]
            names = [*(it for it in kept if it.name not in given), *node.names]
            line = ast.unparse(ast.ImportFrom(node.module, names, node.level))
            splices.append(_Splice(_start(old), old.end_lineno or 0, f"{line}\n"))
        else:
            added += new.text(node)
    last = max((node.end_lineno or 0 for node in _preamble(merged)), default=0)
    gap = "\n\n" if added and not last and merged.lines[0].strip() else ""
    return merged.spliced([*splices, _Splice(last, last, added + gap)])


def _preamble(source: _Source) -> list[ast.stmt]:
    return list(takewhile(lambda node: isinstance(node, Import) or _is_text(node), source.body))


def _placed(node: ast.stmt, old: _Source, new: _Source) -> list[_Splice]:
    name, classes = _name(node), [each for each in old.body if isinstance(each, ast.ClassDef)]
    is_method = isinstance(node, ast.FunctionDef) and [arg.arg for arg in node.args.args[:1]] in (
        ["self"],
        ["cls"],
    )
    if namesake := _find(name, old.body) or _renamed(node, old, new):
        if type(node) is ast.ClassDef and type(namesake) is ast.ClassDef and _is_partial(node, namesake):
            return [_in_class(member, namesake, old, new) for member in _last_of_each(node.body)]
        return [_replacing(namesake, node, old, new)]
    if is_method and classes:
        owners = [each for each in classes if _find(name, each.body)] or classes
        if len(owners) > 1:
            raise ToolError(
                f"Nothing was changed: {name} could belong to several classes. Give it in its class."
            )
        return [_in_class(node, owners[0], old, new)]
    if not isinstance(node, Definition) and not _is_used(name, new):
        return []
    later = (_find(_name(each), old.body) for each in new.body[new.body.index(node) :] if _name(each))
    if follower := next(filter(None, later), None) or _find("__main__", old.body):
        at = _start(follower)
        while at and old.lines[at - 1].startswith("# "):  # a comment stays with what it is about
            at -= 1
        return [_Splice(at, at, f"{new.text(node)}\n\n")]
    return [_Splice(len(old.lines), len(old.lines), f"\n\n{new.text(node)}")]


def _renamed(node: ast.stmt, old: _Source, new: _Source) -> ast.stmt | None:
    """The function that `node` is under another name, unless that one is given too. Stubs are all alike."""
    twins = [each for each in old.body if _code(each) == _code(node) and not _find(_name(each), new.body)]
    return twins[0] if len(twins) == 1 and "Name(" in _code(node) else None


def _code(node: ast.stmt) -> str:
    parts = (node.args, *node.body) if isinstance(node, ast.FunctionDef) else ()
    return "".join(ast.dump(part) for part in parts if not _is_text(part) and not isinstance(part, ast.Raise))


def _is_used(name: str, source: _Source) -> bool:
    """Whether a new assignment is a constant or serves a definition."""
    nodes = (each for node in source.body if isinstance(node, Definition) for each in ast.walk(node))
    only_assigns = all(isinstance(node, ast.Assign | ast.AnnAssign | Import) for node in source.body)
    return name.isupper() or only_assigns or any(type(it) is ast.Name and it.id == name for it in nodes)


def _find(name: str, body: Sequence[ast.stmt]) -> ast.stmt | None:
    return next((node for node in reversed(body) if _name(node) == name), None)


def _is_partial(new: ast.ClassDef, old: ast.ClassDef) -> bool:
    return not {*map(_name, old.body), ""} <= {*map(_name, new.body), ""}


def _in_class(member: ast.stmt, owner: ast.ClassDef, old: _Source, new: _Source) -> _Splice:
    if namesake := _find(_name(member), owner.body):
        return _replacing(namesake, member, old, new)
    end = owner.end_lineno or 0
    return _Splice(end, end, f"\n{new.text(member, owner.body[0].col_offset)}")


def _replacing(namesake: ast.stmt, node: ast.stmt, old: _Source, new: _Source) -> _Splice:
    """A docstring stays unless another is given."""
    text = new.text(node, namesake.col_offset)
    if isinstance(node, Definition) and isinstance(namesake, Definition):
        first, docstring = node.body[0], namesake.body[0]
        if _is_text(docstring) and not _is_text(first) and first.lineno > node.lineno:
            lines = text.split("\n")
            column = first.col_offset - node.col_offset + namesake.col_offset
            lines.insert(_start(first) - _start(node), old.text(docstring, column).removesuffix("\n"))
            text = "\n".join(lines)
    return _Splice(_start(namesake), namesake.end_lineno or 0, text)
