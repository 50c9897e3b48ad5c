"""Images for a model. A broken one must not enter the conversation: every later request would fail."""

import base64
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from codegem_jupyter.errors import ToolError
from codegem_jupyter.files import MB, read_existing
from codegem_jupyter.messages import Image, JSONObject

LARGEST_IMAGE = 7 * MB
LARGEST_PLOT = MB  # nobody asked for it by name
SUFFIXES = {".png", ".jpg", ".jpeg", ".webp"}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_image(path: Path) -> Image:
    """The image in a file, whose content and not its name decides the type."""
    if image := embedded_image(read_existing(path, LARGEST_IMAGE)):
        return image
    raise ToolError(f"{path} is not a whole PNG, JPEG or WebP image. Save it again in one of those formats.")


def embedded_image(data: bytes, largest: int = LARGEST_IMAGE) -> Image | None:
    for media_type, is_whole in (("image/png", _is_png), ("image/jpeg", _is_jpeg), ("image/webp", _is_webp)):
        if len(data) <= largest and is_whole(data):
            return Image(media_type, base64.b64encode(data).decode())
    return None


def has_plot(output: JSONObject) -> bool:
    return isinstance(data := output.get("data"), dict) and ("image/png" in data or "image/jpeg" in data)


def plots_in(outputs: Iterable[JSONObject]) -> Iterator[Image]:
    """The images among a cell's outputs."""
    for bundle in (output["data"] for output in outputs if has_plot(output)):
        with suppress(TypeError, ValueError):
            data = base64.b64decode("".join(bundle.get("image/png") or bundle.get("image/jpeg") or ""))
            if image := embedded_image(data, LARGEST_PLOT):
                yield image


def _is_png(data: bytes) -> bool:
    if not data.startswith(b"\x89PNG\r\n\x1a\n\0\0\0\x0dIHDR"):
        return False
    position, has_pixels = 8, False
    while position < len(data):
        end = position + 8 + int.from_bytes(data[position : position + 4])
        chunk = data[position + 4 : end]
        if zlib.crc32(chunk).to_bytes(4) != data[end : end + 4]:
            return False
        if chunk == b"IEND":
            return has_pixels
        position, has_pixels = end + 4, has_pixels or chunk.startswith(b"IDAT")
    return False


def _is_jpeg(data: bytes) -> bool:
    if not data.startswith(b"\xff\xd8"):
        return False
    position = 2
    while data[position : position + 1] == b"\xff":
        if data[position + 1 : position + 2] == b"\xda":  # the pixels, which run up to the end marker
            return data.find(b"\xff\xd9", position) > 0
        position += 2 + int.from_bytes(data[position + 2 : position + 4])
    return False


def _is_webp(data: bytes) -> bool:
    is_complete = 20 < int.from_bytes(data[4:8], "little") + 8 <= len(data)
    return data.startswith(b"RIFF") and data[8:15] == b"WEBPVP8" and is_complete
