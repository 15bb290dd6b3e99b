"""Grayscale dilation and erosion: a convolution with max for the sum, and + for the product."""

import itertools
from typing import Any

import torch

from evergraph import ops
from evergraph.base import errors
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    attr,
    convert_to_tensor,
    merge_sizes,
    name_scope,
)
from evergraph.ops.neural.convolution_ops import PADDING
from evergraph.ops.neural.geometry import geometry, running_geometry
from evergraph.ops.values import Value

__all__ = ["dilation2d", "erosion2d"]

_ATTRS: dict[str, Any] = {
    "T": attr.REAL,
    "strides": attr.INTS,
    "rates": attr.INTS,
    "padding": PADDING,
}
DILATION = OpDef("Dilation2D(input: T, filter: T) -> T", **_ATTRS)
_BY_INPUT, _BY_FILTER = (
    OpDef(f"Dilation2DBackprop{kind}(input: T, filter: T, out_backprop: T) -> T", **_ATTRS)
    for kind in ("Input", "Filter")
)
_BY_INPUT.shape(lambda x, w, grad: x.shape)
_BY_FILTER.shape(lambda x, w, grad: w.shape)


def dilation2d(
    input: Any, filter: Any = None, strides: Any = None, rates: Any = None, padding: Any = None,
    name: str | None = None, filters: Any = None, dilations: Any = None,
) -> Tensor:  # fmt: skip
    filter = renamed("filters", filters, "filter", filter)
    rates = renamed("dilations", dilations, "rates", rates)
    return DILATION(input, filter, strides=strides, rates=rates, padding=padding, name=name)


def erosion2d(
    value: Any, kernel: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    with name_scope(name, "erosion2d", [value, kernel]) as scope:
        x = convert_to_tensor(value)
        flipped = ops.reverse(convert_to_tensor(kernel, x.dtype), [0, 1])
        return ops.negative(dilation2d(-x, flipped, strides, rates, padding), name=scope)


@DILATION.shape
def _(x: Tensor, w: Tensor, *, op: Operation) -> Any:
    sizes, (*window, depth) = x.shape.with_rank(4).as_list(), w.shape.with_rank(3).as_list()
    inner = [axis and axis.output for axis in geometry(sizes, window, op.attrs)]
    return [sizes[0], *inner, merge_sizes(sizes[3], depth)]


def _winners(x: Value, w: Value, op: Operation) -> tuple[Value, Value, Value]:
    """The maxima, and for each its flat place in the input and in the filter."""
    if w.ndim != 3 or w.shape[2:] != x.shape[3:]:
        raise errors.InvalidArgumentError.of(
            f"input and filter must have the same depth: {list(x.shape)} vs {list(w.shape)}"
        )
    axes = running_geometry(x.shape, w.shape[:2], op.attrs)
    pads = [0, 0, axes[1].before, axes[1].after, axes[0].before, axes[0].after]
    places = torch.arange(x.numel(), device=x.device).reshape(x.shape)
    places = torch.constant_pad_nd(places, pads, -1)
    taps = torch.arange(w.numel(), device=x.device).reshape(w.shape)
    lowest = (torch.finfo if x.is_floating_point() else torch.iinfo)(x.dtype).min
    shape = (len(x), axes[0].output, axes[1].output, x.shape[3])
    best = [x.new_full(shape, lowest), places.new_zeros(shape), places.new_zeros(shape)]
    for tap in itertools.product(*map(range, w.shape[:2])):
        rows, columns = (slice(n * a.dilation, None, a.stride) for n, a in zip(tap, axes))
        seen = places[:, rows, columns][:, : shape[1], : shape[2]]
        sums = x.take(seen) + w[tap]
        wins = (seen >= 0) & (sums > best[0])
        best = [torch.where(wins, new, old) for new, old in zip((sums, seen, taps[tap]), best)]
    return best[0], best[1], best[2]


@DILATION.kernel
def _(x: Value, w: Value, *, op: Operation) -> Value:
    if not x.is_floating_point() or w.ndim != 3 or w.shape[2:] != x.shape[3:]:
        return _winners(x, w, op)[0]
    down, across = running_geometry(x.shape, w.shape[:2], op.attrs)
    pads = [0, 0, across.before, across.after, down.before, down.after]
    padded = torch.constant_pad_nd(x, pads, -torch.inf)
    best = x.new_full((len(x), down.output, across.output, x.shape[3]), torch.finfo(x.dtype).min)
    for i, j in itertools.product(*map(range, w.shape[:2])):
        seen = padded[:, i * down.dilation :: down.stride, j * across.dilation :: across.stride]
        sums = seen[:, : down.output, : across.output] + w[i, j]
        best = torch.where(sums > best, sums, best)
    return best


_BY_INPUT.kernel(lambda x, w, g, *, op: x.new_zeros(x.shape).put_(_winners(x, w, op)[1], g, True))
_BY_FILTER.kernel(lambda x, w, g, *, op: w.new_zeros(w.shape).put_(_winners(x, w, op)[2], g, True))


@DILATION.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    attrs = {name: op.attrs[name] for name in _ATTRS}
    return [each(*op.inputs, grad, **attrs) for each in (_BY_INPUT, _BY_FILTER)]
