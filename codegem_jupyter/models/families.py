"""What is known of each family of models, whichever server runs it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from codegem_jupyter.models import gemma
from codegem_jupyter.settings import ToolMode


@dataclass(frozen=True)
class Family:
    pattern: str  # of a model's name or architecture
    tool_mode: ToolMode = "native"  # where the server has native calls; else it is always `code`
    sampling: Mapping[str, float] = field(default_factory=dict)  # the publisher's
    small: bool = False


# The first row that fits counts. docs/scores.md has the measurements behind `code`.
FAMILIES = (
    Family(r"smollm-?3", "code", {"temperature": 0.6, "top_p": 0.95}, small=True),
    Family(r"gemma.*\be[24]b", sampling=gemma.SAMPLING, small=True),
    Family(r"gemma", sampling=gemma.SAMPLING),
    Family(r""),
)


def family_of(*names: str) -> Family:
    spelled = " ".join(name.rpartition("/")[2] for name in names)
    return next(family for family in FAMILIES if re.search(family.pattern, spelled, re.IGNORECASE))
