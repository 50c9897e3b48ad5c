"""Where CodeGem keeps things: always outside the project, so that a clone cannot forge them."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.files import replace_file


def config_file() -> Path:
    return _home(platformdirs.user_config_dir) / "config.toml"


def data_folder() -> Path:
    return _home(platformdirs.user_data_dir)


def state_folder(root: Path) -> Path:
    """The folder for one project's conversations, undo copies and index. It may not exist yet."""
    root = root.resolve()
    key = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    return data_folder() / "projects" / f"{root.name[:40]}-{key}"


def make_private(folder: Path) -> Path:
    """Create `folder` and its missing parents so that only the user can enter them."""
    if not folder.parent.exists():
        make_private(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def project_root(start: Path, known: Path | None = None) -> Path:
    """The nearest folder upwards, short of home, that is `known` or marked as a project; else `start`."""
    start, home = start.resolve(), Path.home().resolve()
    for folder in (start, *start.parents):
        if home.is_relative_to(folder):
            break
        if folder == known or (folder / ".git").exists() or (folder / "pyproject.toml").exists():
            return folder
    return start


def _home(usual: Callable[[str], str]) -> Path:
    return Path(os.environ.get("CODEGEM_HOME") or usual("codegem")).expanduser().absolute()


def working_directory() -> Path:
    try:
        return Path.cwd().resolve()
    except FileNotFoundError:
        raise CodeGemError("The working directory has been deleted. Change to another with `cd`.") from None


def folders_between(root: Path, cwd: Path) -> list[Path]:
    return [root, *(folder for folder in cwd.parents if folder.is_relative_to(root)), cwd]


def write_state(path: Path, data: bytes) -> None:
    """Save one of CodeGem's own files, wholly or not at all."""
    with storing(path):
        make_private(path.parent)
        replace_file(path, data)


@contextmanager
def storing(path: Path) -> Iterator[None]:
    """Turn a failure of the data folder into a message that names the cure."""
    try:
        yield
    except OSError as error:
        raise CodeGemError(
            f"Cannot keep anything in {path.parent}: {error.strerror or error}. "
            "Make that folder writable and free some space, or set CODEGEM_HOME to another."
        ) from None
