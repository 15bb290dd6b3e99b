"""Making a tensor larger: tile, broadcast and pad."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorShape,
    attr,
    convert_to_tensor,
    has_dtype,
    unknown_shape,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.arrays.common import INDEX32, any_width, bracketed, invalid
from evergraph.ops.static import static_ints, static_shape, static_value
from evergraph.ops.values import Value

__all__ = ["broadcast_to", "pad", "tile"]

TILE = OpDef(
    "Tile(input: T, #multiples: Tmultiples) -> T",
    traceable=True,
    moves_data=True,
    Tmultiples=INDEX32,
)


@overloadable
def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """The tensor repeated `multiples[i]` times along each axis `i`."""
    return TILE(input, multiples, name=name)


def tiled_sizes(sizes: Sequence[Any], counts: Sequence[Any]) -> list[Any]:
    if len(sizes) != len(counts):
        raise ValueError(
            f"Shape must be rank {len(counts)} but is rank {len(sizes)}: multiples needs one "
            "number for each axis"
        )
    if any(count is not None and count < 0 for count in counts):
        raise ValueError(f"Expected multiples >= 0, but got {bracketed(counts)}")
    return [
        0 if 0 in pair else None if None in pair else math.prod(pair) for pair in zip(sizes, counts)
    ]


@TILE.shape
def _(x: Tensor, multiples: Tensor) -> Any:
    multiples.shape.with_rank(1)
    counts = static_ints(multiples)
    if counts is None:
        return unknown_shape(x.shape.rank)
    return tiled_sizes(x.shape.as_list() if x.shape else [None] * len(counts), counts)


@TILE.kernel
def _(x: Value, counts: list[int]) -> Value:
    sizes = tiled_sizes(x.shape, counts)
    if all(1 in pair for pair in zip(x.shape, counts)):
        return x.expand(sizes)
    spread = x.reshape([n for size in x.shape for n in (1, size)])
    return spread.expand([n for pair in zip(counts, x.shape) for n in pair]).reshape(sizes)


@TILE.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    x, multiples = op.inputs
    sizes: Any = x.shape.sizes
    counts: Any = static_ints(multiples)
    if sizes is None or counts is None:
        pairs = ops.stack([multiples, ops.shape(x, out_type=multiples.dtype)], 1)
        copies = ops.reshape(grad, ops.reshape(pairs, [-1]))
        total = ops.reduce_sum(copies, ops.range(0, 2 * ops.rank(x), 2))
    elif all(1 in pair for pair in zip(sizes, counts)):
        axes = [axis for axis, count in enumerate(counts) if count != 1]
        total = ops.reduce_sum(grad, np.array(axes, np.int32), True)
    else:
        shape: Any = [n for pair in zip(counts, sizes) for n in pair]
        if None in shape:
            pairs = ops.stack([multiples, ops.shape(x, out_type=multiples.dtype)], 1)
            shape = ops.reshape(pairs, [-1])
        total = ops.reduce_sum(ops.reshape(grad, shape), list(range(0, 2 * len(sizes), 2)))
    total.set_shape(x.shape)
    return [total, None]


BROADCAST_TO = OpDef(
    "BroadcastTo(input: T, #shape: Tidx) -> T", traceable=True, moves_data=True, Tidx=INDEX32
)


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    return BROADCAST_TO(input, shape, name=name)


@BROADCAST_TO.shape
def _(x: Tensor, shape: Tensor) -> TensorShape:
    shape.shape.with_rank(1)
    wanted = static_shape(shape)
    if not wanted or not x.shape:
        return wanted
    sizes = [
        None if size == 1 else size for size in x.shape.with_rank_at_most(len(wanted)).as_list()
    ]
    return wanted.merge_with([None] * (len(wanted) - len(sizes)) + sizes)


@BROADCAST_TO.kernel
def _(x: Value, shape: list[int]) -> Value:
    fits = all(size in (1, wanted) for size, wanted in zip(x.shape[::-1], shape[::-1]))
    if not fits or x.ndim > len(shape) or any(size < 0 for size in shape):
        raise invalid(f"Incompatible shapes: {bracketed(x.shape)} vs. {bracketed(shape)}")
    return x.expand(shape)


BROADCAST_TO.gradient(lambda op, grad: [ops.unbroadcast(grad, op.inputs[0], op.outputs[0]), None])


_PADDINGS = "input: T, #paddings: Tpaddings"
_MODES = attr.one_of("REFLECT", "SYMMETRIC")
PAD = OpDef(f"Pad({_PADDINGS}) -> T", moves_data=True, Tpaddings=INDEX32)
PAD_V2 = OpDef(f"PadV2({_PADDINGS}, constant_values: T) -> T", moves_data=True, Tpaddings=INDEX32)
MIRROR_PAD = OpDef(f"MirrorPad({_PADDINGS}) -> T", moves_data=True, Tpaddings=INDEX32, mode=_MODES)
MIRROR_PAD_GRAD = OpDef(f"MirrorPadGrad({_PADDINGS}) -> T", Tpaddings=INDEX32, mode=_MODES)


def pad(
    tensor: Any,
    paddings: Any,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: Any = 0,
) -> Tensor:
    """The tensor with `paddings[i] = [before, after]` elements added along each axis `i`."""
    mode = mode.upper()
    if mode in ("REFLECT", "SYMMETRIC"):
        return MIRROR_PAD(tensor, paddings, mode=mode, name=name)
    if mode != "CONSTANT":
        raise ValueError(f"Unknown padding mode: {mode}. Use CONSTANT, REFLECT or SYMMETRIC.")
    if not has_dtype(constant_values) and np.ndim(constant_values) == 0 and constant_values == 0:
        return PAD(tensor, paddings, name=name)
    return PAD_V2(tensor, paddings, constant_values, name=name)


def static_pairs(paddings: Tensor) -> list[Any] | None:
    """The (before, after) of each axis, with None for an amount that is unknown."""
    count = paddings.shape.merge_with([None, 2])[0].value
    if (value := static_value(paddings)) is not None:
        return value.tolist()
    if paddings.op.type == "Pack" and paddings.op.attrs["axis"] == 0:
        return [static_ints(row) or [None, None] for row in paddings.op.inputs]
    return None if count is None else [[None, None]] * count


def padded_sizes(sizes: Sequence[Any], pairs: Sequence[Any], sign: int = 1) -> list[Any]:
    if len(sizes) != len(pairs):
        raise ValueError(
            f"Shape must be rank {len(pairs)} but is rank {len(sizes)}: paddings needs one pair "
            "for each axis"
        )
    if any(amount is not None and amount < 0 for pair in pairs for amount in pair):
        raise ValueError(f"Paddings must be non-negative, but are {pairs}")
    return [
        None if size is None or None in pair else size + sign * sum(pair)
        for size, pair in zip(sizes, pairs)
    ]


def _padded_shape(x: Tensor, paddings: Tensor, *value: Tensor, op: Operation) -> Any:
    pairs = static_pairs(paddings)
    if pairs is None:
        return unknown_shape(x.shape.rank)
    sizes = x.shape.as_list() if x.shape else [None] * len(pairs)
    return padded_sizes(sizes, pairs, -1 if op.definition is MIRROR_PAD_GRAD else 1)


def pad_values(x: Value, pairs: list[list[int]], value: Value | None = None) -> Value:
    sizes = padded_sizes(x.shape, pairs)
    if not any(map(any, pairs)):
        return x
    result = x.new_zeros(sizes) if value is None else x.new_empty(sizes).copy_(value.reshape(()))
    result[tuple(slice(pair[0], pair[0] + size) for pair, size in zip(pairs, x.shape))] = x
    return result


def _pad_gradient(op: Operation, grad: Tensor) -> list[Any]:
    x, paddings, *value = op.inputs
    pairs = static_value(paddings)
    begin = ops.cast(paddings[:, 0], dtypes.int32) if pairs is None else pairs[:, 0].tolist()
    size: Any = ops.shape(x)
    if pairs is not None and x.shape:
        known = [
            -1 if n is None and not pair[1] else n for n, pair in zip(x.shape.as_list(), pairs)
        ]
        size = size if None in known else known
    return [ops.slice(grad, convert_to_tensor(begin, dtypes.int32), size), None] + [None] * len(
        value
    )


for _definition in (PAD, PAD_V2, MIRROR_PAD, MIRROR_PAD_GRAD):
    _definition.shape(_padded_shape)
for _definition in (PAD, PAD_V2):
    _definition.kernel(pad_values)
    _definition.gradient(_pad_gradient)


def mirror_sources(size: int, pair: list[int], mode: str, device: torch.device) -> Value:
    """For each place along a padded axis, the place that it copies."""
    if max(pair) > size - (mode == "REFLECT"):
        bound = "less than" if mode == "REFLECT" else "no greater than"
        raise invalid(f"paddings must be {bound} the dimension size: {pair} against {size}")
    return torch.from_numpy(np.pad(np.arange(size), pair, mode.lower())).to(device)  # type: ignore[call-overload]


@MIRROR_PAD.kernel
def _(x: Value, pairs: list[list[int]], *, mode: str) -> Value:
    padded_sizes(x.shape, pairs)
    for axis, pair in enumerate(pairs):
        if any(pair):
            sources = mirror_sources(x.shape[axis], pair, mode, x.device)
            x = any_width(torch.index_select, x, axis, sources)
    return x


@MIRROR_PAD_GRAD.kernel
def _(grad: Value, pairs: list[list[int]], *, mode: str) -> Value:
    for axis, (pair, size) in enumerate(zip(pairs, padded_sizes(grad.shape, pairs, -1))):
        if any(pair):
            total = grad.new_zeros(*grad.shape[:axis], size, *grad.shape[axis + 1 :])
            grad = total.index_add_(axis, mirror_sources(size, pair, mode, grad.device), grad)
    return grad


MIRROR_PAD.gradient(
    lambda op, grad: [MIRROR_PAD_GRAD(grad, op.inputs[1], mode=op.attrs["mode"]), None]
)
MIRROR_PAD_GRAD.gradient(
    lambda op, grad: [MIRROR_PAD(grad, op.inputs[1], mode=op.attrs["mode"]), None]
)
