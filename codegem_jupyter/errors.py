"""The errors that CodeGem raises. Each message names the cause and the cure."""

from collections.abc import Iterable


class CodeGemError(Exception):
    """A failure that the user can act on; shown without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of the traceback."""
        return [f"\x1b[31mCodeGem:\x1b[0m {self}"]


class ModelError(CodeGemError):
    """The model could not be reached, or gave no usable reply."""


class ContextOverflowError(ModelError):
    """The request does not fit the model's window. A shorter one may succeed."""


class ToolError(CodeGemError):
    """A tool could not do what was asked. The model reads the message, and the turn goes on."""


def unknown(kind: str, name: object, choices: Iterable[object]) -> str:
    """Say that `name` is no valid `kind`, and which one was probably meant."""
    import difflib

    valid = [str(choice) for choice in choices]
    if not valid:
        return f"Unknown {kind} {name!r}: there are none."
    nearest = difflib.get_close_matches(str(name), valid, n=1, cutoff=0)[0]
    listing = f" Choose from: {', '.join(valid)}." if 1 < len(valid) <= 8 else ""
    return f"Unknown {kind} {name!r}. Did you mean {nearest!r}?{listing}"


def missing_extra(feature: str, extra: str) -> CodeGemError:
    """The error for a feature whose optional dependencies are not installed."""
    return CodeGemError(
        f'{feature} needs the `{extra}` extra. Install it with: pip install "codegem-jupyter[{extra}]"'
    )


def refuse_newer(what: object, version: int, known: int) -> None:
    """Every stored format has a version, and one that this release does not know is left untouched."""
    if version > known:
        raise CodeGemError(f"{what} has version {version}. Upgrade codegem-jupyter to use it.")
