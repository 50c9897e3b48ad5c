"""The state that the tools of one conversation share."""

from pathlib import Path

from codegem_jupyter.settings import Settings
from codegem_jupyter.workspace.host import Editor, Namespace
from codegem_jupyter.workspace.secrets import Secrets


class Workspace:
    def __init__(
        self, root: Path, settings: Settings, namespace: Namespace | None = None, editor: Editor | None = None
    ) -> None:
        self.root = root.resolve()
        self.namespace = namespace
        self.editor = editor
        self.begin_turn("", self.root, settings)

    def begin_turn(self, turn_id: str, cwd: Path, settings: Settings, output_limit: int = 16_000) -> None:
        """Fix what holds for one turn. `output_limit` is the most characters in a tool's result."""
        self.cwd = cwd
        self.settings = settings
        self.output_limit = output_limit
        self.secrets = Secrets.find(self.root, cwd)
