"""Whoever watches a turn and answers its questions."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import BuiltinFunctionType
from typing import TypeVar

from codegem_jupyter.events import Event
from codegem_jupyter.text import visible

T = TypeVar("T")


@dataclass(frozen=True)
class Question:
    text: str
    options: Sequence[str]
    detail: str = ""  # the exact command, code or path; shown whole
    keys: Sequence[str] = ()  # a word to type, or begin, for each option; they are numbered without


class User:
    """Called on the agents' thread. This one sees nothing and answers nothing."""

    def show(self, event: Event) -> None:
        pass

    async def ask(self, question: Question) -> str | None:
        """One of the options, or None where nobody can answer."""
        return None

    async def run_in_main(self, work: Callable[[], T]) -> T:
        """Have the thread that runs the user's own code do `work`."""
        return work()


class Console:
    """A user on the thread that waits for the turn. This one shows nothing and asks through `input`."""

    def show(self, event: Event) -> None:
        pass

    def refresh(self) -> None:
        """Called ten times a second while the turn runs."""

    def can_answer(self) -> bool:
        is_in_kernel = not isinstance(input, BuiltinFunctionType)  # a kernel puts its own in its place
        return is_in_kernel or (sys.stdin is not None and sys.stdin.isatty())

    def present(self, question: Question) -> None:
        print(visible(f"{question.text}\n{question.detail}".strip()), file=sys.stderr, flush=True)

    def ask(self, question: Question) -> str | None:
        if not self.can_answer():
            return None
        keys = question.keys or [str(number + 1) for number in range(len(question.options))]
        choices = dict(zip(keys, question.options, strict=True))
        menu = "  ".join(f"[{key[0]}] {option}" for key, option in choices.items())
        self.present(question)
        try:
            while True:
                typed = input(f"{menu}  > ").strip().lower()
                for key, option in choices.items():
                    if typed and key.startswith(typed):
                        return option
        except (EOFError, NotImplementedError):  # a headless kernel raises the second
            return None
