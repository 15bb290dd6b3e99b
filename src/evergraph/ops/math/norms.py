"""Norms, traces and cross products."""

import math
from typing import Any

import torch

from evergraph import ops
from evergraph.base.old_signatures import renamed
from evergraph.graph import OpDef, Tensor, TensorLike, attr, convert_to_tensor, name_scope

__all__ = ["cross", "norm", "normalize", "trace"]


def _matrix_norm(x: Tensor, order: Any, axes: tuple[int, int]) -> Tensor:
    if order == 2:
        rank = ops.rank(x)
        pair = convert_to_tensor(axes) % rank
        order = ops.concat([ops.setdiff1d(ops.range(rank), pair)[0], pair], 0)
        largest = ops.reduce_max(ops.svd(ops.transpose(x, order), compute_uv=False), -1)
        return ops.reshape(largest, ops.shape(ops.reduce_sum(x, axes, True)))
    summed, compared = axes if order == 1 else axes[::-1]
    return ops.reduce_max(ops.reduce_sum(abs(x), summed, True), compared, True)


def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: Any = None,
    name: str | None = None,
    keep_dims: Any = None,
) -> Tensor:
    """The norm of vectors along one axis, of matrices along two, or of all the elements."""
    keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    is_matrix = isinstance(axis, tuple | list) and len(axis) == 2
    if is_matrix and (ord not in ("euclidean", "fro", 1, 2, math.inf) or axis[0] == axis[1]):
        raise ValueError(f"'ord' must be a supported matrix norm over two axes, got {ord}, {axis}")
    if not is_matrix and not (axis is None or hasattr(axis, "__index__")):
        raise ValueError("'axis' must be None, an integer, or a tuple of 2 unique integers")
    if not is_matrix and ord != "euclidean" and (isinstance(ord, str) or ord <= 0):
        raise ValueError(f"'ord' must be a supported vector norm, got {ord}")
    with name_scope(name, "norm", [tensor]):
        x = convert_to_tensor(tensor)
        if ord in ("euclidean", "fro") or (ord == 2 and not is_matrix):
            return ops.sqrt(ops.reduce_sum(x * ops.conj(x), axis, keepdims))
        if is_matrix:
            result = _matrix_norm(x, ord, tuple(axis))
            return result if keepdims else ops.squeeze(result, list(axis))
        if ord in (1, math.inf):
            return (ops.reduce_sum if ord == 1 else ops.reduce_max)(abs(x), axis, keepdims)
        return ops.reduce_sum(abs(x) ** ord, axis, keepdims) ** (1 / ord)


def normalize(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "normalize", [tensor]):
        x = convert_to_tensor(tensor)
        length = ops.cast(norm(x, ord, axis, keepdims=True), x.dtype)
        return x / length, length


def trace(x: TensorLike, name: str | None = None) -> Tensor:
    with name_scope(name, "Trace", [x]) as scope:
        return ops.reduce_sum(ops.matrix_diag_part(x), [-1], name=scope)


CROSS = OpDef("Cross(a: T, b: T) -> T", T=attr.REAL)
CROSS.kernel(lambda a, b: torch.linalg.cross(a, b))
CROSS.gradient(lambda op, grad: [cross(op.inputs[1], grad), cross(grad, op.inputs[0])])


def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Tensor:
    return CROSS(a, b, name=name)


@CROSS.shape
def _(a: Tensor, b: Tensor) -> Any:
    shape = a.shape.merge_with(b.shape).with_rank_at_least(1)
    shape[-1].assert_is_compatible_with(3)
    return shape
