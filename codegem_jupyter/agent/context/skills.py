"""Agent Skills: instructions in `.agents/skills/NAME/SKILL.md`, which the model reads when it needs them."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from codegem_jupyter import files
from codegem_jupyter.errors import ToolError
from codegem_jupyter.text import one_line
from codegem_jupyter.workspace.context import SKILLS

MOST_SKILLS, LARGEST_SKILL = 50, 64 * 1024
_PARTS = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)


class Skill(NamedTuple):
    path: Path
    description: str
    body: str


def find_skills(root: Path) -> dict[str, Skill]:
    """The project's win over the home folder's. Of the front matter, only the description counts."""
    found = {}
    for base in (Path.home().resolve(), root):
        for path in sorted((base / SKILLS).glob("*/SKILL.md"))[:MOST_SKILLS]:
            # In a clone, a link could lead to any of the user's files.
            if re.fullmatch(r"[\w-]{1,64}", path.parent.name) and path.resolve().is_relative_to(base):
                with suppress(ToolError):
                    found[path.parent.name] = _read(path)
    return found


def invoked(prompt: str, root: Path) -> Skill | None:
    """The skill that a prompt such as `/review the last commit` begins with."""
    name = re.match(r"\s*/([\w-]+)(?!\S)", prompt)
    return find_skills(root).get(name[1]) if name else None


def listing(root: Path) -> str:
    lines = [f"- {name}: {skill.description} ({skill.path})" for name, skill in find_skills(root).items()]
    return "\n".join(["Skills. Where one fits the task, first `read` its file:", *lines]) if lines else ""


def _read(path: Path) -> Skill:
    import yaml

    text = files.printable(files.decode(files.read_existing(path, LARGEST_SKILL), path)).replace("\r\n", "\n")
    front, body = parts.groups() if (parts := _PARTS.match(text)) else ("", text)
    try:
        description = yaml.load(front, yaml.BaseLoader)["description"]
    except (yaml.YAMLError, LookupError, TypeError, RecursionError):  # an unquoted colon is a common slip
        description = "".join(re.findall(r"(?m)^description:(.*)", front))
    is_text = isinstance(description, str) and description.strip()
    return Skill(path, one_line(description if is_text else body, 300), body.strip())
