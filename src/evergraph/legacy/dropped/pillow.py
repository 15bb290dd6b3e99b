"""Pillow as it was before 10."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image


def with_ordered_corners(draw: Any, xy: Any, *args: Any, **options: Any) -> Any:
    corners = np.sort(np.reshape(xy, (2, 2)), axis=0)
    return draw(corners.ravel().tolist(), *args, **options)


def reinterpreting_bytes(fromarray: Any, obj: Any, mode: str | None = None) -> Any:
    """A mode said how to read the array's bytes, whatever their type."""
    if mode is None or not isinstance(obj, np.ndarray):
        return fromarray(obj, mode)
    return Image.frombytes(mode, (obj.shape[1], obj.shape[0]), obj.tobytes())


def getsize_method(font: Any) -> Callable[..., tuple[int, int]]:
    measure = font.getbbox
    return lambda *args, **options: measure(*args, **options)[2:]


def textsize_method(draw: Any) -> Callable[..., tuple[int, int]]:
    measure = draw.textbbox
    return lambda text, font=None, **options: measure((0, 0), text, font, **options)[2:]
