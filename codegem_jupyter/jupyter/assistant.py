"""The one object in a kernel that its magics, its panel and the extension share."""

import functools
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

from codegem_jupyter.agent.host import Host
from codegem_jupyter.agent.user import User
from codegem_jupyter.commands.kernel import KernelDesk
from codegem_jupyter.commands.parsing import Order
from codegem_jupyter.commands.results import Result
from codegem_jupyter.events import Notice
from codegem_jupyter.jupyter import identity
from codegem_jupyter.jupyter.config import config_of
from codegem_jupyter.jupyter.editor import NotebookEditor
from codegem_jupyter.jupyter.failures import failures_of
from codegem_jupyter.jupyter.modules import ModuleWatch
from codegem_jupyter.jupyter.namespace import KernelNamespace
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.workspace.secrets import Secrets


class Assistant(KernelDesk):
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.namespace = KernelNamespace(shell)
        self.editor = NotebookEditor(self.namespace)
        super().__init__(Host(self.namespace, self.editor))
        self.config = config_of(shell)
        self._failures = failures_of(shell)
        self._modules = ModuleWatch()

    async def carry_out(self, order: Order, user: User) -> Result:
        """Run a command, or with `run` a prompt, for the magic or the panel."""
        self.follow_notebook()
        self._modules.before_work(self.root)
        try:
            return await order.command.run(self, user, order.argument, order.options)
        finally:
            if names := self._modules.newly_outdated(self.root):
                user.show(
                    Notice(f"The kernel still has the old {', '.join(names)}. To update it: %codegem reload")
                )

    def locate(self, cell: str | None) -> None:
        """Learn from a running cell which notebook this is."""
        if known := self.editor.named or identity.named_notebook(self.shell, cell):
            cell_ids = [*filter(None, [cell]), *(self._bookmark.cell_ids if self._bookmark else ())]
            self.editor.named = identity.after_rename(known, cell_ids)

    def find_bookmark(self, root: Path) -> Bookmark:
        notebook = self.editor.notebook
        return Bookmark.of_notebook(root, notebook, self.editor.prompt_cell) if notebook else Bookmark(root)

    def last_error(self, cell: str | None = None) -> str | None:
        mask = Secrets.find(self.root, Path.cwd()).mask
        return self._failures.report(cell, mask, share_values=self.settings().share_values)

    def reload_modules(self) -> str:
        return self._modules.reload(self.shell.user_ns)

    def show_chat(self) -> None:
        from codegem_jupyter.jupyter.panel import show

        show(self.shell)

    def renamed(self, old: Path, new: Path) -> None:
        if self._bookmark and self._bookmark.notebook == str(old):
            self._bookmark.notebook = str(new)
            self.save_bookmark()

    def follow_notebook(self) -> None:
        """After a rename the conversation goes along; after Save As the copy starts its own."""
        notebook, known = self.editor.notebook, Path(self.bookmark.notebook)
        if notebook and notebook != known:
            if known.is_file():
                self._bookmark = None
            else:
                self.bookmark.notebook = str(notebook)


@functools.cache
def assistant_for(shell: InteractiveShell) -> Assistant:
    return Assistant(shell)
