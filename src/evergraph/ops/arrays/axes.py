"""Adding, dropping, reordering and reversing axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    attr,
    convert_to_tensor,
    has_dtype,
    name_scope,
    unknown_shape,
)
from evergraph.graph.overloading import overloadable
from evergraph.ops.arrays.common import (
    INDEX32,
    also_spelled,
    as_list,
    flip,
    invalid,
    only,
    positive_axis,
)
from evergraph.ops.static import static_int, static_ints
from evergraph.ops.values import Value

__all__ = [
    "expand_dims", "invert_permutation", "matrix_transpose", "reverse", "reverse_v2", "squeeze",
    "transpose",
]  # fmt: skip

EXPAND_DIMS = OpDef(
    "ExpandDims(input: T, #dim: Tdim) -> T", traceable=True, moves_data=True, Tdim=INDEX32
)


@overloadable
def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """The tensor with a new axis of size 1 at `axis`."""
    axis = renamed("axis", axis, "dim", dim)
    if axis is None:
        raise ValueError("Must specify an axis argument to tf.expand_dims()")
    return EXPAND_DIMS(input, axis, name=name)


@EXPAND_DIMS.shape
def _(x: Tensor, axis: Tensor) -> Any:
    if axis.shape.num_elements() not in (None, 1):
        raise ValueError("'dim' input must be a tensor with a single value")
    if not x.shape:
        return None
    sizes, place = x.shape.as_list(), static_int(axis)
    if place is None:
        return unknown_shape(len(sizes) + 1)
    sizes.insert(positive_axis(place, len(sizes) + 1), 1)
    return sizes


EXPAND_DIMS.kernel(lambda x, axis: x.unsqueeze(only(axis)))


@EXPAND_DIMS.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    x, axis = op.inputs[0], static_int(op.inputs[1])
    return [ops.reshape(grad, ops.shape(x)) if axis is None else squeeze(grad, [axis]), None]


SQUEEZE = OpDef(
    "Squeeze(input: T) -> T", traceable=True, moves_data=True, squeeze_dims=attr.INTS([])
)


def squeeze(
    input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None
) -> Tensor:
    """The tensor without its axes of size 1, or without those of them in `axis`."""
    axis = renamed("axis", axis, "squeeze_dims", squeeze_dims)
    return SQUEEZE(input, squeeze_dims=[axis] if np.isscalar(axis) else axis, name=name)


def squeezed_sizes(sizes: Sequence[Any], axes: Sequence[int]) -> list[Any] | None:
    if not axes:
        return None if None in sizes else [size for size in sizes if size != 1]
    dropped = {positive_axis(axis, len(sizes), "squeeze_dims") for axis in axes}
    for axis in dropped:
        if sizes[axis] not in (None, 1):
            raise ValueError(
                f"Can not squeeze dim[{axis}], expected a dimension of 1, got {sizes[axis]}"
            )
    return [size for axis, size in enumerate(sizes) if axis not in dropped]


@SQUEEZE.shape
def _(x: Tensor, *, squeeze_dims: list[int]) -> Any:
    return squeezed_sizes(x.shape.as_list(), squeeze_dims) if x.shape else None


SQUEEZE.kernel(lambda x, *, squeeze_dims: x.reshape(squeezed_sizes(x.shape, squeeze_dims)))
SQUEEZE.gradient(lambda op, grad: ops.reshape(grad, ops.shape(op.inputs[0])))

TRANSPOSE = OpDef(
    "Transpose(x: T, #perm: Tperm) -> T", traceable=True, moves_data=True, Tperm=INDEX32
)
CONJUGATE_TRANSPOSE = OpDef("ConjugateTranspose(x: T, #perm: Tperm) -> T", Tperm=INDEX32)


def transpose(
    a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False
) -> Tensor:
    """The axes in the order `perm`, or reversed without it."""
    with name_scope(name, "transpose", [a]) as scope:
        a = convert_to_tensor(a, name="a")
        if perm is None and a.shape:
            perm = np.arange(len(a.shape), dtype=np.int32)[::-1]
        elif perm is None:
            perm = ops.range(ops.rank(a) - 1, -1, -1)
        definition = CONJUGATE_TRANSPOSE if conjugate and a.dtype.is_complex else TRANSPOSE
        return definition(a, perm, name=scope)


def matrix_transpose(
    a: Any, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    with name_scope(name, "matrix_transpose", [a]):
        a = convert_to_tensor(a, name="a")
        rank: Any = a.shape.rank
        if rank is None:
            rank = ops.rank(a)
            perm: Any = ops.concat([ops.range(rank - 2), [rank - 1, rank - 2]], 0)
        elif rank < 2:
            raise ValueError(f"Argument 'a' should be a (batch) matrix, but has shape {a.shape}")
        else:
            perm = [*range(rank - 2), rank - 1, rank - 2]
        return transpose(a, perm, conjugate=conjugate)


def _transposed_shape(x: Tensor, perm: Tensor) -> Any:
    perm.shape.with_rank(1)
    order = static_ints(perm)
    if order is None or not x.shape:
        return unknown_shape(x.shape.rank if order is None else len(order))
    sizes = x.shape.as_list()
    if len(sizes) != len(order):
        raise ValueError(f"Dimension must be {len(sizes)} but is {len(order)}")
    return [None if n is None else sizes[positive_axis(n, len(sizes), "perm")] for n in order]


def _transposed(x: Value, perm: list[int]) -> Value:
    if sorted(perm) != list(range(x.ndim)):
        raise invalid(f"transpose expects a permutation of {x.ndim} axes, but got {perm}")
    return x.permute(perm)


def _transpose_gradient(op: Operation, grad: Tensor) -> list[Any]:
    order: Any = static_ints(op.inputs[1])
    if order is None or None in order:
        return [op.definition(grad, invert_permutation(op.inputs[1])), None]
    return [op.definition(grad, np.argsort(order).astype(np.int32)), None]


for _definition in (TRANSPOSE, CONJUGATE_TRANSPOSE):
    _definition.shape(_transposed_shape)
    _definition.gradient(_transpose_gradient)
TRANSPOSE.kernel(_transposed)
CONJUGATE_TRANSPOSE.kernel(lambda x, perm: _transposed(x, perm).conj_physical())

INVERT_PERMUTATION = OpDef("InvertPermutation(x: T) -> T", T=INDEX32)
INVERT_PERMUTATION.shape(lambda x: x.shape.with_rank(1))
INVERT_PERMUTATION.no_gradient()


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    return INVERT_PERMUTATION(x, name=name)


@INVERT_PERMUTATION.kernel
def _(x: Value) -> Value:
    ordered, places = x.sort()
    if x.ndim != 1 or not torch.equal(ordered, torch.arange(len(x)).to(x)):
        raise invalid(f"{x.tolist()} is not a permutation: a number is duplicated or out of range")
    return places.to(x.dtype)


REVERSE_V2 = OpDef(
    "ReverseV2(tensor: T, #axis: Tidx) -> T", traceable=True, moves_data=True, Tidx=INDEX32
)
REVERSE = OpDef("Reverse(tensor: T, #dims: bool) -> T", moves_data=True)


def reverse_v2(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    return REVERSE_V2(tensor, axis, name=name)


def _old_reverse(tensor: Any, dims: Any, name: str | None = None) -> Tensor:
    return REVERSE(tensor, dims, name=name)


def _is_old_reverse(tensor: Any = None, axis: Any = None, *rest: Any, **keywords: Any) -> bool:
    if has_dtype(axis):
        return axis.dtype.base_dtype is dtypes.bool
    if isinstance(axis, list | tuple | np.ndarray) and np.iterable(axis) and len(axis):
        return isinstance(axis[0], bool | np.bool_) or _is_old_reverse(tensor, axis[0])
    return "dims" in keywords


@also_spelled(
    _old_reverse,
    _is_old_reverse,
    "Value passed to parameter 'axis' has DataType bool not in list of allowed values: int32, "
    "int64. Since TensorFlow 1.0 tf.reverse takes the numbers of the axes, such as [1].",
)
def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """The tensor back to front along the axes listed."""
    return reverse_v2(tensor, axis, name)


def reversed_axes(rank: int, axes: Sequence[int]) -> list[int]:
    found = [positive_axis(axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise ValueError(f"An axis is specified more than once in {axes}")
    return found


@REVERSE_V2.shape
def _(x: Tensor, axis: Tensor) -> Any:
    axis.shape.with_rank(1)
    if x.shape.rank:
        reversed_axes(x.shape.rank, [n for n in static_ints(axis) or () if n is not None])
    return x.shape


@REVERSE_V2.kernel
def _(x: Value, axes: Any) -> Value:
    return flip(x, reversed_axes(x.ndim, as_list(axes))) if x.ndim else x


@REVERSE.shape
def _(x: Tensor, dims: Tensor) -> Any:
    count = dims.shape.with_rank(1)[0].value
    return x.shape if count is None else x.shape.with_rank(count)


REVERSE.kernel(lambda x, dims: flip(x, [axis for axis, chosen in enumerate(dims) if chosen]))
for _definition in (REVERSE, REVERSE_V2):
    _definition.gradient(lambda op, grad: [op.definition(grad, op.inputs[1]), None])
