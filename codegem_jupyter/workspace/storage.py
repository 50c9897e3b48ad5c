"""A file's content as the user has it now. Edits and undo read and change it only through here."""

from pathlib import Path

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.notebook.cells import Editor


async def read(path: Path, editor: Editor | None, limit: int = files.LARGEST_NOTEBOOK) -> bytes | None:
    """None if there is no such file."""
    return files.read_bytes(path, limit)


async def write(path: Path, before: bytes | None, after: bytes | None, editor: Editor | None) -> None:
    """Put `after` in place of `before`, or raise if that is no longer there. None stands for no file."""
    if files.read_bytes(path) != before:
        raise ToolError(f"{path.name} changed just now, and was left alone. Read it again.")
    if after is None:
        files.remove_file(path)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.replace_file(path, after)
