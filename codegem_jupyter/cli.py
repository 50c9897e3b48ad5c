"""The `codegem` program."""

import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from codegem_jupyter.agent import Agent
from codegem_jupyter.agent.agent import existing_folder
from codegem_jupyter.agent.background import attend
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.commands.desk import Desk
from codegem_jupyter.commands.parsing import Order, parse_words
from codegem_jupyter.commands.results import Diff, Result, Table
from codegem_jupyter.commands.table import Front, commands_in, overview, usage_of
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.sessions import catalogue
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.settings import set_model
from codegem_jupyter.terminal import TerminalConsole
from codegem_jupyter.text import visible

INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports these signals


class TerminalDesk(Desk):
    """Each `run` starts a conversation, unless `resume` has chosen one. Other commands mean the last used."""

    def find_bookmark(self, root: Path) -> Bookmark:
        bookmark = Bookmark.of_terminal(root)
        self._resumed = bookmark.current
        return bookmark

    def save_bookmark(self) -> None:
        if self._resumed and self._resumed != self.bookmark.current:
            Bookmark(self.root, id=self.bookmark.id).save()

    def resume(self, name: str) -> Agent:
        agent = super().resume(name)
        self.bookmark.save()
        catalogue.path_of(self.root, name).touch()
        return agent

    def latest(self, session: str | None = None) -> Agent:
        return super().latest(session or next(iter(catalogue.names(self.root)), None))


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or arguments[0] == "help" or {"-h", "--help"} & set(arguments):
        print(_help(arguments))
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _carry_out(parse_words(arguments, Front.TERMINAL))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits
        return PIPE_CLOSED
    except CodeGemError as error:
        print(f"codegem: {visible(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("codegem: stopped.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _carry_out(order: Order) -> None:
    root, as_json = order.options.pop("root", None), order.options.pop("json", False)
    desk = TerminalDesk(root=root and existing_folder(root))
    if order.command.name == "run" and "model" in order.options:
        set_model(desk.config, order.options.pop("model"))
    console = TerminalConsole(streams_answer=not as_json)
    try:
        result = attend(lambda user: order.command.run(desk, user, order.argument, order.options), console)
    finally:
        attend(lambda _: desk.release())
        console.close()
    if as_json:
        print(json.dumps(_as_json(result), indent=1, default=str))
    elif isinstance(result, Table | Diff | str):
        console.show_result(result)


def _as_json(result: Result) -> object:
    match result:
        case Table(columns, rows):
            return [dict(zip(columns, row, strict=True)) for row in rows]
        case Turn():
            facts = {name: getattr(result, name) for name in ("text", "model", "scripted", "seconds", "diff")}
            return facts | {"session": result.session, "usage": vars(result.usage), "calls": result.call_rows}
        case Diff(text):
            return {"diff": text}
    return {"message": result}


def _help(arguments: Sequence[str]) -> str:
    commands = commands_in(Front.TERMINAL)
    if named := [commands[word] for word in arguments[:2] if word in commands]:
        return f"codegem {usage_of(named[0], Front.TERMINAL)}"
    return (
        f"codegem COMMAND [--help]: a coding agent for Gemini and local Gemma.\n\n{overview(Front.TERMINAL)}"
    )
