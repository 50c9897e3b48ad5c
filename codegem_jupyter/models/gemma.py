"""What is particular to Gemma, whichever server runs it."""

import re

SAMPLING = {"temperature": 1.0, "top_p": 0.95, "top_k": 64}

_NAME = re.compile(r"gemma[-_ ]?(\d(?!\d|b\b))?", re.IGNORECASE)

# What follows the `<` of a token that structures the prompt, such as <|turn> and <tool_call|>.
_CONTROL = r'(?=\|(?:"\||\w+\|?)>|\w+\|>|(?:start|end)_of_(?:turn|image)>|[be]os>)'
_JOINER = "\N{WORD JOINER}"
_LIVE = re.compile(f"<{_CONTROL}")
_DEFUSED = re.compile(f"<{_JOINER}{_CONTROL}")


def generation(name: str) -> int:
    """4 for `gemma4:e2b` or `gemma-4-31b-it`, 1 for `gemma-7b`, 0 for any other model."""
    found = _NAME.search(name.rpartition("/")[2])
    return int(found[1] or 1) if found else 0


def defuse(text: str) -> str:
    """Split each control marker invisibly. Templates insert text raw, so a file could forge a turn."""
    return _LIVE.sub(f"<{_JOINER}", text)


def restore(text: str) -> str:
    """Undo `defuse` in what the model quotes back, so that its edits match the real bytes."""
    return _DEFUSED.sub("<", text)
