"""Where a sliding window stands on its input. Convolutions, pools and the compiler share this."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

from evergraph.base import errors


class Axis(NamedTuple):
    """One spatial axis: the input's size, the window, its padding and the output's size."""

    size: int
    window: int
    stride: int
    dilation: int
    before: int
    after: int
    output: int


def slide(
    size: int, window: int, stride: int, dilation: int, padding: str | tuple[int, int]
) -> Axis:
    """`padding` is "SAME", "VALID" or the amounts before and after."""
    if window < 1 or min(stride, dilation) < 1:
        raise ValueError(
            f"Window sizes, strides and dilations must be > 0, but got {window}, {stride} "
            f"and {dilation}"
        )
    extent = (window - 1) * dilation + 1
    if padding == "SAME":
        output = -(-size // stride)
        total = max((output - 1) * stride + extent - size, 0) if extent > 1 else 0
        return Axis(size, window, stride, dilation, total // 2, total - total // 2, output)
    before, after = (0, 0) if isinstance(padding, str) else padding
    padded = before + size + after
    if padded < extent:
        raise ValueError(f"Negative dimension size caused by subtracting {extent} from {padded}")
    return Axis(size, window, stride, dilation, before, after, (padded - extent) // stride + 1)


def channels_first(data_format: str | None) -> bool:
    return data_format is not None and data_format.startswith("NC")


def spatial(items: Sequence[Any], data_format: str) -> Sequence[Any]:
    """Of one item an axis, those of the spatial axes."""
    return items[2:] if channels_first(data_format) else items[1:-1]


def channels(items: Sequence[Any], data_format: str) -> Any:
    return items[1] if channels_first(data_format) else items[-1]


def arranged(batch: Any, inner: Sequence[Any], depth: Any, data_format: str | None) -> list[Any]:
    """One item an axis, in the format's order."""
    return [batch, depth, *inner] if channels_first(data_format) else [batch, *inner, depth]


def geometry(sizes: Sequence[Any], window: Sequence[Any], attrs: dict[str, Any]) -> list[Any]:
    """An Axis for each spatial axis of a convolution or pool, or None where a size is unknown.

    `sizes` is the input's whole shape, `window` is the spatial sizes of the filter or pool, and
    `attrs` are the op's attributes. Raises ValueError for a window that does not fit.
    """
    data_format, rank = attrs.get("data_format", "NHWC"), len(sizes)
    steps = []
    for name in ("strides", "dilations"):
        given = attrs.get(name) or attrs.get("rates") if name == "dilations" else attrs[name]
        given = [1] * rank if given is None else given
        if len(given) != rank:
            raise ValueError(
                f"The op requires the {name} attribute to contain {rank} values, "
                f"but got: {len(given)}"
            )
        steps.append(spatial(given, data_format))
    paddings: Sequence[Any] = [attrs["padding"]] * len(window)
    if attrs["padding"] == "EXPLICIT":
        paddings = spatial(_explicit_pairs(attrs["explicit_paddings"], rank), data_format)
    return [
        None if any(each is None for each in axis) else _cached_slide(*axis)
        for axis in zip(spatial(sizes, data_format), window, *steps, paddings, strict=True)
    ]


_cached_slide = functools.lru_cache(4096)(slide)


def _explicit_pairs(flat: Sequence[int], rank: int) -> list[tuple[int, int]]:
    if len(flat) != 2 * rank or min(flat) < 0:
        raise ValueError(
            f"explicit_paddings must contain {2 * rank} nonnegative values, but got: {flat}"
        )
    return list(zip(flat[::2], flat[1::2]))


def running_geometry(
    sizes: Sequence[int], window: Sequence[int], attrs: dict[str, Any]
) -> list[Axis]:
    """`geometry` for kernels, whose errors are OpErrors."""
    if len(sizes) != len(window) + 2:
        raise errors.InvalidArgumentError.of(
            f"input must be {len(window) + 2}-dimensional, but has shape {list(sizes)}"
        )
    try:
        return geometry(sizes, window, attrs)
    except ValueError as error:
        raise errors.InvalidArgumentError.of(
            f"{error}, for an input of shape {list(sizes)}"
        ) from None


def per_axis(value: Any, rank: int, data_format: str | None, name: str) -> list[Any]:
    """A stride or window for all `rank` + 2 axes, from a number, the spatial ones or all."""
    items = [1] if value is None else [value] if isinstance(value, numbers.Number) else list(value)
    if len(items) == rank + 2:
        return items
    if len(items) not in (1, rank):
        raise ValueError(f"{name} should be of length 1, {rank} or {rank + 2} but was {len(items)}")
    return arranged(1, items * (rank // len(items)), 1, data_format)
