"""The `codegem` program."""

import io
import json
import os
import sys
from collections.abc import Sequence

from codegem_jupyter.agent.agent import existing_folder
from codegem_jupyter.agent.background import run_blocking
from codegem_jupyter.agent.pool import AgentPool
from codegem_jupyter.agent.turn import Turn
from codegem_jupyter.commands.parsing import CommandLine, parse_words
from codegem_jupyter.commands.results import Diff, Result, Table
from codegem_jupyter.commands.table import SESSION, Front, commands_in, overview, usage_of
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.sessions import directory
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.settings import set_model
from codegem_jupyter.terminal import TerminalConsole
from codegem_jupyter.text import visible

INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports these signals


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


def _carry_out(typed: CommandLine) -> None:
    root, as_json = typed.options.pop("root", None), typed.options.pop("json", False)
    pool, command = (
        AgentPool(root=root and existing_folder(root), find_bookmark=Bookmark.of_terminal),
        typed.command,
    )
    # Each `run` starts a conversation, unless `resume` has chosen one. Other commands mean the last used.
    resumed = Bookmark.of_terminal(pool.root)
    if command.name == "run" and "model" in typed.options:
        set_model(pool.config, typed.options.pop("model"))
    elif command.name != "run" and SESSION in command.options:
        typed.options.setdefault("session", next(iter(directory.names(pool.root)), None))
    console = TerminalConsole(streams_answer=not as_json)
    try:
        result = run_blocking(
            lambda user: command.handler(pool, user, *typed.arguments, **typed.options), console
        )
        if command.name == "resume":
            pool.bookmark.save()
            directory.path_of(pool.root, typed.argument).touch()
    finally:
        if command.name != "resume" and resumed.current not in ("", pool.bookmark.current):
            Bookmark(pool.root, id=resumed.id).save()
        run_blocking(lambda _: pool.release())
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
    return f"codegem COMMAND [--help]: a coding agent for Gemini and Gemma.\n\n{overview(Front.TERMINAL)}"
