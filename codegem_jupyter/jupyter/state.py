"""The one object in a kernel that its magics, its panel and the extension share."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.folders import working_directory
from codegem_jupyter.jupyter.shell import identity
from codegem_jupyter.jupyter.shell.cell_errors import CellErrors
from codegem_jupyter.jupyter.shell.modules import ModuleWatch
from codegem_jupyter.jupyter.shell.namespace import KernelNamespace

if TYPE_CHECKING:
    from codegem_jupyter.agent.pool import AgentPool
    from codegem_jupyter.agent.user import User
    from codegem_jupyter.jupyter.editor import NotebookEditor
    from codegem_jupyter.notebook.cells import Cell
    from codegem_jupyter.secrets import Secrets

T = TypeVar("T")


class KernelState:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.config: dict[str, object] = {}  # the settings made in this kernel
        self.namespace = KernelNamespace(shell)
        self.errors = CellErrors(shell)
        self.modules = ModuleWatch()
        self.on_close = ExitStack()
        self._parts: dict[object, Any] = {}

    def part(self, kind: "Callable[[KernelState], T]") -> T:
        """The kernel's one instance of `kind`, such as the chat."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        return self._parts[kind]  # type: ignore[no-any-return]

    @cached_property
    def editor(self) -> "NotebookEditor":
        from codegem_jupyter.jupyter.editor import NotebookEditor

        return NotebookEditor(self.namespace)

    @cached_property
    def pool(self) -> "AgentPool":
        from codegem_jupyter.agent.pool import AgentPool
        from codegem_jupyter.agent.prompt import Host

        host = Host(self.namespace, self.editor, self._run_cell, follows_cwd=True)
        pool = AgentPool(host, find_bookmark=self.editor.bookmark)
        pool.config = self.config
        return pool

    async def _run_cell(self, user: "User", cell: "Cell") -> "Cell":
        """Edited modules are reloaded first: on the old code, a right fix would look wrong."""
        from codegem_jupyter.jupyter.running import run_cell

        self.modules.newly_outdated(self.pool.root)
        await user.run_in_main(lambda: self.modules.reload(self.shell.user_ns))
        try:
            return await run_cell(self.shell, self.editor, user, cell)
        finally:
            self.modules.before_work(self.pool.root)

    @property
    def is_busy(self) -> bool:
        """Whether a turn is running."""
        return "pool" in vars(self) and self.pool.busy

    def close(self) -> None:
        """Leave the shell, and end all child processes. Settings and conversations stay for a later load."""
        self.on_close.close()
        if "pool" in vars(self):
            from codegem_jupyter.agent.background import run_blocking

            run_blocking(lambda _: self.pool.release())

    def secrets(self) -> "Secrets":
        from codegem_jupyter.secrets import Secrets

        return Secrets.find(self.pool.settings(), self.pool.root, working_directory())

    def last_error(self, cell: str | None = None) -> str | None:
        """Its traceback, the cell that raised it, and the cells that it depends on."""
        return self.errors.report(cell, self.secrets().mask, share_values=self.pool.settings().share_values)

    def locate(self, cell: str | None) -> None:
        """Learn from a running cell which notebook this is."""
        if known := self.editor.named or identity.named_notebook(self.shell, cell):
            seen = [each for bookmark in list(self.pool.bookmarks.values()) for each in bookmark.cell_ids]
            self.editor.named = identity.after_rename(known, [*filter(None, [cell]), *seen])

    def renamed(self, old: Path, new: Path) -> None:
        for bookmark in list(self.pool.bookmarks.values()):
            if bookmark.notebook == str(old):
                bookmark.notebook = str(new)
                bookmark.save()

    def follow_notebook(self) -> None:
        """After a rename the conversation goes along; after Save As the copy starts its own."""
        pool, notebook = self.pool, self.editor.notebook
        if notebook and notebook != (known := Path(pool.bookmark.notebook)):
            # A command from a start-up file or a console comes before any cell has named the notebook.
            if known.is_file() or not (pool.bookmark.notebook or pool.current.conversation.turns):
                del pool.bookmarks[pool.root]
            else:
                pool.bookmark.notebook = str(notebook)


@cache
def state_of(shell: InteractiveShell) -> KernelState:
    return KernelState(shell)
