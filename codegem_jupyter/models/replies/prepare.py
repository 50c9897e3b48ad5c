"""Fitting a conversation to what one model can take, before any protocol encodes it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from codegem_jupyter.messages import Image, Message, Reply, ToolCall, ToolResult, UserMessage
from codegem_jupyter.models import gemma
from codegem_jupyter.models.replies import code_tools, json_tools
from codegem_jupyter.settings import ToolMode

NO_VISION = "[An image is left out here, since this model cannot see it.]"


@dataclass(frozen=True)
class Fit:
    vision: bool
    tool_mode: ToolMode
    narration: bool  # whether text may accompany calls
    refused_images: frozenset[Image]


def prepare(messages: Sequence[Message], fit: Fit) -> Iterator[Message]:
    fitted: Iterator[Message] = (_fitted(message, fit) for message in messages)
    if fit.tool_mode != "native":
        fitted = map(json_tools.as_plain if fit.tool_mode == "json" else code_tools.as_plain, fitted)
    # Strict templates want roles to alternate, which an interrupted turn breaks.
    for kind, group in groupby(fitted, type):
        run = list(group)
        text = "\n\n".join(message.text for message in run) if len(run) > 1 else ""
        if text and kind is UserMessage:
            images = (
                image for message in run if isinstance(message, UserMessage) for image in message.images
            )
            yield UserMessage(text, images=tuple(images))
        elif text and fit.tool_mode != "native":
            yield Reply(text)
        else:
            yield from run


def _fitted(message: Message, fit: Fit) -> Message:
    if isinstance(message, Reply):
        calls = tuple(map_strings(call, gemma.defuse) for call in message.calls)
        text = gemma.defuse(message.text) if fit.narration or not calls else ""
        return replace(message, calls=calls, text=text, written=gemma.defuse(message.written))
    images = tuple(image for image in message.images if fit.vision and image not in fit.refused_images)
    text = gemma.defuse(message.text) + (f"\n{NO_VISION}" if images != message.images else "")
    if isinstance(message, ToolResult):
        return replace(message, text=text or "(no output)", images=images)
    return UserMessage(text, images=images)


def map_strings(call: ToolCall, change: Callable[[str], str]) -> ToolCall:
    arguments = {name: change(it) if isinstance(it, str) else it for name, it in call.arguments.items()}
    return replace(call, arguments=arguments)
