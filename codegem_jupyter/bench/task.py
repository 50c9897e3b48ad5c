"""A task, read whole from its folder. Nothing that a run does to the disk can then change its tests."""

import hashlib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from codegem_jupyter.errors import CodeGemError, refuse_newer, unknown

VERSION = 2
PACKAGED = Path(__file__).with_name("packaged")
MANIFEST, KERNEL, SOLUTION = "task.toml", "kernel.py", "solution.json"
MOST_FILES, MOST_MEGABYTES = 5_000, 100

_KEYS = ("version", "prompts", "reset_between_prompts", "answers")
_SUBCLASS = re.compile(rb"\bclass \w+\(")
_LEFT_OUT = {".git", ".venv", ".ipynb_checkpoints", "__pycache__"}


class File(NamedTuple):
    data: bytes
    is_executable: bool


@dataclass(frozen=True)
class Task:
    name: str
    prompts: tuple[str, ...]
    reset_between_prompts: bool
    files: Mapping[str, File]  # by their path in the task's folder
    is_packaged: bool
    answers: tuple[str, ...] = ()  # what the last answer must hold

    @property
    def project(self) -> dict[str, File]:
        """What the model is given."""
        return self._under("project")

    @property
    def tests(self) -> dict[str, File]:
        """What the `tests` folder holds when a run is judged."""
        return self._under("project/tests") | self._under("hidden")

    @property
    def test_modules(self) -> list[str]:
        return [
            f"tests.{name.removesuffix('.py').replace('/', '.')}" for name in self.tests if _is_test(name)
        ]

    @property
    def needs_pytest(self) -> bool:
        return any(_is_test(name) and not _SUBCLASS.search(file.data) for name, file in self.tests.items())

    @property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, file in self.files.items():
            digest.update(os.fsencode(name) + hashlib.sha256(file.data).digest())
        return digest.hexdigest()

    def _under(self, folder: str) -> dict[str, File]:
        start = f"{folder}/"
        return {name.removeprefix(start): file for name, file in self.files.items() if name.startswith(start)}


def packaged_names() -> list[str]:
    return [folder.name for folder in _task_folders(PACKAGED)]


def find_tasks(wanted: str) -> list[Task]:
    """A packaged task by its name, or else the task in a folder, or else those in its subfolders."""
    if wanted in packaged_names():
        return [load_task(PACKAGED / wanted)]
    folder = Path(wanted).expanduser().resolve()
    if not folder.is_dir():
        raise CodeGemError(f"{unknown('task', wanted, packaged_names())} Or name a folder of your own.")
    if not (folders := [folder] if (folder / MANIFEST).is_file() else _task_folders(folder)):
        raise CodeGemError(f"Neither {folder} nor a folder in it has a {MANIFEST}. Each task needs one.")
    return [load_task(each) for each in folders]


def load_task(folder: Path) -> Task:
    try:
        manifest = _checked(tomllib.loads((folder / MANIFEST).read_text("utf-8-sig")))
        reset = manifest.get("reset_between_prompts", False)
        prompts, answers = tuple(manifest["prompts"]), tuple(manifest.get("answers", ()))
        task = Task(folder.name, prompts, reset, _read_files(folder), folder.parent == PACKAGED, answers)
        _check_tests(task)
    except (OSError, ValueError, CodeGemError) as error:
        cause = f"Save {MANIFEST} as TOML in UTF-8: {error}." if isinstance(error, ValueError) else error
        raise CodeGemError(f"Cannot use the task in {folder}. {cause}") from None
    return task


def write_files(files: Mapping[str, File], folder: Path) -> Path:
    folder.mkdir(parents=True)
    for name, file in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.data)
        path.chmod(0o755 if file.is_executable else 0o644)
    return folder


def _task_folders(parent: Path) -> list[Path]:
    return sorted(path.parent for path in parent.glob(f"*/{MANIFEST}") if path.parent.name not in _LEFT_OUT)


def _checked(manifest: dict[str, Any]) -> dict[str, Any]:
    version, prompts = manifest.get("version"), manifest.get("prompts")
    refuse_newer("It", version if isinstance(version, int) else 0, VERSION)
    if strange := [key for key in manifest if key not in _KEYS]:
        raise CodeGemError(unknown("key", strange[0], _KEYS))
    if version not in range(1, VERSION + 1):
        raise CodeGemError(f"Begin its {MANIFEST} with: version = {VERSION}")
    if not _are_texts(prompts):
        raise CodeGemError('Give it a list of texts, as in: prompts = ["Fix the failing test."]')
    if not isinstance(manifest.get("reset_between_prompts", False), bool):
        raise CodeGemError("reset_between_prompts takes true or false.")
    if "answers" in manifest and not _are_texts(manifest["answers"]):
        raise CodeGemError('answers takes a list of texts, as in: answers = ["34.60", "Oslo"]')
    return manifest


def _are_texts(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(it, str) and it.strip() for it in value)


def _is_test(name: str) -> bool:
    return PurePosixPath(name).match("test*.py")


def _check_tests(task: Task) -> None:
    if not task.test_modules and not task.answers:
        raise CodeGemError(
            "It has no reference tests. Put a test_*.py in project/tests/ or hidden/, or give it answers."
        )
    if task.needs_pytest and not find_spec("pytest"):
        raise CodeGemError("Its tests need pytest. Install it with: pip install pytest")


def _read_files(folder: Path) -> dict[str, File]:
    files: dict[str, File] = {}
    size = 0
    for path in _paths([folder / name for name in (MANIFEST, KERNEL, SOLUTION, "project", "hidden")]):
        status = path.stat()
        size += status.st_size
        if len(files) == MOST_FILES or size > MOST_MEGABYTES * 2**20:
            raise CodeGemError(f"A task may hold {MOST_FILES:,} files and {MOST_MEGABYTES} MB. Trim it.")
        files[path.relative_to(folder).as_posix()] = File(path.read_bytes(), bool(status.st_mode & 0o100))
    return files


def _paths(entries: list[Path]) -> Iterator[Path]:
    """The files among and below `entries`. Links are followed, so that a copy leads to nothing outside it."""
    for path in entries:
        if path.is_file():
            yield path
        elif path.is_dir() and path.name not in _LEFT_OUT:
            yield from _paths(sorted(path.iterdir()))
