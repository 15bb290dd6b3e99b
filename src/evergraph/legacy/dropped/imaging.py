"""imageio, scikit-image and OpenCV as they were. `calls.py` says which function each adapts."""

import importlib
import numbers
from typing import Any

import numpy as np


def _as_pixels(image: Any) -> np.ndarray:
    """Floats within 0..1 were scaled to bytes, and any other range was stretched over them."""
    image = np.asarray(image)
    if image.ndim == 3 and image.shape[2] == 1:
        image = image[..., 0]
    if image.dtype == np.uint8 or (image.dtype == np.uint16 and image.ndim == 2):
        return image
    low, high = float(image.min()), float(image.max())
    if image.dtype.kind in "fb" and low >= 0 and high <= 1:
        low, high = 0, 1
    elif low == high:
        return image.astype(np.uint8)
    return ((image.astype(float) - low) / (high - low) * 255 + 0.499999999).astype(np.uint8)


def _holds_any_type(target: Any, options: dict[str, Any]) -> bool:
    kind = str(options.get("format") or target).lower()
    return kind.endswith(("tif", "tiff", "exr", "hdr", "pfm", "npz"))


def write_any_type(write: Any, *args: Any, **options: Any) -> Any:
    if len(args) > 1 and not _holds_any_type(args[0], options):
        args = (args[0], _as_pixels(args[1]), *args[2:])
    return write(*args, **options)


def write_frames(write: Any, uri: Any, ims: Any, *args: Any, **options: Any) -> Any:
    if str(uri).lower().endswith(".gif"):
        # A frame's duration was in seconds, and is now in milliseconds; GIFs cannot go below ten.
        seconds = 1 / options.pop("fps") if "fps" in options else options.get("duration", 0.1)
        if np.max(seconds) < 10:
            options["duration"] = (np.asarray(seconds) * 1000).tolist()
        options.setdefault("loop", 0)
    frames = ims if _holds_any_type(uri, options) else [_as_pixels(each) for each in ims]
    return write(uri, frames, *args, **options)


def read_as_grey(read: Any, *args: Any, **options: Any) -> Any:
    if options.pop("as_gray", False) | options.pop("flatten", False):
        options = {key: value for key, value in options.items() if key != "pilmode"} | {"mode": "F"}
    return read(*args, **options)


def from_any_channels(convert: Any, rgb: Any, **options: Any) -> Any:
    """A grey image was passed through, and alpha was left out."""
    rgb = np.asarray(rgb)
    return rgb if rgb.ndim == 2 else convert(rgb if options else rgb[..., :3], **options)


def with_channel_axis(function: Any, *args: Any, **options: Any) -> Any:
    if "multichannel" in options:
        options["channel_axis"] = -1 if options.pop("multichannel") else None
    return function(*args, **options)


def _metric(name: str) -> Any:
    return getattr(importlib.import_module("skimage.metrics"), name)


def compare_psnr(im_true: Any, im_test: Any, data_range: Any = None) -> Any:
    return _metric("peak_signal_noise_ratio")(im_true, im_test, data_range=data_range)


def compare_ssim(
    X: Any, Y: Any, win_size: Any = None, gradient: bool = False, data_range: Any = None,
    multichannel: bool = False, **options: Any,
) -> Any:  # fmt: skip
    if data_range is None and X.dtype.kind == "f":
        data_range = 2  # Floats were taken to span -1..1.
    options |= {"win_size": win_size, "gradient": gradient, "data_range": data_range}
    compare = _metric("structural_similarity")
    return with_channel_axis(compare, X, Y, multichannel=multichannel, **options)


def circle(r: Any, c: Any, radius: Any, shape: Any = None) -> Any:
    return importlib.import_module("skimage.draw").disk((r, c), radius, shape=shape)


def _plain(value: Any) -> Any:
    """A point or a colour, with NumPy's scalars made Python's and cut to whole numbers."""
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = tuple(value)
    if isinstance(value, tuple | list) and all(isinstance(e, numbers.Real) for e in value):
        return tuple(int(each) for each in value)
    return int(value) if isinstance(value, np.floating | np.integer) else value


def with_whole_pixels(draw: Any, *args: Any, **options: Any) -> Any:
    try:
        return draw(*args, **options)
    except importlib.import_module("cv2").error:
        pass
    return draw(*map(_plain, args), **{name: _plain(value) for name, value in options.items()})


def with_float_centre(function: Any, center: Any, *args: Any, **options: Any) -> Any:
    return function(tuple(map(float, center)), *args, **options)
