"""Completing commands, flags and `@names`."""

import glob
import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from IPython.core import completer
from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.commands.table import Front, commands_in
from codegem_jupyter.jupyter.shell import identity
from codegem_jupyter.jupyter.shell.namespace import KernelNamespace
from codegem_jupyter.settings import Mode

MOST_FILES = 50


def mentions(start: str, variables: Iterable[str]) -> list[str]:
    """The variables, files and folders that could follow an `@`. An exact match comes first."""
    found = glob.iglob(f"{glob.escape(start)}*")  # noqa: PTH207 (skips hidden files)
    paths = sorted(path.replace(os.sep, "/") for path in islice(found, MOST_FILES))
    files = [f"{path}/" if Path(path).is_dir() else f'"{path}"' if " " in path else path for path in paths]
    names = [name for name in variables if name.startswith(start) and not name.startswith("_")]
    return sorted(names + files, key=lambda name: name != start)


def completions(before_cursor: str, variables: Iterable[str]) -> tuple[str, list[str]] | None:
    """The word at the cursor and what it could become; None outside CodeGem's magics."""
    line = before_cursor.rpartition("\n")[2]
    magic = re.match(r"\s*(?:\w+\s*=\s*)?(%?)%codegem\s(.*)", line)
    if not magic and not re.match(r"\s*%%codegem\b.*\n", before_cursor):
        return None
    if mention := re.search(r"(?<![\w@])@([\w./~+-]*)$", line):
        return mention[1], mentions(mention[1], variables)
    if not magic:
        return "", []
    *done, word = re.split(r"\s+", f"{'run ' if magic[1] else ''}{magic[2].lstrip()}")
    commands = commands_in(Front.NOTEBOOK)
    options: Iterable[str] = commands
    if done:
        flags = commands[done[0]].options_in(Front.NOTEBOOK) if done[0] in commands else {}
        options = get_args(Mode) if done[-1] == "--mode" else flags
    return word, [option for option in options if option.startswith(word)]


def magic_matcher(shell: InteractiveShell) -> tuple[list[Any], object]:
    """One of IPython's lists of matchers, and ours to add to it."""

    def texts(before_cursor: str, token: str) -> list[str] | None:
        if (found := completions(before_cursor, KernelNamespace(shell).variables())) is None:
            return None
        word, options = found
        # IPython replaces its own idea of the word, which may be longer or shorter than ours.
        return [token + option[len(word) :] for option in options if option.startswith(word)]

    def match(context: "completer.CompletionContext") -> Any:
        earlier_lines = context.full_text.split("\n")[: context.cursor_line]
        if (found := texts("\n".join([*earlier_lines, context.text_until_cursor]), context.token)) is None:
            return {"completions": []}
        return {"completions": [completer.SimpleCompletion(text) for text in found], "suppress": True}

    def match_line(_line: str) -> list[str]:
        """Before IPython 8.6 a matcher gets only the line, so the cell comes from the editor's request."""
        line, asked = shell.Completer.text_until_cursor, identity.request(shell).get("content", {})
        before_cursor = asked["code"][: asked["cursor_pos"]] if "cursor_pos" in asked else line
        return texts(before_cursor, shell.Completer.splitter.split_line(line)) or []

    if hasattr(completer, "context_matcher"):
        return shell.Completer.custom_matchers, completer.context_matcher(priority=10, identifier="codegem")(
            match
        )
    return shell.Completer.magic_arg_matchers, match_line
