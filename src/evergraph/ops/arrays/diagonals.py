"""Diagonals and bands of matrices."""

import math
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    convert_to_tensor,
    has_dtype,
    name_scope,
    unknown_shape,
)
from evergraph.ops.arrays.common import as_list, invalid
from evergraph.ops.static import static_int, static_ints
from evergraph.ops.values import Value

__all__ = [
    "diag", "diag_part", "eye", "matrix_band_part", "matrix_diag", "matrix_diag_part",
    "matrix_set_diag",
]  # fmt: skip

DIAG = OpDef("Diag(diagonal: T) -> T")
DIAG_PART = OpDef("DiagPart(input: T) -> T")


def diag(diagonal: TensorLike, name: str | None = None) -> Tensor:
    return DIAG(diagonal, name=name)


def diag_part(input: TensorLike, name: str | None = None) -> Tensor:
    return DIAG_PART(input, name=name)


def _half(shape: TensorShape) -> TensorShape:
    if not shape:
        return shape
    if not len(shape) or len(shape) % 2:
        raise ValueError(f"Input must have even and non-zero rank, input rank is {len(shape)}")
    return shape[: len(shape) // 2].merge_with(shape[len(shape) // 2 :])


DIAG.shape(lambda x: x.shape.with_rank_at_least(1).concatenate(x.shape))
DIAG.kernel(lambda x: torch.diag(x.reshape(-1)).reshape(x.shape + x.shape))
DIAG.gradient(lambda op, grad: diag_part(grad))
DIAG_PART.shape(lambda x: _half(x.shape))
DIAG_PART.gradient(lambda op, grad: diag(grad))


@DIAG_PART.kernel
def _(x: Value) -> Value:
    half = _half(TensorShape(x.shape)).as_list()
    return x.reshape(math.prod(half), math.prod(half)).diagonal().reshape(half)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """An identity matrix, or a batch of them."""
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        sizes = [num_rows, num_rows if num_columns is None else num_columns]
        if not all(has_dtype(size) or hasattr(size, "__index__") for size in sizes):
            raise TypeError("num_rows and num_columns must be positive integer values.")
        rows, columns = (ops.range(ops.cast(size, dtypes.int32)) for size in sizes)
        identity = ops.cast(ops.equal(ops.expand_dims(rows, 1), columns), dtype)
        if batch_shape is None:
            return identity
        batch = ops.cast(convert_to_tensor(batch_shape, preferred_dtype=dtypes.int32), dtypes.int32)
        return ops.broadcast_to(identity, ops.concat([batch, ops.shape(identity)], 0))


MATRIX_DIAG = OpDef("MatrixDiag(diagonal: T) -> T", moves_data=True)
MATRIX_DIAG_PART = OpDef("MatrixDiagPart(input: T) -> T", moves_data=True)
MATRIX_SET_DIAG = OpDef("MatrixSetDiag(input: T, diagonal: T) -> T", moves_data=True)
MATRIX_DIAG_V2 = OpDef(
    "MatrixDiagV2(diagonal: T, #k: int32, #num_rows: int32, #num_cols: int32, padding_value: T) "
    "-> T",
    moves_data=True,
)
MATRIX_DIAG_PART_V2 = OpDef(
    "MatrixDiagPartV2(input: T, #k: int32, padding_value: T) -> T", moves_data=True
)
MATRIX_SET_DIAG_V2 = OpDef(
    "MatrixSetDiagV2(input: T, diagonal: T, #k: int32) -> T", moves_data=True
)


def _are(values: tuple[Any, ...], usual: tuple[int, ...]) -> bool:
    return all(isinstance(value, int) for value in values) and values == usual


def matrix_diag(
    diagonal: TensorLike,
    name: str | None = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
) -> Tensor:
    if _are((k, num_rows, num_cols, padding_value), (0, -1, -1, 0)):
        return MATRIX_DIAG(diagonal, name=name)
    return MATRIX_DIAG_V2(diagonal, k, num_rows, num_cols, padding_value, name=name)


def matrix_diag_part(
    input: TensorLike, name: str | None = "diag_part", k: Any = 0, padding_value: Any = 0
) -> Tensor:
    if _are((k,), (0,)):
        return MATRIX_DIAG_PART(input, name=name)
    return MATRIX_DIAG_PART_V2(input, k, padding_value, name=name)


def matrix_set_diag(
    input: TensorLike, diagonal: TensorLike, name: str | None = "set_diag", k: Any = 0
) -> Tensor:
    if _are((k,), (0,)):
        return MATRIX_SET_DIAG(input, diagonal, name=name)
    return MATRIX_SET_DIAG_V2(input, diagonal, k, name=name)


def _offsets(k: Any) -> range:
    """The diagonals that `k` names, the highest first."""
    k = as_list(k)
    if len(k) not in (1, 2) or k[0] > k[-1]:
        raise ValueError(f"k must be one diagonal, or a lower and an upper one, but is {k}")
    return range(k[-1], k[0] - 1, -1)


def _static_offsets(k: Tensor) -> range | None:
    known = static_ints(k)
    return None if known is None or None in known else _offsets(known)


def _band_shape(shape: TensorShape, offsets: range | None) -> TensorShape:
    """The shape that holds those diagonals of such matrices."""
    if offsets is None or not shape.with_rank_at_least(2):
        return unknown_shape()
    *batch, rows, columns = shape.as_list()
    longest = None
    if rows is not None and columns is not None:
        if any(k and not -rows < k < columns for k in offsets):
            raise ValueError(f"A diagonal in {list(offsets)} is out of bound for shape {shape}")
        longest = min(rows + min(offsets[0], 0), columns - max(offsets[-1], 0))
    return TensorShape(batch + [len(offsets)] * (len(offsets) > 1) + [longest])


def _matrix_shape(
    shape: TensorShape, offsets: range | None, rows: Any, columns: Any
) -> TensorShape:
    if offsets is None or not shape.with_rank_at_least(1):
        return unknown_shape()
    batch, longest = shape[: -1 - (len(offsets) > 1)], shape[-1].value
    if None in (longest, rows, columns):
        return batch + [None if size == -1 else size for size in (rows, columns)]
    least = longest - min(offsets[0], 0), longest + max(offsets[-1], 0)
    if rows == columns == -1:
        return batch + [max(least)] * 2
    return batch + [low if size == -1 else size for size, low in zip((rows, columns), least)]


def _write_band(matrices: Value, band: Value, offsets: range) -> Value:
    _band_shape(TensorShape(matrices.shape), offsets).assert_is_compatible_with(band.shape)
    for offset, values in zip(offsets, band.unbind(-2) if len(offsets) > 1 else [band]):
        line = matrices.diagonal(offset, -2, -1)
        line.copy_(values[..., : line.shape[-1]])
    return matrices


@MATRIX_DIAG_V2.kernel
def _(band: Value, k: Any, rows: int, columns: int, padding: Value) -> Value:
    sizes = _matrix_shape(TensorShape(band.shape), _offsets(k), rows, columns).as_list()
    return _write_band(band.new_empty(sizes).copy_(padding), band, _offsets(k))


@MATRIX_DIAG_PART_V2.kernel
def _(x: Value, k: Any, padding: Value) -> Value:
    offsets = _offsets(k)
    band = x.new_empty(_band_shape(TensorShape(x.shape), offsets).as_list()).copy_(padding)
    for offset, values in zip(offsets, band.unbind(-2) if len(offsets) > 1 else [band]):
        line = x.diagonal(offset, -2, -1)
        values[..., : line.shape[-1]] = line
    return band


def _set_shape(x: Tensor, band: Tensor, offsets: range | None) -> TensorShape:
    _band_shape(x.shape, offsets).assert_is_compatible_with(band.shape)
    return x.shape if x.shape else _matrix_shape(band.shape, offsets, None, None)


_MAIN = range(1)
MATRIX_DIAG.shape(lambda x: _matrix_shape(x.shape, _MAIN, -1, -1))
MATRIX_DIAG.kernel(lambda x: torch.diag_embed(x))
MATRIX_DIAG.gradient(lambda op, grad: matrix_diag_part(grad))
MATRIX_DIAG_V2.shape(
    lambda x, k, rows, columns, padding: _matrix_shape(
        x.shape, _static_offsets(k), static_int(rows), static_int(columns)
    )
)
MATRIX_DIAG_V2.gradient(lambda op, grad: [matrix_diag_part(grad, k=op.inputs[1])] + [None] * 4)
MATRIX_DIAG_PART.shape(lambda x: _band_shape(x.shape, _MAIN))
MATRIX_DIAG_PART.kernel(lambda x: x.diagonal(0, -2, -1))
MATRIX_DIAG_PART.gradient(lambda op, grad: matrix_set_diag(ops.zeros_like(op.inputs[0]), grad))
MATRIX_DIAG_PART_V2.shape(lambda x, k, padding: _band_shape(x.shape, _static_offsets(k)))
MATRIX_DIAG_PART_V2.gradient(
    lambda op, grad: [
        matrix_set_diag(ops.zeros_like(op.inputs[0]), grad, k=op.inputs[1]),
        None,
        None,
    ]
)
MATRIX_SET_DIAG.shape(lambda x, band: _set_shape(x, band, _MAIN))
MATRIX_SET_DIAG.kernel(lambda x, band: _write_band(x.clone(), band, _MAIN))
MATRIX_SET_DIAG_V2.shape(lambda x, band, k: _set_shape(x, band, _static_offsets(k)))
MATRIX_SET_DIAG_V2.kernel(lambda x, band, k: _write_band(x.clone(), band, _offsets(k)))


@MATRIX_SET_DIAG.gradient
@MATRIX_SET_DIAG_V2.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    _, band, *given = op.inputs
    k = given[0] if given else 0
    kept = matrix_set_diag(grad, ops.zeros_like(band), k=k)
    return [kept, matrix_diag_part(grad, k=k)] + [None] * len(given)


MATRIX_BAND_PART = OpDef(
    "MatrixBandPart(input: T, #num_lower: Tindex, #num_upper: Tindex) -> T",
    moves_data=True,
    Tindex=attr.INDEX(dtypes.int64),
)
MATRIX_BAND_PART.shape(lambda x, lower, upper: x.shape)
MATRIX_BAND_PART.gradient(lambda op, grad: [matrix_band_part(grad, *op.inputs[1:]), None, None])


def matrix_band_part(
    input: TensorLike, num_lower: Any, num_upper: Any, name: str | None = None
) -> Tensor:
    index_type = num_upper.dtype if has_dtype(num_upper) else None
    return MATRIX_BAND_PART(input, num_lower, num_upper, Tindex=index_type, name=name)


@MATRIX_BAND_PART.kernel
def _(x: Value, lower: int, upper: int) -> Value:
    if x.ndim < 2 or lower > x.shape[-2] or upper > x.shape[-1]:
        raise invalid(
            f"num_lower and num_upper must be negative or no more than the matrices' rows and "
            f"columns, but are {lower} and {upper} for shape {list(x.shape)}"
        )
    x = x if lower < 0 else x.triu(-lower)
    return x if upper < 0 else x.tril(upper)
