"""Limiting values and norms."""

from collections.abc import Sequence
from typing import Any

import torch

from evergraph import ops
from evergraph.graph import (
    IndexedSlices,
    Operation,
    Tensor,
    attr,
    colocate_with,
    convert_to_tensor,
    name_scope,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.math.formulas import broadcasting, unbroadcast

__all__ = [
    "clip_by_average_norm", "clip_by_global_norm", "clip_by_norm", "clip_by_value", "global_norm",
]  # fmt: skip

# Only graphs saved by release 1.8 hold this op.
CLIP_BY_VALUE = broadcasting(
    "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> T",
    lambda t, low, high: torch.maximum(torch.minimum(t, high), low),
    T=attr.REAL,
)


@CLIP_BY_VALUE.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor]:
    t, low, high = op.inputs
    masks = (t >= low) & (t <= high), t < low, t > high
    return [unbroadcast(ops.where_v2(mask, grad, 0), x, t) for mask, x in zip(masks, op.inputs)]


def _values(t: Any) -> Tensor:
    return convert_to_tensor(t.values if isinstance(t, IndexedSlices) else t, name="t")


def _like(t: Any, values: Tensor) -> Any:
    return (
        IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values
    )


@overloadable
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Each element, moved to the nearer bound if it lies outside them."""
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        values = _values(t)
        clipped = ops.maximum(ops.minimum(values, clip_value_max), clip_value_min, scope)
        values.shape.merge_with(clipped.shape)  # The limits may not enlarge the tensor.
        return _like(t, clipped)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """The tensor, scaled down if its Euclidean norm is above `clip_norm`."""
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        values = _values(t)
        squares = ops.reduce_sum(values * values, axes, keepdims=axes is not None)
        # The square root never sees a zero, where its slope is infinite.
        positive = squares > 0
        norm = ops.where_v2(positive, ops.sqrt(ops.where_v2(positive, squares, 1)), squares)
        scaled = values * clip_norm
        values.shape.merge_with(scaled.shape)
        return _like(t, ops.realdiv(scaled, ops.maximum(norm, clip_norm), scope))


def clip_by_average_norm(t: Any, clip_norm: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "clip_by_average_norm", [t, clip_norm]) as scope:
        t = convert_to_tensor(t, name="t")
        limit = convert_to_tensor(clip_norm, t.dtype)
        inverse = ops.rsqrt(ops.reduce_sum(t * t)) * ops.cast(ops.size(t), t.dtype)
        return ops.multiply(t * limit, ops.minimum(inverse, 1 / limit), scope)


def _listed(t_list: Any) -> list[Any]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list should be a sequence, not {type(t_list).__name__}")
    return list(t_list)


def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    present = [t for t in _listed(t_list) if t is not None]
    with name_scope(name, "global_norm", present):
        halves = []
        for values in map(_values, present):
            with colocate_with(values):
                halves.append(ops.l2_loss(values))
        total = ops.add_n(halves) if halves else ops.constant(0.0)
        return ops.sqrt(total * 2, "global_norm")


def clip_by_global_norm(
    t_list: Any, clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Any]:
    """The tensors scaled alike so that their joint norm is at most `clip_norm`, and that norm as it
    was.
    """
    t_list = _listed(t_list)
    norm = global_norm(t_list, name) if use_norm is None else use_norm
    with name_scope(name, "clip_by_global_norm", [*t_list, clip_norm]):
        total = convert_to_tensor(norm)
        limit = convert_to_tensor(clip_norm, total.dtype)
        scale = limit * ops.minimum(1 / total, 1 / limit)
        # An infinite norm makes everything NaN, so that it does not pass unnoticed.
        scale = ops.where_v2(ops.is_finite(total), scale, float("nan"))

        def scaled(t: Any) -> Any:
            values = _values(t)
            with colocate_with(values):
                return _like(t, values * scale)

        return [None if t is None else scaled(t) for t in t_list], norm
