"""What a confined command may reach, and what both back ends share."""

import os
import shutil
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from codegem_jupyter.folders import data_folder, make_private

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys", "/nix/store")
GPUS = ("nvidia*", "dri", "kfd", "dxg", "accel*")
ABANDONED_SECONDS = 7 * 86_400


@dataclass(frozen=True)
class Policy:
    root: Path
    granted: tuple[Path, ...] = ()  # further folders to read
    hidden: tuple[Path, ...] = ()  # out of reach, wherever they are
    sealed: tuple[Path, ...] = ()  # in the project, and read-only


class Sandbox(ABC):
    """For one command. The project itself never changes: what it writes there collects in `changes`."""

    name: str
    limits = ""  # beyond those of every sandbox, for the model
    ends_all_it_started = False

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.scratch = _new_scratch(policy.root)
        self.temp, self.changes = make_private(self.scratch / "tmp"), make_private(self.scratch / "changes")
        # Or matplotlib would list the system's fonts anew in every call.
        for fonts in Path(os.environ.get("MPLCONFIGDIR") or _user_cache() / "matplotlib").glob("fontlist*"):
            shutil.copy(fonts, make_private(self.temp / ".matplotlib"))

    @abstractmethod
    def wrap(self, argv: Sequence[str], cwd: Path) -> list[str]:
        """The command line that runs `argv` confined."""

    @property
    def environment(self) -> Mapping[str, str]:
        """The home folder is out of reach, so programs keep their own files in the temporary one."""
        homes = ("XDG_CACHE_HOME", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR")
        own = {name: f"{self.temp}/.{name.lower()}" for name in homes}
        own |= {"TMPDIR": str(self.temp), "MPLCONFIGDIR": f"{self.temp}/.matplotlib"}
        return own | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_OPTIONAL_LOCKS": "0", "UV_NO_SYNC": "1"}

    def shows(self, path: Path) -> bool:
        """Whether the command can read the resolved `path`."""
        seen = (
            self.policy.root,
            *self.policy.granted,
            *programs(self.policy.root),
            Path("/dev"),
            Path("/proc"),
        )
        return any(map(path.is_relative_to, seen)) and not any(map(path.is_relative_to, self.policy.hidden))

    def close(self) -> None:
        remove_tree(self.scratch)


def programs(root: Path) -> list[Path]:
    """The system's folders and the kernel's environment, each as it is spelled and as it resolves."""
    editable = [vars(module) for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
    interpreter = Path(getattr(sys, "_base_executable", sys.executable))
    names: list[str | Path] = [
        *SYSTEM,
        sys.prefix,
        sys.base_prefix,
        interpreter.parents[1],
        Path(__file__).parents[2],
    ]
    names += [
        *sys.path,
        *os.get_exec_path(),
        *(it for each in editable for it in each.get("MAPPING", {}).values()),
    ]
    names += [Path.home() / ".local/share/jupyter/kernels"]
    found = (str(name) for name in names if os.path.isabs(name) and os.path.exists(name))  # noqa: PTH110, PTH117
    return list(_libraries(tuple(found), root, Path.home(), tempfile.gettempdir()))


@lru_cache(maxsize=8)
def _libraries(names: tuple[str, ...], root: Path, home: Path, temp: str) -> list[Path]:
    """A folder that holds the home folder or the project is somewhere that the user works, not a library."""
    broad = {home.resolve(), root, Path(temp), home.resolve() / ".local"}
    broad |= {parent for folder in broad for parent in folder.parents} - set(map(Path, SYSTEM))
    paths = (path for path in map(Path, names) if path.resolve() not in broad)
    return outermost(Path(os.path.normpath(it)) for path in paths for it in (path, path.resolve()))


def outermost(paths: Iterable[Path]) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(set(paths)):
        if not kept or not path.is_relative_to(kept[-1]):
            kept.append(path)
    return kept


def devices() -> list[Path]:
    return [device for pattern in GPUS for device in Path("/dev").glob(pattern)]


def remove_tree(folder: Path) -> None:
    """Also where a command, or the overlay itself, has taken the permissions away."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def _new_scratch(root: Path) -> Path:
    """Outside the project, which an overlay may not overlap. Short, since sockets are made in it."""
    candidates = (Path(tempfile.gettempdir()), Path("/var/tmp"), data_folder())
    parent = next((it for it in map(Path.resolve, candidates) if not it.is_relative_to(root)), candidates[0])
    _remove_abandoned(parent)
    return Path(tempfile.mkdtemp(prefix="codegem-call-", dir=parent))


@lru_cache(maxsize=8)
def _remove_abandoned(parent: Path) -> None:
    """Once, since that folder may hold thousands of other things."""
    for old in parent.glob("codegem-call-*"):
        with suppress(OSError):
            if time.time() - old.lstat().st_mtime > ABANDONED_SECONDS and not old.is_symlink():
                remove_tree(old)
