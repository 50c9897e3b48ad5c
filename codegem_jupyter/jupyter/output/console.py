"""Drawing a transcript in a cell's output."""

import time

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import DisplayHandle, display

from codegem_jupyter.agent.user import Console, Question
from codegem_jupyter.commands.results import Diff
from codegem_jupyter.events import Event
from codegem_jupyter.jupyter.output import blocks
from codegem_jupyter.jupyter.output.blocks import Block
from codegem_jupyter.jupyter.output.transcript import Transcript
from codegem_jupyter.jupyter.shell import identity, patches

# Each update resends its whole output, so a long turn is spread over several.
LARGEST_OUTPUT = 40_000


class CellConsole(Console):
    def __init__(self, shell: InteractiveShell, *, has_extension: bool) -> None:
        self._shell, self._has_extension = shell, has_extension
        self._transcript = Transcript()
        self._taken = 0
        self._not_before = 0.0
        # The output that is being written to:
        self._handle: DisplayHandle | None = None
        self._settled: list[Block] = []
        self._drawn: list[Block] = []
        self._size = 0

    def show(self, event: Event) -> None:
        self._transcript.add(event)

    def show_result(self, result: Diff | str) -> None:
        block = blocks.Changes(result.text) if isinstance(result, Diff) else blocks.Said(result)
        self._transcript.settle(block)

    def refresh(self) -> None:
        """A very long answer is drawn less often, so that drawing never starves the agent."""
        if (start := time.monotonic()) >= self._not_before:
            self._draw_all()
            self._not_before = start + 4 * (time.monotonic() - start)

    def can_answer(self) -> bool:
        return bool(identity.request(self._shell).get("content", {}).get("allow_stdin"))

    def present(self, question: Question) -> None:
        self._draw_all()
        self._draw([*self._settled, blocks.Asked(question.text, question.detail)])

    def ask(self, question: Question) -> str | None:
        try:
            with patches.only_fresh_answers(self._shell.kernel):  # type: ignore[attr-defined]
                return super().ask(question)
        finally:
            self._draw(self._settled)  # the call's own line will show the command
            if not self._has_extension:  # the input box leaves a line, and what follows belongs below that
                self._start_output()

    def close(self) -> None:
        self._transcript.finish()
        self._draw_all()

    def _draw_all(self) -> None:
        for block in self._transcript.settled[self._taken :]:
            self._taken += 1
            if not isinstance(block, blocks.Media):
                self._settled.append(block)
                self._size += len(block.html)
            if isinstance(block, blocks.Media) or self._size > LARGEST_OUTPUT:
                self._draw(self._settled)
                self._start_output()
            if isinstance(block, blocks.Media):
                display(block.bundle, raw=True)
        self._draw([*self._settled, *self._transcript.pending])

    def _draw(self, content: list[Block]) -> None:
        if content == self._drawn:
            return
        self._drawn = list(content)
        bundle = {"text/html": blocks.page(content), "text/plain": "\n".join(block.text for block in content)}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)

    def _start_output(self) -> None:
        self._handle, self._settled, self._drawn, self._size = None, [], [], 0
