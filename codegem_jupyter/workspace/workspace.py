"""The state that the tools of one conversation share."""

import os
from pathlib import Path

from codegem_jupyter.errors import ToolError
from codegem_jupyter.folders import config_file, data_folder, folders_between
from codegem_jupyter.settings import Settings
from codegem_jupyter.workspace import files
from codegem_jupyter.workspace.host import Editor, Namespace
from codegem_jupyter.workspace.reads import Reads
from codegem_jupyter.workspace.secrets import Secrets
from codegem_jupyter.workspace.undo import Undo

INSTRUCTION_FILES = ("AGENTS.md", "GEMINI.md")


class Workspace:
    def __init__(
        self, root: Path, settings: Settings, namespace: Namespace | None = None, editor: Editor | None = None
    ) -> None:
        self.root = root.resolve()
        self.namespace = namespace
        self.editor = editor
        self.reads = Reads()
        self.undo = Undo(self.root, lambda: self.editor)
        # Such a root holds `.ssh` and its like, which belong to no project.
        self.holds_home = Path.home().resolve().is_relative_to(self.root)
        own = (data_folder().resolve(), config_file().parent.resolve())
        self._own_folders = [folder for folder in own if not self.root.is_relative_to(folder)]
        self.begin_turn("", self.root, settings)

    def begin_turn(self, turn_id: str, cwd: Path, settings: Settings, output_limit: int = 16_000) -> None:
        """Fix what holds for one turn. `output_limit` is the most characters in a tool's result."""
        self.turn_id = turn_id
        self.cwd = cwd.resolve()
        self.settings = settings
        self.output_limit = output_limit
        self.last_appended: str | None = None  # the cell that this turn added last below the prompt
        self.secrets = Secrets.find(settings, self.root, self.cwd)

    def forget_reads(self) -> None:
        """Call when earlier results leave the model's context: it must read a file again to replace it."""
        self.reads.clear()

    def diff(self, turn_id: str) -> str:
        """What a turn changed, masked."""
        return self.undo.diff(turn_id, self.secrets)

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
        return self._contains(path) and not (self.holds_home and self._is_hidden(path))

    def may_write(self, path: Path) -> bool:
        """Whether writing it does. Hidden and instruction files can run code or steer later turns."""
        return self._contains(path) and not self._is_hidden(path) and not self._is_instruction(path)

    def _contains(self, path: Path) -> bool:
        return path.is_relative_to(self.root) and not any(map(path.is_relative_to, self._own_folders))

    def _is_hidden(self, path: Path) -> bool:
        return any(part.startswith(".") for part in path.parts[len(self.root.parts) :])

    def _is_instruction(self, path: Path) -> bool:
        if path.name.lower() in map(str.lower, INSTRUCTION_FILES):
            return True
        links = (
            folder / name for folder in folders_between(self.root, self.cwd) for name in INSTRUCTION_FILES
        )
        return any(link.is_symlink() and self.resolve(str(link)) == path for link in links)

    def save(self, path: Path, before: bytes | None, text: str) -> None:
        """Put `text` in place of `before`, which is what the file holds now, so that it can be undone."""
        after = files.encode(text, before)
        with files.reporting("write", path), self.undo.recording_write(self.turn_id, path, before, after):
            if files.read_bytes(path) != before:
                raise ToolError(f"{self.name(path)} changed just now, and was left alone. Read it again.")
            path.parent.mkdir(parents=True, exist_ok=True)
            files.replace_file(path, after)
