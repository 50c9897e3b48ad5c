"""What holds for one turn, and is shared by its tools."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.events import Emit, discard
from codegem_jupyter.folders import config_file, data_folder, folders_between
from codegem_jupyter.notebook.cells import Cell, Editor, Namespace
from codegem_jupyter.processes.jobs import BackgroundJob
from codegem_jupyter.processes.output import log_folder
from codegem_jupyter.processes.sandbox.selfcheck import availability
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.secrets import Secrets, is_credentials_file
from codegem_jupyter.settings import Settings
from codegem_jupyter.variables.bindings import Bindings
from codegem_jupyter.variables.kinds import IN_MAIN
from codegem_jupyter.workspace.reads import Reads
from codegem_jupyter.workspace.survey import Lister, Survey, survey
from codegem_jupyter.workspace.undo.turn import Undo

T = TypeVar("T")

SKILLS = Path(".agents/skills")
INSTRUCTION_FILES = ("AGENTS.md", "GEMINI.md")


@dataclass(frozen=True)
class TurnContext:
    """Both folders are resolved."""

    root: Path
    cwd: Path
    settings: Settings
    namespace: Namespace | None = None
    editor: Editor | None = None
    id: str = ""
    output_limit: int = 16_000  # the most characters in a tool's result
    reads: Reads = field(default_factory=Reads)  # the conversation's, so they outlast the turn
    granted: set[Path] = field(default_factory=set)  # folders to read, for this kernel
    bindings: list[Bindings] = field(default_factory=list)  # the conversation's `python` calls have left them
    jobs: list[BackgroundJob] = field(default_factory=list)  # the kernel's
    kernel: Callable[[Cell], Awaitable[Cell]] | None = None  # runs a cell there, and gives it its outputs
    in_main: Callable[[Callable[[], Any]], Coroutine[Any, Any, Any]] | None = None  # as `User.run_in_main`
    emit: Emit = discard
    is_trial: bool = False  # confined calls leave no change behind
    appended: list[str] = field(default_factory=list, init=False)  # the cells added below the prompt
    at_end: AsyncExitStack = field(default_factory=AsyncExitStack, init=False)  # however the turn ends

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets.find(self.settings, self.root, self.cwd)

    @cached_property
    def undo(self) -> Undo:
        return Undo(self.root, self.id, self.editor)

    @cached_property
    def holds_home(self) -> bool:
        """Such a root holds `.ssh` and its like, which belong to no project."""
        return Path.home().resolve().is_relative_to(self.root)

    @cached_property
    def own_folders(self) -> list[Path]:
        own = (data_folder().resolve(), config_file().parent.resolve())
        return [folder for folder in own if not self.root.is_relative_to(folder)]

    @property
    def can_confine(self) -> bool:
        return availability(self.root).back_end is not None

    @property
    def is_sandboxed(self) -> bool:
        """Where the self-check fails, the mode `sandbox` is `ask`."""
        return self.settings.mode == "sandbox" and self.can_confine

    @property
    def readable(self) -> list[Path]:
        """The folders outside the project that the user lets the agent read."""
        return sorted(
            {*(Path(name).expanduser().resolve() for name in self.settings.readable), *self.granted}
        )

    async def inspect(self, work: Callable[[threading.Event], T]) -> T:
        """Look at the user's variables in a thread. Some, such as connections, need the kernel's main one."""
        loop, in_main = asyncio.get_running_loop(), self.in_main

        def run(stop: threading.Event) -> T:
            if in_main:
                IN_MAIN.set(lambda part: asyncio.run_coroutine_threadsafe(in_main(part), loop).result())
            return work(stop)

        return await in_thread(run)

    def survey(self, lister: Lister | None = None) -> Survey:
        return survey(self.root, self.own_folders, skip_hidden=self.holds_home, lister=lister)

    @property
    def variables(self) -> Mapping[str, object]:
        return self.namespace.variables() if self.namespace else {}

    @property
    def notebook(self) -> Path | None:
        """The one that the kernel runs."""
        return self.editor.running if self.editor else None

    async def live_cells(self, path: Path | None) -> list[Cell] | None:
        """None unless an editor holds the notebook."""
        return await self.editor.cells(path) if self.editor and path else None

    def resolve(self, path: str) -> Path:
        """Where `path` really leads, from the turn's directory."""
        if "\0" in path or not files.is_valid(path):
            raise ToolError(f"{path!r} is not a valid path.")
        return Path(os.path.realpath(self.cwd / os.path.expanduser(path)))  # noqa: PTH111

    def name(self, path: Path) -> str:
        """How the model should spell the resolved `path`."""
        is_near = path.is_relative_to(self.root) and self.cwd.is_relative_to(self.root)
        return files.printable(os.path.relpath(path, self.cwd) if is_near else str(path))

    def may_read(self, path: Path) -> bool:
        """Whether reading the resolved `path` counts as inside the project."""
        if path.parent == log_folder().resolve():  # of commands, masked
            return True
        if any(map(path.is_relative_to, self.own_folders)) or is_credentials_file(path):
            return False
        if path.is_relative_to(Path.home().resolve() / SKILLS):
            return True
        if self._contains(path):
            return not (self.holds_home and self._is_hidden(path))
        return any(map(path.is_relative_to, self.readable))

    def may_write(self, path: Path) -> bool:
        """Whether writing it does. Hidden and instruction files can run code or steer later turns."""
        return self._contains(path) and not self._is_hidden(path) and not self._is_instruction(path)

    def _contains(self, path: Path) -> bool:
        return path.is_relative_to(self.root) and not any(map(path.is_relative_to, self.own_folders))

    def _is_hidden(self, path: Path) -> bool:
        return any(part.startswith(".") for part in path.parts[len(self.root.parts) :])

    def _is_instruction(self, path: Path) -> bool:
        if path.name.lower() in map(str.lower, INSTRUCTION_FILES):
            return True
        links = (
            folder / name for folder in folders_between(self.root, self.cwd) for name in INSTRUCTION_FILES
        )
        return any(link.is_symlink() and self.resolve(str(link)) == path for link in links)
