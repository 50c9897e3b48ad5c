"""Turns and results as plain text: answers on standard output, activity on standard error."""

import os
import shutil
import sys
from collections.abc import Sequence
from typing import TextIO

from codegem_jupyter.agent import captions
from codegem_jupyter.agent.user import Console, Question
from codegem_jupyter.commands.results import Diff, Table
from codegem_jupyter.events import (
    CallFinished,
    CallStarted,
    Event,
    Notice,
    Progress,
    Replied,
    Retrying,
    TextDelta,
    ThinkingDelta,
    TurnFinished,
    TurnStarted,
)
from codegem_jupyter.text import one_line, visible

DIM, RED, GREEN, YELLOW = "2", "31", "32", "33"


class TerminalConsole(Console):
    def __init__(self, *, streams_answer: bool = True) -> None:
        self._streams_answer = streams_answer
        self._streamed = ""  # of the current reply
        self._status = ""  # a line that the next output overwrites

    def show(self, event: Event) -> None:  # noqa: C901
        match event:
            case TurnStarted():
                self._started = event
                for label in captions.labels(event):
                    self._note(label, YELLOW)
            case TextDelta(text) if sys.stdout.isatty():  # a pipe must get no answer that is then rejected
                self._answer(text)
            case Replied(reply):
                self._answer(reply.text[len(self._streamed) :] * reply.text.startswith(self._streamed))
                self._end_answer()
            case ThinkingDelta():
                self._set_status("Thinking…")
            case CallStarted(call):
                self._set_status(f"… {call.name} {captions.subject(call)}")
            case CallFinished(call, result):
                line = f"{call.name} {captions.subject(call)} · {captions.gist(result)}"
                self._note(f"{captions.mark(result)} {line}", RED if result.failed else DIM)
                print(_coloured_diff(result.diff, sys.stderr), end="", file=sys.stderr)
            case Retrying():
                self._note(captions.retrying(event), YELLOW)
            case Notice(text):
                self._note(text, YELLOW)
            case Progress():
                self._progress(event)
            case TurnFinished():
                self._note(captions.footer(self._started, event), DIM)

    def refresh(self) -> None:
        sys.stdout.flush()

    def present(self, question: Question) -> None:
        self.close()
        super().present(question)

    def show_result(self, result: Table | Diff | str) -> None:
        self.close()
        if isinstance(result, Diff):
            print(_coloured_diff(result.text, sys.stdout), end="")
        elif isinstance(result, Table):
            print(_aligned([result.columns, *result.rows]) if result.rows else "Nothing to list.")
            if result.note:
                self._note(result.note, DIM)
        else:
            print(visible(result))

    def close(self) -> None:
        self._end_answer()
        self._set_status("")

    def _answer(self, text: str) -> None:
        if text and self._streams_answer:
            self._set_status("")
            self._streamed += text
            print(visible(text), end="")

    def _end_answer(self) -> None:
        if self._streamed:
            print(end="" if self._streamed.endswith("\n") else "\n", flush=True)
        self._streamed = ""

    def _note(self, text: str, colour: str) -> None:
        self.close()
        print(_paint(visible(text), colour, sys.stderr), file=sys.stderr)

    def _progress(self, event: Progress) -> None:
        if sys.stderr.isatty():
            self._set_status(captions.progress(event))
        elif self._status != event.label:  # a log gets each stage once
            self._note(f"{event.label}…", DIM)
            self._status = event.label

    def _set_status(self, text: str) -> None:
        if sys.stderr.isatty() and text != self._status and not self._streamed:
            line = one_line(visible(text), shutil.get_terminal_size().columns - 1)
            print(f"\r\x1b[K{_paint(line, DIM, sys.stderr)}", end="", file=sys.stderr, flush=True)
            self._status = text


def _coloured_diff(diff: str, stream: TextIO) -> str:
    colours = {"+": GREEN, "-": RED, "@": DIM}
    return "".join(f"{_paint(line, colours.get(line[:1]), stream)}\n" for line in visible(diff).splitlines())


def _aligned(rows: Sequence[Sequence[object]]) -> str:
    cells = [[visible(_cell(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    text = "-" if value is None else str(value)
    return one_line(text, 80) if "\n" in text else text


def _paint(text: str, colour: str | None, stream: TextIO) -> str:
    is_coloured = colour and stream.isatty() and "NO_COLOR" not in os.environ
    return f"\x1b[{colour}m{text}\x1b[0m" if is_coloured else text
