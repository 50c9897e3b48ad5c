"""Matplotlib figures and Pillow images, as PNG."""

import io
from typing import Any

from codegem_jupyter.variables.kinds import is_a

MAX_PIXELS = 1600  # along the longer side


def picture_of(value: Any) -> Any:
    """The figure or image that `value` is, or draws on; otherwise None."""
    if is_a(value, "matplotlib.axes.Axes", "seaborn.axisgrid._BaseGrid"):
        return value.figure.figure  # the first may be a subfigure
    return value if is_a(value, "matplotlib.figure.Figure", "PIL.Image.Image") else None


def as_png(picture: Any) -> bytes:
    file = io.BytesIO()
    if is_a(picture, "PIL.Image.Image"):
        copy = picture.convert("RGBA")
        copy.thumbnail((MAX_PIXELS, MAX_PIXELS))
        copy.save(file, "png")
    else:
        dpi = min(picture.dpi, MAX_PIXELS / max(picture.get_size_inches()))
        picture.savefig(file, format="png", dpi=dpi, bbox_inches="tight")
    return file.getvalue()
