"""Running a cell in the user's kernel for the agent, also while a prompt cell is itself running."""

import _thread
import asyncio
import base64
import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.agent.user import User
from codegem_jupyter.errors import ToolError
from codegem_jupyter.jupyter.editor import NotebookEditor
from codegem_jupyter.jupyter.shell import patches
from codegem_jupyter.messages import JSONObject
from codegem_jupyter.notebook.cells import Cell, CellChange

SHOW_SECONDS = 1
LONGEST_STREAM = 200_000  # characters, of which the end is kept


async def run_cell(shell: InteractiveShell, editor: NotebookEditor, user: User, cell: Cell) -> Cell:
    """Its outputs appear in the cell itself as they come, where the extension can put them there."""
    recorder = Recorder(shell)
    running = asyncio.ensure_future(user.run_in_main(lambda: recorder.run(cell)))
    try:
        while not running.done():
            await asyncio.wait([running], timeout=SHOW_SECONDS)
            await _show(editor, cell, recorder, is_over=running.done())
    except asyncio.CancelledError:
        running.cancel()
        recorder.interrupt()
        await _show(editor, cell, recorder, is_over=True)
        raise
    running.result()
    return replace(cell, outputs=tuple(recorder.outputs), execution_count=recorder.count)


async def _show(editor: NotebookEditor, cell: Cell, recorder: "Recorder", *, is_over: bool) -> None:
    if editor.link:
        # Trusted as those of any cell that has just run here.
        extras = {"outputs": list(recorder.outputs), "execution_count": recorder.count if is_over else None}
        change = CellChange(
            cell.id, cell.kind, cell.source, cell.source, new_extras=extras | {"metadata": {"trusted": True}}
        )
        with suppress(ToolError):  # the user has changed or removed it meanwhile
            await editor.link.apply(editor.running, [change])


class Recorder:
    """Collects what a cell would send to its front end, in the notebook's own format."""

    def __init__(self, shell: InteractiveShell) -> None:
        self.outputs: list[JSONObject] = []
        self.count: int | None = None
        self._shell, self.is_running = shell, False
        self._displays: dict[str, JSONObject] = {}
        self._clears_at_next = False

    def run(self, cell: Cell) -> None:
        """On the main thread."""
        shell = self._shell
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(_Stream("stdout", self)))
            stack.enter_context(redirect_stderr(_Stream("stderr", self)))
            stack.enter_context(patches.outputs_diverted(shell, self))
            is_in_magic = stack.enter_context(self._interruptible())
            self.count = shell.execution_count
            result = shell.run_cell(cell.source, store_history=True, cell_id=cell.id)
        if isinstance(result.error_in_exec, KeyboardInterrupt) and is_in_magic:
            raise KeyboardInterrupt

    def interrupt(self) -> None:
        if not self.is_running:
            return
        if sys.platform == "win32":
            _thread.interrupt_main()
        else:  # a real signal also ends a sleep
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def add(self, kind: str, **content: Any) -> None:
        if self._clears_at_next:
            self.clear()
        last = self.outputs[-1] if self.outputs else {}
        if kind == "stream" and last.get("name") == content["name"]:
            last["text"] = (last["text"] + content["text"])[-LONGEST_STREAM:]
        else:
            self.outputs.append({"output_type": kind, **content})

    def display(self, data: JSONObject, metadata: JSONObject | None = None, **options: Any) -> None:
        name, bundle = (options.get("transient") or {}).get("display_id"), _bundle(data, metadata)
        if options.get("update"):
            self._displays.get(name or "", {}).update(bundle)
        else:
            self.add("display_data", **bundle)
            self._displays |= {name: self.outputs[-1]} if name else {}

    def result(self, data: JSONObject, metadata: JSONObject | None = None) -> None:
        self.add("execute_result", execution_count=self.count, **_bundle(data, metadata))

    def error(self, kind: type, error: BaseException, frames: list[str]) -> None:
        self.add("error", ename=kind.__name__, evalue=str(error), traceback=frames)

    def clear(self, wait: bool = False) -> None:
        self._clears_at_next = wait
        if not wait:
            self.outputs.clear()

    @contextmanager
    def _interruptible(self) -> Iterator[bool]:
        """A kernel ignores interrupts between cells. Gives whether this is inside one."""
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.is_running = True
        try:
            yield before is signal.default_int_handler
        finally:
            self.is_running = False
            signal.signal(signal.SIGINT, before)


def _bundle(data: JSONObject, metadata: JSONObject | None) -> JSONObject:
    encoded = {
        kind: base64.b64encode(it).decode() if isinstance(it, bytes) else it for kind, it in data.items()
    }
    return {"data": encoded, "metadata": metadata or {}}


class _Stream(io.TextIOBase):
    """A logger that keeps hold of it writes to the kernel's own stream once the cell is over."""

    encoding = "utf-8"

    def __init__(self, name: str, recorder: Recorder) -> None:
        self._name, self._recorder, self._usual = name, recorder, getattr(sys, name)

    def write(self, text: str) -> int:
        if self._recorder.is_running:
            self._recorder.add("stream", name=self._name, text=text)
        else:
            self._usual.write(text)
        return len(text)
