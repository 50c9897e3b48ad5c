"""What the user attaches to a prompt: `@name` for a variable or a file, and images."""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from codegem_jupyter.agent.context.handover import fenced
from codegem_jupyter.errors import CodeGemError
from codegem_jupyter.messages import Image
from codegem_jupyter.processes.threads import in_thread
from codegem_jupyter.text import clipped
from codegem_jupyter.tools.base import Outcome
from codegem_jupyter.tools.read import Read
from codegem_jupyter.variables import describe, sample
from codegem_jupyter.variables.figures import as_png, picture_of
from codegem_jupyter.variables.kinds import is_a
from codegem_jupyter.variables.profiles import profile
from codegem_jupyter.variables.tables import is_table
from codegem_jupyter.workspace.context import TurnContext
from codegem_jupyter.workspace.images import embedded_image, is_image

ImageSource = str | os.PathLike[str] | Image
MOST_ATTACHMENTS = 20
LONGEST_PROFILE = 900
LONGEST_NAME = 255
# Chinese, Japanese, Korean and Thai put no space between a name and the next word.
_UNSPACED = r"[\u0e00-\u0e7f\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af\uff66-\uff9f\U00020000-\U0003ffff]"
_MENTION = re.compile(rf'(?:(?<![\w@])|(?<={_UNSPACED}))@(?:"([^"\n]+)"|([\w./~+-]+))')
_POSSIBLE_END = re.compile(rf"(?<=.)(?={_UNSPACED})|(?<={_UNSPACED})")


@dataclass
class Attachments:
    texts: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)  # `@words` that stayed text
    plain: str = ""  # the prompt without the `@` signs, which a small model takes for Python
    has_data: bool = False
    needs_vision: bool = False  # an image was attached as such; a figure also has its text


async def gather(prompt: str, images: Sequence[ImageSource], context: TurnContext) -> Attachments:
    variables = context.variables
    attached = Attachments()
    _learn_secrets(context)
    words = {found[0]: _word(found, variables, context.cwd) for found in _MENTION.finditer(prompt)}
    mentions = dict.fromkeys(words.values())
    paths = [word for word in mentions if word not in variables and _is_file(context.cwd, word)]
    names = dict.fromkeys(word.partition(".")[0] for word in mentions if word not in paths)  # @df.price
    known = [name for name in names if name in variables]
    attached.unknown = [
        word for word in mentions if word not in paths and word.partition(".")[0] not in variables
    ]
    if (count := len(paths) + len(known) + len(images)) > MOST_ATTACHMENTS:
        raise CodeGemError(f"The prompt has {count} attachments. Use at most {MOST_ATTACHMENTS}.")
    limit = min(context.output_limit, 2 * context.output_limit // max(count, 1))

    attached.plain = _MENTION.sub(lambda found: found[0][words[found[0]] not in attached.unknown :], prompt)
    for name in known:
        await _add_variable(name, variables[name], limit, context, attached)
    for path in paths:
        outcome = await _read(path, context, attached)
        if len(outcome.text) > limit:
            context.reads.clear()  # cut short, so not seen in full
        attached.texts.append(fenced(path, clipped(context.secrets.mask(outcome.text), limit)))
    for image in images:
        if isinstance(image, Image):
            attached.images.append(image)
            attached.needs_vision = True
        elif not (await _read(os.fspath(image), context, attached)).images:
            raise CodeGemError(f"{image} is not an image. Attach a PNG, JPEG, GIF or WebP file.")
    return attached


def _is_file(cwd: Path, word: str) -> bool:
    return os.path.isfile(cwd / os.path.expanduser(word))  # noqa: PTH111, PTH113 (these never raise)


def _word(mention: re.Match[str], variables: Mapping[str, object], cwd: Path) -> str:
    """The name that is meant: where no space ends it, the longest that a variable or a file has."""
    if mention[1]:
        return mention[1]
    whole = mention[2].rstrip(".")
    starts = [whole[: end.start()].rstrip(".") for end in _POSSIBLE_END.finditer(whole[:LONGEST_NAME])]
    known = (word for word in (whole, *reversed(starts)) if word in variables or _is_file(cwd, word))
    return next(known, starts[0] if starts and starts[0].isascii() else whole)


def _learn_secrets(context: TurnContext) -> None:
    """Before any value is shown, here or by a tool: `api_key` is a secret by its name, which `@` drops."""
    if context.namespace:
        context.secrets.learn_text("\n".join(context.namespace.recent_cells()))
        context.secrets.learn_variables(context.variables)


async def _add_variable(
    name: str, value: object, limit: int, context: TurnContext, attached: Attachments
) -> None:
    if context.settings.share_values:
        limit = min(limit, LONGEST_PROFILE) if is_table(value) else limit
        text = await context.inspect(lambda _: sample(value, limit, context.secrets.mask, attached.plain))
        attached.images += await in_thread(lambda _: _pictures(value))
    else:
        text = f"{describe(value)} (the user does not share values)"
    attached.texts.append(f"{name}: {text}")
    attached.variables.append(name)
    attached.has_data |= is_table(value) or is_a(value, "numpy.ndarray", "builtins.list")


def _pictures(value: object) -> list[Image]:
    with suppress(Exception):  # a figure that cannot be drawn may be just what the prompt is about
        if (picture := picture_of(value)) is not None and (image := embedded_image(as_png(picture))):
            return [image]
    return []


async def add_unmarked_table(name: str, table: object, context: TurnContext, attached: Attachments) -> None:
    """Only `@` sends values."""
    mask = context.secrets.mask
    text = await asyncio.to_thread(profile, table, attached.plain, LONGEST_PROFILE, mask, values=False)
    attached.texts.append(f"{name}: {text}")
    attached.variables.append(name)


async def _read(path: str, context: TurnContext, attached: Attachments) -> Outcome:
    """The user named the file, so it needs no approval."""
    outcome = await Read(context).run(path=path)
    attached.files += outcome.files
    attached.images += outcome.images
    attached.needs_vision |= is_image(Path(path))
    return outcome
