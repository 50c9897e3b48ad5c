"""The last exception in the user's code, and the cells that led to it."""

import ast
import linecache
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import IPython
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.shell import identity
from codegem_jupyter.jupyter.shell.namespace import KernelNamespace
from codegem_jupyter.jupyter.shell.verbatim import own_code
from codegem_jupyter.text import clipped

MOST_FRAMES = 12
MOST_CELLS = 6
_IPYTHON = Path(IPython.__file__).parent


class CellError(NamedTuple):
    error: traceback.TracebackException
    kind: str
    source: str  # as typed


class CellErrors:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._by_cell: dict[str | None, CellError] = {}  # newest last
        self._note(shell.last_execution_result, None)  # the extension is often loaded because of it
        # IPython does not learn Colab's ids.
        shell.events.register(
            "post_run_cell", lambda result: self._note(result, identity.running_cell(shell))
        )

    def _note(self, result: ExecutionResult | None, cell: str | None) -> None:
        if result is None or result.info is None or not own_code(source := result.info.raw_cell or ""):
            return
        error, cell = result.error_before_exec or result.error_in_exec, result.info.cell_id or cell
        if cell:
            self._by_cell.pop(cell, None)
        if isinstance(error, Exception) and not isinstance(error, CodeGemError):
            self._by_cell.pop(None, None)
            # Without its frames, which would keep the user's data alive.
            self._by_cell[cell] = CellError(
                traceback.TracebackException.from_exception(error), type(error).__name__, source
            )

    @property
    def latest(self) -> str | None:
        """The cell that failed last, by the id that the model sees."""
        cell = next(reversed(self._by_cell), None)
        return cell and identity.id_for_tools(self._shell, cell, self._by_cell[cell].source)

    def report(self, cell: str | None, mask: Callable[[str], str], *, share_values: bool) -> str | None:
        """About `cell`, or else about the one that failed last and has not run well since."""
        if (failure := self._by_cell.get(cell or next(reversed(self._by_cell), None))) is None:
            return None
        cell, error, kind, source = cell or self.latest, failure.error, failure.kind, own_code(failure.source)
        frames = [frame for frame in error.stack if not Path(frame.filename).is_relative_to(_IPYTHON)]
        frames[MOST_FRAMES // 2 : -MOST_FRAMES // 2] = []
        lines = [f"  {self._place(frame)}: {frame.line}" for frame in frames]
        # The message is part of a cell's output, and often holds a value.
        lines += error.format_exception_only() if share_values else [kind]
        sections = [
            "The last error:\n" + clipped(mask("\n".join(lines).rstrip()), 3_000),
            f"The cell that raised it{f' (id {cell})' if cell else ''}:\n{_fenced(mask(source), 2_500)}",
        ]
        if earlier := self._defining_cells(source):
            sections += ["Cells that defined what it uses:", *(_fenced(mask(each), 800) for each in earlier)]
        return "\n".join(sections)

    def _place(self, frame: traceback.FrameSummary) -> str:
        if hasattr(self._shell.compile, "format_code_name"):
            in_cell = self._shell.compile.format_code_name(frame.filename) is not None
        else:  # IPython 7 keeps the cells' text here
            in_cell = frame.filename in getattr(linecache, "_ipython_cache", ())
        return f"{'a cell' if in_cell else frame.filename}, line {frame.lineno}, in {frame.name}"

    def _defining_cells(self, failing: str) -> list[str]:
        """Going back in time, each cell that sets or changes a name which is still unexplained."""
        wanted = {node.id for node in self._nodes(failing) if isinstance(node, ast.Name)}
        found: list[str] = []
        for source in reversed(KernelNamespace(self._shell).history()):
            nodes = (
                list(self._nodes(source)) if source.strip() != failing.strip() and source not in found else []
            )
            bound = {name for node in nodes if (name := _bound_name(node))}
            if wanted & (bound | {name for node in nodes if (name := _changed_name(node))}):
                found.append(source)
                read = {
                    node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
                }
                wanted = (wanted - bound) | read
            if len(found) == MOST_CELLS:
                break
        return found[::-1]

    def _nodes(self, source: str) -> Iterator[ast.AST]:
        with suppress(SyntaxError, ValueError):
            yield from ast.walk(ast.parse(self._shell.transform_cell(source)))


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


def _fenced(source: str, limit: int) -> str:
    return f"```python\n{clipped(source.strip(), limit)}\n```"
