"""tf.sets, where each run along a tensor's last axis is a set."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    SparseTensor,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor_or_sparse_tensor,
)
from evergraph.ops.arrays.common import invalid
from evergraph.ops.sparse.common import check_bounds, check_order, part_shapes, parts

__all__ = ["set_difference", "set_intersection", "set_size", "set_union"]

Runs = dict[tuple[int, ...], list[Any]]

_OPERATIONS = {
    "a-b": operator.sub,
    "b-a": lambda a, b: b - a,
    "intersection": operator.and_,
    "union": operator.or_,
}
_OPTIONS: dict[str, Any] = {
    "on_host": True,
    "validate_indices": attr.BOOL(True),
    "T": attr.one_of(*(dtype for dtype in dtypes.ALL if dtype.kind in "ius")),
}
_FORMS = {"Dense": "{0}: T", "Sparse": "{0}_indices: int64, {0}_values: T, {0}_shape: int64"}
_DEFINITIONS = {
    (a, b): OpDef(
        f"{a}To{b}SetOperation({_FORMS[a].format('set1')}, {_FORMS[b].format('set2')}) -> "
        "result_indices: int64, result_values: T, result_shape: int64",
        set_operation=attr.one_of(*_OPERATIONS),
        **_OPTIONS,
    )
    for a, b in itertools.combinations_with_replacement(_FORMS, 2)
}
SET_SIZE = OpDef(f"SetSize({_FORMS['Sparse'].format('set')}) -> int32", **_OPTIONS)
SET_SIZE.no_gradient()


def set_size(a: TensorLike, validate_indices: bool = True) -> Tensor:
    return SET_SIZE(*parts(a), validate_indices=validate_indices)


def _combined(a: Any, b: Any, operation: str, validate_indices: bool) -> SparseTensor:
    sets = [convert_to_tensor_or_sparse_tensor(each) for each in (a, b)]
    forms = tuple("Sparse" if isinstance(each, SparseTensor) else "Dense" for each in sets)
    if forms == ("Sparse", "Dense"):
        return _combined(b, a, operation[::-1] if "-" in operation else operation, validate_indices)
    inputs = [
        x for each in sets for x in (parts(each) if isinstance(each, SparseTensor) else [each])
    ]
    definition = _DEFINITIONS[forms[0], forms[1]]
    return SparseTensor(
        *definition(*inputs, set_operation=operation, validate_indices=validate_indices)
    )


def set_intersection(a: TensorLike, b: TensorLike, validate_indices: bool = True) -> SparseTensor:
    return _combined(a, b, "intersection", validate_indices)


def set_union(a: TensorLike, b: TensorLike, validate_indices: bool = True) -> SparseTensor:
    return _combined(a, b, "union", validate_indices)


def set_difference(
    a: TensorLike, b: TensorLike, aminusb: bool = True, validate_indices: bool = True
) -> SparseTensor:
    return _combined(a, b, "a-b" if aminusb else "b-a", validate_indices)


def _runs(arrays: Sequence[np.ndarray], validate: bool) -> tuple[Runs, list[int]]:
    """The runs of a dense tensor, or of a sparse one's three parts, and the shape they lie in."""
    shape = list(arrays[0].shape) if len(arrays) == 1 else arrays[2].tolist()
    if len(shape) < 2:
        raise invalid(f"Shape {shape} has rank {len(shape)} < 2")
    if len(arrays) == 1:
        return {place: arrays[0][place].tolist() for place in np.ndindex(*shape[:-1])}, shape[:-1]
    check_bounds(arrays[0], shape)
    if validate:
        check_order(arrays[0])
    runs: Runs = {}
    for index, value in zip(arrays[0].tolist(), arrays[1].tolist(), strict=True):
        runs.setdefault(tuple(index[:-1]), []).append(value)
    return runs, shape[:-1]


def _sparse_parts(runs: Runs, shape: list[int]) -> tuple[Any, ...]:
    indices = [(*place, step) for place, run in runs.items() for step in range(len(run))]
    values = [value for run in runs.values() for value in run]
    return (
        np.reshape(indices, (-1, len(shape) + 1)),
        values,
        [*shape, max(map(len, runs.values()), default=0)],
    )


@SET_SIZE.kernel
def _(*arrays: np.ndarray, validate_indices: bool) -> np.ndarray:
    runs, shape = _runs(arrays, validate_indices)
    sizes = np.zeros(shape, np.int32)
    for place, run in runs.items():
        sizes[place] = len(set(run))
    return sizes


def _operation_kernel(
    *arrays: np.ndarray, op: Operation, validate_indices: bool
) -> tuple[Any, ...]:
    cut = 3 if len(arrays) == 6 else 1
    (first, shape), (second, other) = (
        _runs(each, validate_indices) for each in (arrays[:cut], arrays[cut:])
    )
    if shape != other:
        raise invalid(f"Mismatched shapes {shape} vs {other}")
    combine = _OPERATIONS[op.attrs["set_operation"]]
    runs = {
        place: sorted(combine(set(first.get(place, ())), set(second.get(place, ()))))
        for place in sorted(first | second)
    }
    return _sparse_parts(runs, shape)


def _operation_shape(*inputs: Tensor) -> Any:
    last = inputs[-1].shape
    return part_shapes(last.with_rank_at_least(2).rank if len(inputs) == 2 else last[0])


for _definition in _DEFINITIONS.values():
    _definition.shape(_operation_shape)
    _definition.kernel(_operation_kernel)
    _definition.no_gradient()
