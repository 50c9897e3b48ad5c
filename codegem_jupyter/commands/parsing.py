"""From what the user typed to a command, its argument and its options."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from codegem_jupyter.commands.table import Command, Front, commands_in
from codegem_jupyter.errors import CodeGemError, unknown

# Unlike a shell, this has no escapes and takes a lone quote as text, so "what's" and "C:\data" are words.
_WORD = re.compile(r"""(--[\w-]+=)?(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""")


@dataclass
class CommandLine:
    command: Command
    argument: str = ""
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> list[str]:
        return [self.argument] if self.command.argument else []


def parse_line(line: str, front: Front, body: str = "") -> CommandLine:
    """A magic's line, or the panel's. `body` continues the argument, and is never searched for flags."""
    found = list(_WORD.finditer(line))
    words = deque("".join(filter(None, word.groups())) for word in found)
    typed = CommandLine(_command(words.popleft() if words else "", front))
    if not typed.command.takes_prose:
        return _complete(typed, _take_all(typed, words, front))
    has_flags = True
    while has_flags and words and words[0].startswith("--"):
        has_flags = _take_option(typed, words, front)
    rest = line[found[-len(words)].start() :].strip() if words else ""
    last = re.search(r"\s(--[\w-]+)[\s=]+(\S+)$", rest) if has_flags and typed.command.flags_follow else None
    if last and last[1] in typed.command.options_in(front):
        _take_option(typed, deque(last.groups()), front)
        rest = rest[: last.start()].strip()
    return _complete(typed, ["\n".join(filter(None, [rest, body]))])


def parse_words(arguments: Sequence[str], front: Front) -> CommandLine:
    """A program's arguments, where flags may come anywhere."""
    typed = CommandLine(_command(arguments[0], front))
    rest = _take_all(typed, deque(arguments[1:]), front)
    return _complete(typed, [" ".join(rest)] if typed.command.takes_prose else rest)


def whole_number(flag: str, text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise CodeGemError(f"{flag} takes a whole number of at least 1, not {text!r}.")
    return int(text)


def _command(name: str, front: Front) -> Command:
    if name in (commands := commands_in(front)):
        return commands[name]
    if name in commands_in(Front.NOTEBOOK):
        raise CodeGemError(f"`{name}` works only in a notebook cell: %codegem {name}")
    raise CodeGemError(f"{unknown('command', name, commands)} To send a prompt, put `run` before it.")


def _take_all(typed: CommandLine, words: deque[str], front: Front) -> list[str]:
    rest = []
    while words:
        if not words[0].startswith("--"):
            rest.append(words.popleft())
        elif not _take_option(typed, words, front):
            break
    return [*rest, *words]


def _take_option(typed: CommandLine, words: deque[str], front: Front) -> bool:
    """False at `--`, after which nothing is a flag."""
    flag, equals, value = words.popleft().partition("=")
    if flag == "--":
        return False
    options = typed.command.options_in(front)
    if (option := options.get(flag)) is None:
        raise CodeGemError(unknown("flag", flag, options))
    if not option.value:
        if equals:
            raise CodeGemError(f"{flag} takes no value.")
        typed.options[option.name] = True
        return True
    if not equals and words and not words[0].startswith("--"):
        value = words.popleft()
    if not value:
        raise CodeGemError(f"{flag} needs a value: {flag} {option.value}")
    typed.options[option.name] = [*typed.options.get(option.name, ()), value] if option.repeats else value
    return True


def _complete(typed: CommandLine, rest: list[str]) -> CommandLine:
    command = typed.command
    is_optional = command.argument.startswith("[")
    if command.takes_prose and not is_optional and not rest[0].strip():
        raise CodeGemError(f"The {command.argument.lower()} is empty. Write what you want, after any flags.")
    if len(rest) != bool(command.argument) and not (is_optional and not rest):
        raise CodeGemError(f"Write it as: {command.name} {command.argument}".strip())
    typed.argument = "".join(rest)
    return typed
