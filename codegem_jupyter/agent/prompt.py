"""What a front end brings to a turn."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codegem_jupyter.agent.context.attachments import ImageSource
from codegem_jupyter.agent.user import User
from codegem_jupyter.notebook.cells import Cell, Editor, Namespace
from codegem_jupyter.processes.jobs import BackgroundJob
from codegem_jupyter.secrets import Secrets
from codegem_jupyter.sessions.turn_record import TurnRecord
from codegem_jupyter.text import digest


@dataclass
class Host:
    """Shared by all conversations of one kernel."""

    namespace: Namespace | None = None
    editor: Editor | None = None
    kernel: Callable[[User, Cell], Awaitable[Cell]] | None = None  # runs a cell in the user's kernel
    follows_cwd: bool = False  # relative paths start from the working directory, even given a root
    trusted: set[str] = field(default_factory=set)  # tools that the user has allowed for good
    granted: set[Path] = field(default_factory=set)  # folders that the user lets the agent read
    jobs: list[BackgroundJob] = field(default_factory=list)


@dataclass(frozen=True)
class Prompt:
    text: str
    images: Sequence[ImageSource] = ()
    cell: str | None = None  # the prompt cell; running it again branches
    anew: bool = False  # leave every earlier turn out of the context
    context: str = ""  # for the model, but not part of what the user typed
    failed_cell: str = ""  # the cell whose error it is about

    def digests(self, secrets: Secrets) -> dict[str, str]:
        """What an earlier turn must share with this prompt to be an answer to it."""
        asked = repr((secrets.mask(self.text.strip()), self.anew, [str(image) for image in self.images]))
        return {"asked": digest(asked)} | ({"about": digest(self.context)} if self.context else {})

    def is_that_of(self, turn: TurnRecord, secrets: Secrets) -> bool:
        return self.digests(secrets).items() <= turn.told.items()
