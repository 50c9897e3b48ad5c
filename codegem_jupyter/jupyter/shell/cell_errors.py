"""The last exception in the user's code, and the cells that led to it."""

import linecache
import re
import traceback
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

import IPython
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.jupyter.shell import identity
from codegem_jupyter.jupyter.shell.namespace import KernelNamespace
from codegem_jupyter.notebook.dependencies import names_in
from codegem_jupyter.notebook.prompts import own_code
from codegem_jupyter.text import clipped

MOST_FRAMES = 12
MOST_CELLS = 6
MOST_LOCALS = 8
_IPYTHON = Path(IPython.__file__).parent


class CellError(NamedTuple):
    error: traceback.TracebackException
    kind: str
    source: str  # as typed
    locals: dict[str, tuple[str, str]]


class CellErrors:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._by_cell: dict[str | None, CellError] = {}  # newest last
        self._note(shell.last_execution_result, None)  # the extension is often loaded because of it
        shell.events.register("pre_run_cell", self._forget_deleted)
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
                traceback.TracebackException.from_exception(error),
                type(error).__name__,
                source,
                _locals_of(error),
            )

    def _forget_deleted(self, _: object) -> None:
        """JupyterLab and Notebook name them with the next cell that runs, also without the extension."""
        for cell in (identity.request(self._shell).get("metadata") or {}).get("deletedCells") or ():
            self._by_cell.pop(cell, None)

    def forget_all_but(self, cells: Container[str]) -> None:
        """The error of a cell that has been deleted needs no fix."""
        self._by_cell = {cell: it for cell, it in self._by_cell.items() if cell is None or cell in cells}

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
        cause, depth = error.__cause__ or error.__context__, 0
        while cause and share_values and (depth := depth + 1) <= 3:
            lines.append(f"Caused by {''.join(cause.format_exception_only()).strip()}")
            cause = cause.__cause__ or cause.__context__
        lines += [f"{name}: {type_}{value * share_values}" for name, (type_, value) in failure.locals.items()]
        sections = [
            "The last error:\n" + clipped(mask("\n".join(lines).rstrip()), 3_000),
            f"The cell that raised it{f' (id {cell})' if cell else ''}:\n{_fenced(mask(source), 2_500)}",
        ]
        if earlier := _defining_cells(source, KernelNamespace(self._shell).history()):
            sections += ["Cells that defined what it uses:", *(_fenced(mask(each), 800) for each in earlier)]
        return "\n".join(sections)

    def _place(self, frame: traceback.FrameSummary) -> str:
        if hasattr(self._shell.compile, "format_code_name"):
            in_cell = self._shell.compile.format_code_name(frame.filename) is not None
        else:  # IPython 7 keeps the cells' text here
            in_cell = frame.filename in getattr(linecache, "_ipython_cache", ())
        return f"{'a cell' if in_cell else frame.filename}, line {frame.lineno}, in {frame.name}"


def _defining_cells(failing: str, history: list[str]) -> list[str]:
    """Going back in time, each cell that sets or changes a name which is still unexplained."""
    wanted, found = names_in(failing).read, list[str]()
    for source in reversed(history):
        names = names_in(source if source.strip() != failing.strip() and source not in found else "")
        if wanted & (names.bound | names.changed) and len(found) < MOST_CELLS:
            found.append(source)
            wanted = (wanted - names.bound) | names.read
    return found[::-1]


def _locals_of(error: BaseException) -> dict[str, tuple[str, str]]:
    """The kind, and a plain value, of each local that a failing line of the user's own functions names."""
    from codegem_jupyter.variables import describe
    from codegem_jupyter.variables.kinds import is_installed

    found = {}
    for frame, number in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if frame.f_locals is not frame.f_globals and not is_installed(Path(file)):
            for name in re.findall(r"\w+", linecache.getline(file, number)):
                if name in frame.f_locals:
                    value = frame.f_locals[name]
                    is_plain = type(value) in (bool, int, float) or (type(value) is str and len(value) < 80)
                    found[f"{name} in {frame.f_code.co_name}"] = (
                        describe(value),
                        f" = {value!r}" if is_plain else "",
                    )
    return dict(list(found.items())[-MOST_LOCALS:])


def _fenced(source: str, limit: int) -> str:
    return f"```python\n{clipped(source.strip(), limit)}\n```"
