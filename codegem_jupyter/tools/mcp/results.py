"""An MCP result, as text and images for the model."""

import json
import re

from mcp import types

from codegem_jupyter.messages import Image
from codegem_jupyter.tools.base import Outcome

IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp")  # those that every provider with vision takes
MAX_IMAGES = 4
MAX_IMAGE_BYTES = 5_000_000


def outcome_of(result: types.CallToolResult) -> Outcome:
    lines: list[str] = []
    images: list[Image] = []
    for part in map(_part, result.content):
        if isinstance(part, str):
            lines.append(part)
        elif objection := _objection(part, len(images)):
            lines.append(f"[Left out {part.media_type} content: {objection}]")
        else:
            images.append(part)
            lines.append(f"[Image {len(images)}]")
    if result.structured_content is not None and not _is_repeated(result):
        lines.append(json.dumps(result.structured_content, ensure_ascii=False, separators=(",", ":")))
    return Outcome("\n".join(lines) or "(no output)", failed=result.is_error, images=tuple(images))


def _part(block: types.ContentBlock) -> str | Image:
    """Anything binary is taken for an image, until `_objection` has seen it."""
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}]({block.uri})"
    if not isinstance(block, types.EmbeddedResource):
        return Image(block.mime_type, block.data)
    if isinstance(block.resource, types.TextResourceContents):
        return f"{block.resource.uri}:\n{block.resource.text}"
    return Image(block.resource.mime_type or "binary", block.resource.blob)


def _objection(image: Image, shown: int) -> str:
    if image.media_type not in IMAGE_TYPES:
        return "only PNG, JPEG and WebP images can be shown"
    if len(image.data) * 3 // 4 > MAX_IMAGE_BYTES:
        return f"it is larger than {MAX_IMAGE_BYTES // 10**6} MB"
    if len(image.data) % 4 or not re.fullmatch(r"[A-Za-z0-9+/]+={0,2}", image.data):
        return "it is not base64"
    return f"a result may have {MAX_IMAGES} images" if shown >= MAX_IMAGES else ""


def _is_repeated(result: types.CallToolResult) -> bool:
    """Most servers send structured content again as text, but for some the text is only a summary."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    try:
        values = [json.loads(text) for text in texts]
    except (ValueError, RecursionError):
        values = texts
    # The SDKs wrap a value that is no object as {"result": value}, and send a list as one text an item.
    forms = [*values, *texts, values, texts] if texts else []
    return any(result.structured_content in (form, {"result": form}) for form in forms)
