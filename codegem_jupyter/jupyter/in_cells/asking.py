"""One short request outside any conversation: its model, what it is told, and the code in its reply."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from codegem_jupyter.agent.context.kernel_context import KernelContext
from codegem_jupyter.events import Emit, Event, Notice, Retrying, TextDelta, discard
from codegem_jupyter.folders import working_directory
from codegem_jupyter.jupyter.standby import IDLE_SECONDS
from codegem_jupyter.jupyter.state import KernelState
from codegem_jupyter.messages import Request
from codegem_jupyter.models import Model, gemma, open_model
from codegem_jupyter.notebook.cells import Cell
from codegem_jupyter.notebook.prompts import own_code
from codegem_jupyter.secrets import Secrets
from codegem_jupyter.settings import Settings
from codegem_jupyter.text import code_block
from codegem_jupyter.workspace.context import TurnContext

# In characters. A small model on a CPU reads a few hundred of them a second.
ROOM_FOR_CELLS, ROOM_FOR_VARIABLES = 1_500, 1_000
WATCH_SECONDS = 0.05

IMPORT = re.compile(r"^(?:import|from) [^(\\\n]*$", re.MULTILINE)
_FENCE = re.compile(r" *(`{3,}) *([\w+-]*)\s*")


class KeptModel:
    """Stays open between requests, since an embedded one takes seconds to load."""

    def __init__(self, state: KernelState, must_close: Callable[[], bool] = lambda: False) -> None:
        self._state, self._must_close = state, must_close
        self._model: Model | None = None
        self._settings: Settings | None = None
        self._used_at = 0.0
        self._user: asyncio.Task[object] | None = None
        self._starting: asyncio.Task[None] | None = None

    def get(self, settings: Settings) -> Model:
        """The task that asks for it is cancelled if it has to close."""
        # Only the mode `code` leaves a reply without tools as it is.
        settings = replace(settings, tool_mode="code", thinking="off")
        if self._model is None or settings != self._settings:
            self._drop()
            self._model, self._settings = open_model(settings), settings
            task = asyncio.create_task(self._keep(self._model))
            self._state.on_close.callback(lambda: task.get_loop().call_soon_threadsafe(task.cancel))
        self._used_at, self._user = time.monotonic(), asyncio.current_task()
        return self._model

    async def start_for_good(self, model: Model) -> None:
        """The start goes on if the caller is cancelled. Else each keystroke would begin the loading anew."""
        if not self._starting or self._starting.done():
            self._starting = asyncio.create_task(model.start(discard))
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._starting)

    async def _keep(self, model: Model) -> None:
        try:
            while model is self._model and not self._must_close():
                if self._user and self._user.done() and time.monotonic() - self._used_at > IDLE_SECONDS:
                    break
                await asyncio.sleep(WATCH_SECONDS)
        finally:
            if model is self._model:
                self._drop()
            await model.aclose()

    def _drop(self) -> None:
        for task in filter(None, (self._starting, self._user)):
            task.cancel()
        self._model = self._starting = self._user = None


class _EndError(Exception):
    """Leaves the stream, which stops the model."""


async def ask_once(
    model: Model, request: Request, is_enough: Callable[[str], bool], emit: Emit
) -> tuple[str, bool]:
    """The reply, until it ends or `is_enough`; and whether it broke off. A begun one is never asked again."""
    text, is_broken = "", False

    def hear(event: Event) -> None:
        nonlocal text, is_broken
        if isinstance(event, TextDelta):
            text += event.text
            if is_enough(gemma.restore(text)):
                raise _EndError
        elif text.strip() and isinstance(event, Retrying | Notice):
            is_broken = True
            raise _EndError
        else:
            emit(event)

    try:
        return (await model.complete(request, hear)).text, False
    except _EndError:
        return gemma.restore(text), is_broken


def surroundings(
    state: KernelState, settings: Settings, above: Sequence[Cell], about: str, *, only_imports: bool = False
) -> tuple[str, Secrets]:
    """The variables and the code above, masked. It has no value and no output, whatever `share_values` is."""
    context = TurnContext(state.pool.root, working_directory(), settings, state.namespace)
    context = replace(context, output_limit=2 * ROOM_FOR_VARIABLES)
    secrets = context.secrets
    code = "\n\n".join(filter(None, (own_code(cell.source) for cell in above if cell.kind == "code")))
    secrets.learn_variables(context.variables)
    secrets.learn_text(f"{code}\n{about}")
    code = secrets.mask(code)
    if only_imports or len(code) > ROOM_FOR_CELLS:  # they say what `pd` or `px` is, however far up they are
        start = len(code) if only_imports else code.find("\n", -ROOM_FOR_CELLS) + 1 or len(code)
        code = "\n".join([*IMPORT.findall(code[:start])[-20:], code[start:]]).strip()
    # Sorted, so that the server's cache outlasts typing.
    variables = sorted(KernelContext(context, {}, about).told["variables"].items())
    sections = [
        code and f"Earlier code in the notebook, which has its own cells:\n{code_block(code)}",
        "\n".join(["Variables:", *(f"{name}: {summary}" for name, summary in variables)] * bool(variables)),
    ]
    return "\n\n".join(filter(None, sections)), secrets


class Block(NamedTuple):
    language: str
    text: str
    is_closed: bool


def blocks_in(reply: str, *, may_nest: bool = False) -> Iterator[Block]:
    """If fences `may_nest`, a block reaches to the last one: a model seldom keeps the outer one longer."""
    lines = reply.replace("\r\n", "\n").split("\n")
    fences = [(number, found) for number, line in enumerate(lines) if (found := _FENCE.fullmatch(line))]
    while fences:
        (start, opening), *fences = fences
        ends = [number for number, found in fences if not found[2] and len(found[1]) >= len(opening[1])]
        end = ends[-1 if may_nest else 0] if ends else len(lines)
        yield Block(opening[2].lower(), "\n".join(lines[start + 1 : end]), bool(ends))
        fences = [fence for fence in fences if fence[0] > end]
