"""The one table of commands. Parsing, help, completion and the manual are all made from it."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from enum import Flag, auto
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from codegem_jupyter.commands.results import Result


class Front(Flag):
    NOTEBOOK = auto()
    TERMINAL = auto()
    PANEL = auto()
    KERNEL = NOTEBOOK | PANEL
    ALL = NOTEBOOK | TERMINAL | PANEL


@dataclass(frozen=True)
class Option:
    name: str
    value: str  # its placeholder; empty for a switch
    summary: str
    fronts: Front = Front.ALL
    repeats: bool = False


@dataclass(frozen=True)
class Command:
    name: str
    argument: str  # its placeholder; empty where it takes none
    summary: str
    module: str  # holds the coroutine of this name; empty where the kernel has it
    options: tuple[Option, ...] = ()
    fronts: Front = Front.ALL
    takes_prose: bool = False  # flags come first, and the rest is taken as typed
    flags_follow: bool = False  # or, at the very end, after it
    acts: bool = False  # Restart & Run All must not repeat it

    def options_in(self, front: Front) -> dict[str, Option]:
        return {f"--{it.name}": it for it in (*self.options, ROOT, JSON) if front in it.fronts}

    @property
    def handler(self) -> Callable[..., Coroutine[Any, Any, "Result"]]:
        """Takes the pool, the user, any argument, and the options by name."""
        return getattr(import_module(f"{__package__}.{self.module}"), self.name)  # type: ignore[no-any-return]


MODEL = Option("model", "MODEL", "Use this `provider/name`; in a notebook, in a side conversation.")
MODE = Option("mode", "MODE", "`sandbox`, `ask`, `auto` or `read-only`.")
AUTO = Option("auto", "", "Short for `--mode auto`.")
SESSION = Option("session", "NAME", "Use the conversation of this name.")
NEW = Option("new", "", "Start a new conversation.")
IMAGE = Option("image", "PATH", "Attach an image.", repeats=True)
OUT = Option("out", "NAME", "Store the `Turn` in this variable.", Front.NOTEBOOK)
ROOT = Option("root", "DIR", "The project's folder.", Front.TERMINAL)
JSON = Option("json", "", "Print the result as JSON.", Front.TERMINAL)
STOP = Option("stop", "ID", "Stop this job.")
LIMIT = Option("limit", "N", "The most files to list; 10 by default.")
TURN = (MODEL, MODE, AUTO, SESSION, NEW, IMAGE, OUT)
EXPORT = (Option("notebook", "PATH", "The notebook to export; by default, this one."), SESSION)
BENCH = (
    Option("model", "MODEL", "A model to try; `scripted` plays the reference solutions.", repeats=True),
    Option("task", "NAME", "A packaged task, or a folder of your own; by default, all.", repeats=True),
    Option("repeats", "N", "Runs of each task."),
    Option("seconds", "N", "The time limit of each run; 600 by default."),
    Option("results", "FILE", "Save each run here as it finishes, and resume from it."),
)

_COMMANDS = (
    Command("run", "PROMPT", "Run one turn.", "turns", TURN, takes_prose=True),
    Command("demo", "", "Repair a temporary copy of a sample project.", "demo", (MODEL,)),
    Command("models", "", "List the models within reach.", "models"),
    Command("use", "MODEL", "Choose this project's model.", "models"),
    Command("doctor", "", "Check the set-up, and name the cure for each fault.", "models"),
    Command("download", "NAME", "Download a model as GGUF, with an Ollama Modelfile.", "models"),
    Command("new", "", "Start a new conversation.", "conversations", (), Front.KERNEL, acts=True),
    Command("sessions", "", "List this project's conversations.", "conversations"),
    Command("resume", "NAME", "Go on with a conversation.", "conversations"),
    Command(
        "rename", "TITLE", "Give the conversation a title.", "conversations", (SESSION,), takes_prose=True
    ),
    Command("delete", "NAME", "Delete a conversation. Its changes stay.", "conversations", acts=True),
    Command(
        "compact", "", "Summarise the conversation, to make room.", "conversations", (SESSION,), acts=True
    ),
    Command("usage", "", "Show tokens and estimated cost by turn.", "conversations", (SESSION,)),
    Command("record", "FILE", "Save the replies, to play as `replay/FILE`.", "conversations", (SESSION,)),
    Command("diff", "", "Show the changes that `undo` would take back.", "turns", (SESSION,)),
    Command("undo", "", "Take back the last turn's file and cell changes.", "turns", (SESSION,), acts=True),
    Command("redo", "", "Take back the latest `undo`.", "turns", (SESSION,), acts=True),
    Command(
        "grant", "FOLDER", "Let the agent read a folder outside the project.", "grants", (), Front.KERNEL
    ),
    Command("grants", "", "List the folders and tools that you have allowed.", "grants", (), Front.KERNEL),
    Command("revoke", "NAME", "Take back a folder or a tool that you allowed.", "grants", (), Front.KERNEL),
    Command(
        "fix",
        "[HINT]",
        "Repair the cause of the last exception.",
        "",
        (MODEL, MODE, AUTO, OUT),
        Front.KERNEL,
        takes_prose=True,
    ),
    Command("keep", "", "Insert the code that the last turn ran as a cell.", "", (), Front.KERNEL, acts=True),
    Command("reload", "", "Reload the imported modules that the agent changed.", "", (), Front.KERNEL),
    Command("jobs", "", "List the commands that run in the background.", "jobs", (STOP,), Front.KERNEL),
    Command(
        "check", "[NOTEBOOK]", "Run a notebook in a new kernel, and name its first failure.", "notebooks"
    ),
    Command("export", "FILE", "Save the notebook without CodeGem, or the conversation.", "notebooks", EXPORT),
    Command("index", "", "Build the code index.", "search"),
    Command(
        "search",
        "QUERY",
        "Search the code by words and meaning.",
        "search",
        (LIMIT,),
        takes_prose=True,
        flags_follow=True,
    ),
    Command(
        "bench", "", "Run the coding tasks against models.", "bench", BENCH, Front.NOTEBOOK | Front.TERMINAL
    ),
    Command("help", "", "List the commands.", "conversations", (), Front.PANEL),
    Command("chat", "", "Show the chat panel.", "", (), Front.NOTEBOOK),
)


def commands_in(front: Front) -> dict[str, Command]:
    return {command.name: command for command in _COMMANDS if front in command.fronts}


def usage_of(command: Command, front: Front) -> str:
    rows = [(f"{flag} {option.value}", option.summary) for flag, option in command.options_in(front).items()]
    return f"{command.name} {command.argument}".strip() + f": {command.summary}\n{_columns(rows)}".rstrip()


def overview(front: Front) -> str:
    return _columns([(f"{each.name} {each.argument}", each.summary) for each in commands_in(front).values()])


def _columns(rows: list[tuple[str, str]]) -> str:
    return "\n".join(f"  {name:<16} {summary}" for name, summary in rows)
