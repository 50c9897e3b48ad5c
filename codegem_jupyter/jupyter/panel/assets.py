"""The files in `view/` as the one module and the one style sheet that anywidget takes."""

import re
from pathlib import Path


def _joined(suffix: str, *names: str) -> str:
    view = Path(__file__).with_name("view")
    return "\n".join((view / f"{name}{suffix}").read_text("utf-8") for name in names)


# They import only each other, and once joined they share a scope.
SCRIPT = re.sub(
    r"(?m)^import .*\n",
    "",
    _joined(".js", "elements", "entry", "feed", "menu", "drafts", "composer", "panel"),
)
STYLE = _joined(".css", "panel", "feed", "menu", "composer")
