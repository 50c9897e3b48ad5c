"""A cell's outputs as text for a model."""

import re
from collections.abc import Iterator

from codegem_jupyter.messages import JSONObject

# With Pygments 3, IPython spells some of a traceback's colours with a caret.
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\^\[\[[0-9;]+m")
_LIBRARY = re.compile(r"-packages|[/\\][lL]ib[/\\]|<frozen|\.pyx|\.pxi")
MOST_FRAMES = 5


def output_text(output: JSONObject, *, with_frames: bool = False) -> str:
    if "ename" in output:
        frames = list(_own_frames(output))[-MOST_FRAMES:] if with_frames else []
        return "\n".join([*frames, f"{output['ename']}: {output.get('evalue', '')}"])
    data = output["data"] if isinstance(output.get("data"), dict) else {}
    if image := next((media for media in data if media.startswith("image/")), None):
        return f"[{image}]"
    text = output.get("text") or data.get("text/plain") or [f"[{media}]" for media in data]
    return _TERMINAL_CODE.sub("", "".join(map(str, text)) if isinstance(text, list) else str(text))


def _own_frames(error: JSONObject) -> Iterator[str]:
    """IPython gives a text for each frame, with an arrow at its line. A library's frames say little."""
    for frame in error.get("traceback", ()):
        heading, _, lines = _TERMINAL_CODE.sub("", frame).partition("\n")
        if (line := re.search(r"^-*> *\d+ (.*)", lines, re.MULTILINE)) and not _LIBRARY.search(heading):
            yield f"{heading.strip()}: {line[1].strip()}"
