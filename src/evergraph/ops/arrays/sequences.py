"""Ops along one axis of a batch: rolling, reversing to a length, edit distance; and grids."""

from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    SparseTensor,
    SparseTensorValue,
    Tensor,
    attr,
    convert_to_tensor,
    merge_sizes,
    name_scope,
)
from evergraph.ops.arrays.common import any_width, as_list, invalid, positive_axis
from evergraph.ops.static import static_shape
from evergraph.ops.values import Value

__all__ = ["edit_distance", "meshgrid", "reverse_sequence", "roll"]

ROLL = OpDef(
    "Roll(input: T, #shift: Tshift, #axis: Taxis) -> T",
    moves_data=True,
    Tshift=attr.INDEX,
    Taxis=attr.INDEX,
)
ROLL.gradient(lambda op, grad: [roll(grad, -op.inputs[1], op.inputs[2]), None, None])


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    return ROLL(input, shift, axis, name=name)


@ROLL.kernel
def _(x: Value, shift: Any, axis: Any) -> Value:
    if not x.ndim:
        raise invalid("input must be 1-D or higher")
    shifts, axes = as_list(shift), as_list(axis)
    for name, values in (("shift", shifts), ("axis", axes)):
        if values and isinstance(values[0], list):
            raise invalid(f"{name} must be a scalar or a 1-D vector. Found: {values}")
    if len(shifts) != len(axes):
        raise invalid("shift and axis must have the same size")
    if outside := [each for each in axes if not -x.ndim <= each < x.ndim]:
        raise invalid(f"axis {outside[0]} is out of range")
    return any_width(torch.roll, x, shifts, axes)


@ROLL.shape
def _(x: Tensor, shift: Tensor, axis: Tensor) -> Any:
    shift.shape.with_rank_at_most(1).merge_with(axis.shape.with_rank_at_most(1))
    return x.shape.with_rank_at_least(1)


REVERSE_SEQUENCE = OpDef(
    "ReverseSequence(input: T, seq_lengths: Tlen) -> T",
    moves_data=True,
    seq_dim=attr.INT,
    batch_dim=attr.INT(0),
    Tlen=attr.INDEX(dtypes.int64),
)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    seq_dim = renamed("seq_axis", seq_axis, "seq_dim", seq_dim)
    batch_dim = renamed("batch_axis", batch_axis, "batch_dim", batch_dim)
    return REVERSE_SEQUENCE(input, seq_lengths, seq_dim=seq_dim, batch_dim=batch_dim, name=name)


@REVERSE_SEQUENCE.shape
def _(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int) -> Any:
    count = lengths.shape.with_rank(1)[0].value
    if not x.shape:
        return None
    sizes = x.shape.as_list()
    positive_axis(seq_dim, len(sizes), "seq_dim")
    sizes[batch_dim] = merge_sizes(sizes[positive_axis(batch_dim, len(sizes), "batch_dim")], count)
    return sizes


@REVERSE_SEQUENCE.kernel
def _(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int) -> Value:
    x = x.movedim((batch_dim, seq_dim), (0, 1))
    batch, steps = x.shape[:2]
    if lengths.shape != (batch,) or ((lengths < 0) | (lengths > steps)).any():
        raise invalid(
            f"seq_lengths must be {batch} numbers in [0, {steps}], but is {lengths.tolist()}"
        )
    places, ends = torch.arange(steps, device=x.device), lengths.to(x.device)[:, None]
    sources = torch.where(places < ends, ends - 1 - places, places)
    rows = torch.arange(batch, device=x.device)[:, None]
    return x[rows, sources].movedim((0, 1), (batch_dim, seq_dim))


@REVERSE_SEQUENCE.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    return [reverse_sequence(grad, op.inputs[1], op.attrs["seq_dim"], op.attrs["batch_dim"]), None]


def meshgrid(*args: Any, indexing: str = "xy", name: str | None = "meshgrid") -> list[Tensor]:
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing parameter must be either 'xy' or 'ij'")
    with name_scope(name, "meshgrid", args):
        vectors = [convert_to_tensor(each) for each in args]
        axes = list(range(len(vectors)))
        if indexing == "xy":
            axes[:2] = axes[1::-1]
        shape = ops.stack([ops.size(vectors[axis]) for axis in axes])
        return [
            ops.broadcast_to(ops.reshape(vector, [-1] + [1] * (len(axes) - axis - 1)), shape)
            for vector, axis in zip(vectors, axes)
        ]


EDIT_DISTANCE = OpDef(
    "EditDistance(hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, "
    "truth_indices: int64, truth_values: T, truth_shape: int64) -> float32",
    on_host=True,
    normalize=attr.BOOL(True),
)
EDIT_DISTANCE.no_gradient()


def edit_distance(
    hypothesis: Any, truth: Any, normalize: bool = True, name: str | None = "edit_distance"
) -> Tensor:
    parts = []
    for label, value in (("Hypothesis", hypothesis), ("Truth", truth)):
        if not isinstance(value, SparseTensor | SparseTensorValue):
            raise TypeError(f"{label} must be a SparseTensor.")
        parts += [value.indices, value.values, value.dense_shape]
    return EDIT_DISTANCE(*parts, normalize=normalize, name=name)


@EDIT_DISTANCE.shape
def _(*parts: Tensor) -> Any:
    first, second = (static_shape(parts[place]).sizes for place in (2, 5))
    if first is None or second is None:
        return None
    pairs = list(zip(first, second, strict=True))[:-1]
    return [None if a is None or b is None else max(a, b) for a, b in pairs]
