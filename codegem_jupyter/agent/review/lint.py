"""What is sure to be wrong with a turn's changes, as far as can be told without running anything."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from codegem_jupyter.agent.review.checks import Verdict
from codegem_jupyter.text import one_line
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.syntax import LARGEST_PARSED, defined_in, flaws

_SETTINGS = (".toml", ".yaml", ".yml", ".cfg", ".ini")


def lint(files: Sequence[str], context: TurnContext) -> Verdict | None:
    """`files` are the project's."""
    modules = [(path, before or "", after) for path, before, after in context.undo.texts(".py")]
    mask = context.secrets.mask
    new = []
    for path, before, after in modules:
        old = flaws(before)
        new += [f"{flaw}, in {path.name}" for flaw in flaws(after) if flaw not in old]
    if new:
        return Verdict("The new code", math.inf, mask("\n".join(new)))
    gone = {name for _, before, _ in modules for name in defined_in(before)}
    gone -= {name for _, _, after in modules for name in defined_in(after)}
    uses = [use for name in sorted(gone) for use in _uses(name, files, context)]
    return Verdict("The new code", len(uses), mask("\n".join(uses))) if uses else None


def _uses(name: str, files: Sequence[str], context: TurnContext) -> Iterator[str]:
    """The modules and notebooks that import a function, and the settings that have its name as a value."""
    in_module, in_settings = rf'^(?: *")?from .* import .*\b{name}\b.*', rf"^.*[=:] *['\"]?{name}['\"]?$"
    for file in (file for file in files if file.endswith((".py", ".ipynb", *_SETTINGS))):
        with suppress(OSError):
            if context.may_read(path := context.resolve(file)) and path.stat().st_size < LARGEST_PARSED:
                pattern = in_settings if file.endswith(_SETTINGS) else in_module
                if found := re.search(pattern, path.read_text("utf-8", "replace"), re.MULTILINE):
                    yield f"{name} is gone, but {file} still has: {one_line(found[0], 120)}"
