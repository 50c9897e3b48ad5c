"""The conversations of one project, by name."""

import re
import time
import uuid
from pathlib import Path

from codegem_jupyter.errors import CodeGemError, unknown
from codegem_jupyter.folders import state_folder

LONGEST_NAME = 150  # bytes, leaving room in a file name for a fork's suffix


def path_of(root: Path, name: str) -> Path:
    if not re.fullmatch(r"\w[\w .@+-]*", name) or len(name.encode()) > LONGEST_NAME:
        raise CodeGemError(
            f"{name!r} cannot name a conversation. Use up to {LONGEST_NAME} letters, digits, '-' and '_'."
        )
    return _folder(root) / f"{name}.jsonl"


def names(root: Path) -> list[str]:
    """Most recently used first."""
    return [path.stem for path in sorted(_folder(root).glob("*.jsonl"), key=lambda p: -p.stat().st_mtime_ns)]


def existing(root: Path, name: str) -> str:
    if not path_of(root, name).exists():
        raise CodeGemError(unknown("conversation", name, names(root)))
    return name


def new_name(stem: str = "") -> str:
    return "-".join(filter(None, [slug(stem), time.strftime("%Y%m%d-%H%M"), uuid.uuid4().hex[:4]]))


def stem_of(name: str) -> str:
    """What `new_name` was given; empty for a name that the user chose."""
    found = re.match(r"(.+)-\d{8}-\d{4}-\w{4}", name)
    return found[1] if found else ""


def slug(text: str) -> str:
    """The end of `text`, in a form that can be part of a name."""
    return re.sub(r"\W+", "-", text.encode(errors="ignore")[-40:].decode(errors="ignore")).strip("-")


def _folder(root: Path) -> Path:
    return state_folder(root) / "sessions"
