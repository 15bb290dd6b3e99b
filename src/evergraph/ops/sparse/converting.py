"""Making sparse tensors, and turning them into dense ones or into bytes."""

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.formats import protos, tensors
from evergraph.graph import (
    IndexedSlices,
    OpDef,
    Operation,
    ShapeLike,
    SparseTensor,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    convert_to_tensor,
    has_dtype,
    name_scope,
)
from evergraph.ops.arrays.common import invalid
from evergraph.ops.sparse.common import as_sparse, check_bounds, check_order, part_shapes, parts
from evergraph.ops.static import static_shape

__all__ = [
    "deserialize_many_sparse", "deserialize_sparse", "serialize_many_sparse", "serialize_sparse",
    "sparse_eye", "sparse_from_dense", "sparse_mask", "sparse_merge", "sparse_placeholder",
    "sparse_tensor_to_dense", "sparse_to_dense", "sparse_to_indicator",
]  # fmt: skip


def sparse_placeholder(
    dtype: Any, shape: ShapeLike | None = None, name: str | None = None
) -> SparseTensor:
    values_name, indices_name, shape_name = (
        name and f"{name}/{part}" for part in ("values", "indices", "shape")
    )
    if has_dtype(shape):
        dense_shape = ops.cast(shape, dtypes.int64)
    elif (known := TensorShape(shape)).is_fully_defined():
        dense_shape = ops.constant(known.as_list(), dtypes.int64, name=shape_name)
    else:
        dense_shape = ops.placeholder(dtypes.int64, [known.rank], shape_name)
    values = ops.placeholder(dtype, [None], values_name)
    indices = ops.placeholder(dtypes.int64, [None, dense_shape.shape[0]], indices_name)
    return SparseTensor(indices, values, dense_shape)


def sparse_from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    with name_scope(name, "dense_to_sparse", [tensor]):
        x = convert_to_tensor(tensor)
        indices = ops.where(ops.not_equal(x, ops.zeros([], x.dtype)))
        return SparseTensor(indices, ops.gather_nd(x, indices), ops.shape(x, out_type=dtypes.int64))


def sparse_eye(
    num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32, name: str | None = None
) -> SparseTensor:
    with name_scope(name, "eye", [num_rows, num_columns]):
        shape = ops.cast([num_rows, num_rows if num_columns is None else num_columns], dtypes.int64)
        places = ops.range(ops.reduce_min(shape))
        return SparseTensor(ops.stack([places, places], 1), ops.ones_like(places, dtype), shape)


def sparse_mask(a: Any, mask_indices: Any, name: str | None = None) -> IndexedSlices:
    with name_scope(name, "sparse_mask", [a, mask_indices]) as scope:
        indices, kept = ops.setdiff1d(a.indices, mask_indices)
        return IndexedSlices(ops.gather(a.values, kept, name=scope), indices, a.dense_shape)


SPARSE_TO_DENSE = OpDef(
    "SparseToDense(sparse_indices: Tindices, #output_shape: Tindices, sparse_values: T, "
    "default_value: T) -> T",
    on_host=True,
    validate_indices=attr.BOOL(True),
    Tindices=attr.INDEX,
)
SPARSE_TO_DENSE.shape(
    lambda indices, shape, values, default: shape.shape.with_rank(1) and static_shape(shape)
)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: ShapeLike,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    types = {"Tindices": output_shape, "T": default_value}
    typed = {key: value.dtype for key, value in types.items() if has_dtype(value)}
    return SPARSE_TO_DENSE(
        sparse_indices,
        output_shape,
        sparse_values,
        default_value,
        validate_indices=validate_indices,
        name=name,
        **typed,
    )


def sparse_tensor_to_dense(
    sp_input: Any, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> Tensor:
    indices, values, shape = parts(sp_input)
    default = ops.zeros([], values.dtype) if default_value is None else default_value
    return sparse_to_dense(indices, shape, values, default, validate_indices, name)


@SPARSE_TO_DENSE.kernel
def _(
    indices: np.ndarray,
    shape: Any,
    values: np.ndarray,
    default: np.ndarray,
    *,
    validate_indices: bool,
) -> np.ndarray:
    indices = indices if indices.ndim > 1 else indices.reshape(-1, 1)
    if not isinstance(shape, list) or values.shape not in ((), indices.shape[:1]):
        raise invalid(
            f"output_shape must be a vector, and sparse_values a scalar or {len(indices)} "
            f"values; got {shape} and shape {values.shape}"
        )
    if default.ndim:
        raise invalid("default_value should be a scalar.")
    check_bounds(indices, shape)
    if validate_indices:
        check_order(indices)
    dense = np.full(shape, default)
    if len(indices):
        dense[tuple(indices.T)] = values if shape else values.reshape(-1)[0]
    return dense


@SPARSE_TO_DENSE.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    indices, shape, values, _ = op.inputs
    picked = ops.gather_nd(grad, ops.reshape(indices, [-1, ops.size(shape)]))
    total = ops.reduce_sum(picked)
    return [None, None, total if values.shape.rank == 0 else picked, ops.reduce_sum(grad) - total]


def sparse_merge(
    sp_ids: Any,
    sp_values: Any,
    vocab_size: Any,
    name: str | None = None,
    already_sorted: bool = False,
) -> SparseTensor:
    is_several = isinstance(sp_ids, list) or type(sp_ids) is tuple
    if is_several != isinstance(vocab_size, list | tuple):
        raise TypeError("vocab_size must be a list exactly when sp_ids is one.")
    ids, sizes = (
        (list(map(as_sparse, sp_ids)), vocab_size)
        if is_several
        else ([as_sparse(sp_ids)], [vocab_size])
    )
    if len(ids) != len(sizes):
        raise ValueError("sp_ids and vocab_size have to have equal lengths.")
    with name_scope(name, "SparseMerge", ids):
        columns = [ops.cast(each.values, dtypes.int64)[:, None] for each in ids]
        indices = ops.concat([ids[0].indices[:, :-1], *columns], 1)
        shape = ops.concat([ids[0].dense_shape[:-1], [ops.cast(n, dtypes.int64) for n in sizes]], 0)
        merged = SparseTensor(indices, as_sparse(sp_values).values, shape)
        return merged if already_sorted else ops.sparse_reorder(merged)


def sparse_to_indicator(sp_input: Any, vocab_size: Any, name: str | None = None) -> Tensor:
    indices, values, shape = parts(sp_input)
    with name_scope(name, "SparseToIndicator", [indices]) as scope:
        marks = SparseTensor(indices, ops.ones_like(values, dtypes.bool), shape)
        merged = sparse_merge(sp_input, marks, vocab_size, already_sorted=True)
        return sparse_tensor_to_dense(merged, False, False, scope)


PARTS = "sparse_indices: int64, sparse_values: {}, sparse_shape: int64"
_BOX = attr.one_of(dtypes.string, dtypes.variant)(dtypes.string)
SERIALIZE_SPARSE, SERIALIZE_MANY_SPARSE = (
    OpDef(f"Serialize{kind}({PARTS.format('T')}) -> out_type", on_host=True, out_type=_BOX)
    for kind in ("Sparse", "ManySparse")
)
DESERIALIZE_SPARSE = OpDef(
    f"DeserializeSparse(serialized_sparse: Tserialized) -> {PARTS.format('dtype')}",
    on_host=True,
    Tserialized=_BOX,
)
DESERIALIZE_MANY_SPARSE = OpDef(
    f"DeserializeManySparse(serialized_sparse: string) -> {PARTS.format('dtype')}", on_host=True
)
SERIALIZE_SPARSE.shape(lambda *parts: [3])
SERIALIZE_MANY_SPARSE.shape(lambda *parts: [None, 3])


def serialize_sparse(
    sp_input: Any, name: str | None = None, out_type: Any = dtypes.string
) -> Tensor:
    return SERIALIZE_SPARSE(*parts(sp_input), out_type=out_type, name=name)


def serialize_many_sparse(
    sp_input: Any, name: str | None = None, out_type: Any = dtypes.string
) -> Tensor:
    return SERIALIZE_MANY_SPARSE(*parts(sp_input), out_type=out_type, name=name)


def _deserialized(
    definition: OpDef, serialized: Any, dtype: Any, rank: int | None, name: str | None
) -> SparseTensor:
    found = definition(serialized, dtype=dtype, name=name)
    for part, shape in zip(found, part_shapes(rank)):
        part.set_shape(shape)
    return SparseTensor(*found)


def deserialize_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    return _deserialized(DESERIALIZE_SPARSE, serialized_sparse, dtype, rank, name)


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    return _deserialized(DESERIALIZE_MANY_SPARSE, serialized_sparse, dtype, rank, name)


@SERIALIZE_SPARSE.kernel
def boxed(*arrays: np.ndarray, T: DType, out_type: DType) -> Any:
    """As variants, the three parts are kept as they are."""
    if out_type is dtypes.variant:
        return np.fromiter(arrays, object, 3)
    types = dtypes.int64, T, dtypes.int64
    return [tensors.to_proto(*pair).SerializeToString() for pair in zip(arrays, types)]


@SERIALIZE_MANY_SPARSE.kernel
def boxed_rows(
    indices: np.ndarray, values: np.ndarray, shape: np.ndarray, *, T: DType, out_type: DType
) -> np.ndarray:
    if len(shape) < 2:
        raise invalid(f"Rank of input SparseTensor should be > 1, but saw rank: {len(shape)}")
    check_bounds(indices, shape)
    order = np.argsort(indices[:, 0], kind="stable")
    ends = np.searchsorted(indices[order, 0], np.arange(shape[0] + 1))
    boxes = np.empty((shape[0], 3), object)
    for box, start, end in zip(boxes, ends, ends[1:]):
        row = order[start:end]
        box[:] = boxed(indices[row, 1:], values[row], shape[1:], T=T, out_type=out_type)
    return boxes


def _parsed(data: Any, dtype: DType) -> np.ndarray:
    if isinstance(data, np.ndarray):
        return data
    try:
        proto = protos.TensorProto.FromString(data)
    except DecodeError:
        raise invalid("Could not parse a part of a serialized SparseTensor") from None
    if proto.dtype != dtype.as_datatype_enum:
        raise invalid(
            f"Requested SparseTensor of type {dtype.name} but it was serialized with another"
        )
    return tensors.from_proto(proto)


@DESERIALIZE_SPARSE.kernel
@DESERIALIZE_MANY_SPARSE.kernel
def unboxed(serialized: np.ndarray, *, dtype: DType) -> tuple[np.ndarray, ...]:
    if serialized.shape[-1:] != (3,) or not serialized.size:
        raise invalid(
            f"Need at least one serialized SparseTensor of 3 strings, not shape {serialized.shape}"
        )
    batch, types = serialized.shape[:-1], (dtypes.int64, dtype, dtypes.int64)
    indices, values, shapes = zip(*(map(_parsed, row, types) for row in serialized.reshape(-1, 3)))
    owners = np.array(list(np.ndindex(*batch)), np.int64).repeat(list(map(len, indices)), 0)
    return (
        np.hstack([owners, np.concatenate(indices)]),
        np.concatenate(values),
        np.r_[batch, np.max(shapes, 0)],
    )
