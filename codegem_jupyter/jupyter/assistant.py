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
from codegem_jupyter.folders import working_directory
from codegem_jupyter.jupyter import identity
from codegem_jupyter.jupyter.config import config_of
from codegem_jupyter.jupyter.editor import NotebookEditor
from codegem_jupyter.jupyter.failures import failures_of
from codegem_jupyter.jupyter.modules import ModuleWatch
from codegem_jupyter.jupyter.namespace import KernelNamespace
from codegem_jupyter.sessions.bookmark import Bookmark
from codegem_jupyter.workspace.secrets import Secrets

NOT_REPEATED = "`{}` was done before the restart, and is not repeated. Run the cell again to repeat it."


class Assistant(KernelDesk):
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.namespace = KernelNamespace(shell)
        self.editor = NotebookEditor(self.namespace)
        super().__init__(Host(self.namespace, self.editor))
        self.config = config_of(shell)
        self._failures = failures_of(shell)
        self._modules = ModuleWatch()

    async def carry_out(self, order: Order, user: User, cell: str | None = None) -> Result:
        """Run a command, or with `run` a prompt, for the panel or for the magic in `cell`."""
        self.follow_notebook()
        name, root = order.command.name, self.root
        acts = self.bookmark.commands
        acting_cell = cell if order.command.acts else None
        if acting_cell and self.is_first_run(acting_cell) and acts.get(acting_cell) == name:
            return NOT_REPEATED.format(name)
        options = order.options | ({"cell": cell} if cell and name in ("run", "fix") else {})
        self._modules.before_work(root)
        try:
            result = await order.command.run(self, user, order.argument, options)
        finally:
            if names := self._modules.newly_outdated(root):
                user.show(
                    Notice(f"The kernel still has the old {', '.join(names)}. To update it: %codegem reload")
                )
        if acting_cell:
            acts[acting_cell] = name
            self.save_bookmark()
        return result

    def locate(self, cell: str | None) -> None:
        """Learn from a running cell which notebook this is."""
        if known := self.editor.named or identity.named_notebook(self.shell, cell):
            seen = [each for bookmark in list(self._bookmarks.values()) for each in bookmark.cell_ids]
            self.editor.named = identity.after_rename(known, [*filter(None, [cell]), *seen])

    def find_bookmark(self, root: Path) -> Bookmark:
        notebook = self.editor.notebook
        return Bookmark.of_notebook(root, notebook, self.editor.prompt_cell) if notebook else Bookmark(root)

    def last_error(self, cell: str | None = None) -> str | None:
        mask = Secrets.find(self.settings(), self.root, working_directory()).mask
        return self._failures.report(cell, mask, share_values=self.settings().share_values)

    def failed_cell(self) -> str:
        return self._failures.latest or ""

    def reload_modules(self) -> str:
        return self._modules.reload(self.shell.user_ns)

    def show_chat(self) -> None:
        from codegem_jupyter.jupyter.panel import show

        show(self.shell)

    def renamed(self, old: Path, new: Path) -> None:
        for bookmark in list(self._bookmarks.values()):
            if bookmark.notebook == str(old):
                bookmark.notebook = str(new)
                bookmark.save()

    def follow_notebook(self) -> None:
        """After a rename the conversation goes along; after Save As the copy starts its own."""
        notebook, known = self.editor.notebook, Path(self.bookmark.notebook)
        if notebook and notebook != known:
            # A command from a start-up file or a console comes before any cell has named the notebook.
            if known.is_file() or not (self.bookmark.notebook or self.current.conversation.turns):
                del self._bookmarks[self.root]
            else:
                self.bookmark.notebook = str(notebook)


@functools.cache
def assistant_for(shell: InteractiveShell) -> Assistant:
    return Assistant(shell)
