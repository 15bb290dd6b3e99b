"""RaggedTensor, and the value that a run gives for one."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.data.specs import Spec
from evergraph.graph import (
    SparseTensor,
    Tensor,
    TensorShape,
    control_dependencies,
    convert_to_tensor,
    register_tensor_conversion_function,
)
from evergraph.graph.overloading import OVERLOADS, Overloading
from evergraph.session.conversions import register_session_run_conversion_functions


class _Rows:
    values: Any
    row_splits: Any

    def __init__(self, values: Any, row_splits: Any) -> None:
        self.values, self.row_splits = values, row_splits

    dtype = property(lambda self: self.values.dtype)
    ragged_rank = property(lambda self: len(self.nested_row_splits))

    @property
    def flat_values(self) -> Any:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        return self.row_splits, *getattr(self.values, "nested_row_splits", ())

    def _components(self) -> list[Any]:
        return [self.flat_values, *self.nested_row_splits]

    @classmethod
    def _with_components(cls, components: Any) -> Any:
        return functools.reduce(cls, components[:0:-1], components[0])


class RaggedTensorValue(_Rows):
    @property
    def shape(self) -> tuple[Any, ...]:
        return len(self.row_splits) - 1, None, *self.values.shape[1:]

    def to_list(self) -> list[Any]:
        items = (
            self.values.to_list()
            if isinstance(self.values, RaggedTensorValue)
            else self.values.tolist()
        )
        return [items[a:b] for a, b in zip(self.row_splits, self.row_splits[1:])]

    def __str__(self) -> str:
        return f"<tf.RaggedTensorValue {self.to_list()}>"

    def __repr__(self) -> str:
        return f"tf.RaggedTensorValue(values={self.values!r}, row_splits={self.row_splits!r})"


def as_ragged_or_tensor(value: Any, dtype: Any = None) -> Any:
    if isinstance(value, RaggedTensorValue):
        return RaggedTensor(
            as_ragged_or_tensor(value.values, dtype), as_partition(value.row_splits)
        )
    return value if isinstance(value, RaggedTensor) else convert_to_tensor(value, dtype)


def as_partition(vector: Any) -> Tensor:
    tensor = convert_to_tensor(vector, preferred_dtype=dtypes.int64)
    if tensor.dtype.base_dtype not in (dtypes.int32, dtypes.int64):
        raise ValueError(f"A row partition must have dtype int32 or int64, not {tensor.dtype.name}")
    tensor.shape.assert_has_rank(1)
    return tensor


def count_rows(value: Any, dtype: Any = dtypes.int64) -> Tensor:
    if isinstance(value, RaggedTensor):
        return value.nrows(dtype)
    known = value.shape[0].value
    return ops.shape(value, out_type=dtype)[0] if known is None else ops.constant(known, dtype)


def splits_of(lengths: Tensor) -> Tensor:
    return ops.pad(ops.cumsum(lengths), [[1, 0]])


def row_splits_to_segment_ids(splits: Any, name: Any = None, out_type: Any = None) -> Tensor:
    splits = as_partition(splits)
    ids = ops.searchsorted(splits[1:], ops.range(splits[-1]), "right", splits.dtype.base_dtype)
    ids.set_shape([None])
    return ops.cast(ids, out_type or splits.dtype)


def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None, name: Any = None
) -> Tensor:
    ids = as_partition(segment_ids)
    if num_segments is None:
        num_segments = ops.reduce_max(ops.pad(ids + 1, [[1, 0]]))
    lengths = ops.unsorted_segment_sum(ops.ones_like(ids), ids, num_segments)
    return ops.cast(splits_of(lengths), out_type or ids.dtype)


class RaggedTensor(_Rows, Overloading):
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`. `overloads.py` gives it arithmetic."""

    __array_priority__ = 101

    def __init__(self, values: Any, row_splits: Any, internal: bool = True) -> None:
        super().__init__(values, row_splits)

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, name: Any = None, validate: bool = True
    ) -> "RaggedTensor":
        values, splits = as_ragged_or_tensor(values), as_partition(row_splits)
        values.shape.with_rank_at_least(1)
        if validate:
            ends = ops.equal(splits[0], 0) & ops.equal(splits[-1], count_rows(values, splits.dtype))
            is_valid = ends & ops.reduce_all(splits[1:] >= splits[:-1])
            problem = "Arguments do not form a valid RaggedTensor. The rows split the values at"
            with control_dependencies([ops.Assert(is_valid, [problem, splits])]):
                splits = ops.identity(splits)
        return cls(values, splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, name: Any = None, validate: bool = True
    ) -> "RaggedTensor":
        return cls.from_row_splits(values, splits_of(as_partition(row_lengths)), name, validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, name: Any = None, validate: bool = True
    ) -> "RaggedTensor":
        values, starts = as_ragged_or_tensor(values), as_partition(row_starts)
        splits = ops.concat([starts, [count_rows(values, starts.dtype)]], 0)
        return cls.from_row_splits(values, splits, name, validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, name: Any = None, validate: bool = True
    ) -> "RaggedTensor":
        return cls.from_row_splits(
            values, ops.pad(as_partition(row_limits), [[1, 0]]), name, validate
        )

    @classmethod
    def from_value_rowids(
        cls,
        values: Any,
        value_rowids: Any,
        nrows: Any = None,
        name: Any = None,
        validate: bool = True,
    ) -> "RaggedTensor":
        ids = as_partition(value_rowids)
        checks = (
            [ops.assert_less_equal(ids[:-1], ids[1:], message="value_rowids must be sorted")]
            if validate
            else []
        )
        with control_dependencies(checks):
            splits = segment_ids_to_row_splits(ids, nrows)
        return cls.from_row_splits(values, splits, name, validate)

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Any, name: Any = None, validate: bool = True
    ) -> Any:
        for splits in reversed(nested_row_splits):
            flat_values = cls.from_row_splits(flat_values, splits, name, validate)
        return as_ragged_or_tensor(flat_values)

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Any, name: Any = None, validate: bool = True
    ) -> Any:
        splits = [splits_of(as_partition(each)) for each in nested_row_lengths]
        return cls.from_nested_row_splits(flat_values, splits, name, validate)

    @classmethod
    def from_nested_value_rowids(
        cls, flat_values: Any, nested_value_rowids: Any, nested_nrows: Any = None, name: Any = None,
        validate: bool = True,
    ) -> Any:  # fmt: skip
        counts = nested_nrows or [None] * len(nested_value_rowids)
        for ids, count in reversed(list(zip(nested_value_rowids, counts, strict=True))):
            flat_values = cls.from_value_rowids(flat_values, ids, count, name, validate)
        return as_ragged_or_tensor(flat_values)

    @classmethod
    def from_tensor(
        cls, tensor: Any, lengths: Any = None, padding: Any = None, ragged_rank: int = 1,
        name: Any = None, row_splits_dtype: Any = dtypes.int64,
    ) -> "RaggedTensor":  # fmt: skip
        if lengths is not None and padding is not None:
            raise ValueError("Specify lengths or padding, but not both")
        tensor = convert_to_tensor(tensor)
        tensor.shape.with_rank_at_least(ragged_rank + 1)
        sizes = ops.shape(tensor, out_type=row_splits_dtype)
        if ragged_rank > 1 or (lengths is None and padding is None):
            values: Any = ops.reshape(tensor, ops.concat([[sizes[0] * sizes[1]], sizes[2:]], 0))
            values.set_shape(TensorShape([None]).concatenate(tensor.shape[2:]))
            if ragged_rank > 1:
                values = cls.from_tensor(
                    values, lengths, padding, ragged_rank - 1, name, row_splits_dtype
                )
            splits = ops.range(sizes[0] + 1) * sizes[1]
            splits.set_shape([tensor.shape[0] + 1])
            return cls(values, splits)
        if padding is not None:
            is_kept = ops.not_equal(tensor, convert_to_tensor(padding, tensor.dtype))
            is_kept = ops.reduce_any(is_kept, ops.range(2, ops.rank(tensor)))
            ends = ops.cast(is_kept, row_splits_dtype) * (ops.range(sizes[1]) + 1)
            lengths = ops.reduce_max(ends, 1)
        lengths = ops.clip_by_value(ops.cast(lengths, row_splits_dtype), 0, sizes[1])
        mask = ops.sequence_mask(lengths, sizes[1])
        mask.set_shape([None, None])
        return cls(ops.boolean_mask(tensor, mask), splits_of(lengths))

    @classmethod
    def from_sparse(
        cls, st_input: Any, name: Any = None, row_splits_dtype: Any = dtypes.int64
    ) -> "RaggedTensor":
        if st_input.dense_shape.shape[0].value not in (None, 2):
            raise ValueError("rank(st_input) must be 2.")
        rows, columns = st_input.indices[:, 0], st_input.indices[:, 1]
        splits = segment_ids_to_row_splits(rows, st_input.dense_shape[0])
        expected = ops.range(count_rows(rows)) - ops.gather(splits, rows)
        check = ops.assert_equal(columns, expected, message="SparseTensor is not right-ragged")
        with control_dependencies([check]):
            return cls(st_input.values, ops.identity(ops.cast(splits, row_splits_dtype)))

    graph = property(lambda self: self.row_splits.graph)

    @property
    def shape(self) -> TensorShape:
        return TensorShape([self.row_splits.shape[0] - 1, None]).concatenate(self.values.shape[1:])

    def nrows(self, out_type: Any = None, name: Any = None) -> Tensor:
        return count_rows(self.row_splits, out_type or self.row_splits.dtype) - 1

    def row_starts(self, name: Any = None) -> Tensor:
        return self.row_splits[:-1]

    def row_limits(self, name: Any = None) -> Tensor:
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1, name: Any = None) -> Any:
        axis = axis + len(self.shape) if axis < 0 else axis
        if axis <= 1:
            return self.row_limits() - self.row_starts() if axis else self.nrows()
        if isinstance(self.values, RaggedTensor):
            return self.with_values(self.values.row_lengths(axis - 1))
        sizes = ops.shape(self.values, out_type=self.row_splits.dtype)
        return self.with_values(ops.fill(sizes[: axis - 1], sizes[axis - 1]))

    def value_rowids(self, name: Any = None) -> Tensor:
        return row_splits_to_segment_ids(self.row_splits)

    def nested_row_lengths(self, name: Any = None) -> tuple[Tensor, ...]:
        return tuple(splits[1:] - splits[:-1] for splits in self.nested_row_splits)

    def nested_value_rowids(self, name: Any = None) -> tuple[Tensor, ...]:
        return tuple(map(row_splits_to_segment_ids, self.nested_row_splits))

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Tensor:
        longest = [ops.reduce_max(ops.pad(each, [[1, 0]])) for each in self.nested_row_lengths()]
        inner = ops.shape(self.flat_values, out_type=self.row_splits.dtype)[1:]
        sizes = ops.cast(ops.concat([[self.nrows(), *longest], inner], 0), out_type or inner.dtype)
        return sizes if axis is None else ops.gather(sizes, axis)

    def with_values(self, new_values: Any) -> "RaggedTensor":
        return RaggedTensor(as_ragged_or_tensor(new_values), self.row_splits)

    def with_flat_values(self, new_values: Any) -> "RaggedTensor":
        return self._with_components([as_ragged_or_tensor(new_values), *self.nested_row_splits])

    def with_row_splits_dtype(self, dtype: Any) -> "RaggedTensor":
        splits = [ops.cast(each, dtype) for each in self.nested_row_splits]
        return self._with_components([self.flat_values, *splits])

    def positions(self) -> tuple[Tensor, Tensor]:
        """The row and the column of each of the values."""
        rows = self.value_rowids()
        return rows, ops.range(self.row_splits[-1]) - ops.gather(self.row_splits, rows)

    def to_tensor(self, default_value: Any = None, name: Any = None) -> Tensor:
        is_nested = isinstance(self.values, RaggedTensor)
        values = self.values.to_tensor(default_value) if is_nested else self.values
        blank = (
            ops.zeros([], self.dtype)
            if default_value is None
            else convert_to_tensor(default_value, self.dtype)
        )
        filler = ops.broadcast_to(blank, ops.concat([[1], ops.shape(values)[1:]], 0))
        places = self.row_starts()[:, None] + ops.range(self.bounding_shape()[1])
        places = ops.where_v2(places < self.row_limits()[:, None], places, self.row_splits[-1])
        dense = ops.gather(ops.concat([values, filler], 0), places, name=name)
        dense.set_shape(self.shape)
        return dense

    def to_sparse(self, name: Any = None) -> SparseTensor:
        whole = self.with_row_splits_dtype(dtypes.int64)
        rows, columns = whole.positions()
        outer = ops.stack([rows, columns], 1)
        if whole.values.shape.rank == 1:
            return SparseTensor(outer, whole.values, whole.bounding_shape())
        is_nested = isinstance(whole.values, RaggedTensor)
        inner = (whole.values if is_nested else self.from_tensor(whole.values)).to_sparse()
        indices = ops.concat([ops.gather(outer, inner.indices[:, 0]), inner.indices[:, 1:]], 1)
        return SparseTensor(indices, inner.values, whole.bounding_shape())

    def to_list(self) -> list[Any]:
        raise ValueError(
            "RaggedTensor.to_list() is only supported in eager mode; in graph mode, evaluate the "
            "RaggedTensor first and then use RaggedTensorValue.to_list()."
        )

    def __getitem__(self, key: Any) -> Any:
        return OVERLOADS["getitem"](self, key if isinstance(key, tuple) else (key,))

    def __iter__(self) -> NoReturn:
        raise TypeError("A RaggedTensor is not iterable: its rows are known only when it runs.")

    def __bool__(self) -> bool:
        raise TypeError("RaggedTensor may not be used as a boolean.")

    def __repr__(self) -> str:
        return f"tf.RaggedTensor(values={self.values}, row_splits={self.row_splits})"

    @property
    def _type_spec(self) -> "RaggedTensorSpec":
        return RaggedTensorSpec(self.shape, self.dtype, self.ragged_rank, self.row_splits.dtype)

    @property
    def _variant_tensor(self) -> Tensor:
        return ops.stack([ops.serialize_tensor(each) for each in self._components()])


class RaggedTensorSpec(Spec):
    """In a dataset, a ragged tensor travels as its serialized parts."""

    value_type = RaggedTensor
    flat_dtype = dtypes.string

    def __init__(
        self, shape: Any = None, dtype: Any = dtypes.float32, ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> None:  # fmt: skip
        self.shape, self.dtype = TensorShape(shape), dtypes.as_dtype(dtype).base_dtype
        self.ragged_rank = len(self.shape) - 1 if ragged_rank is None else ragged_rank
        self.row_splits_dtype = dtypes.as_dtype(row_splits_dtype)

    @property
    def flat_shape(self) -> TensorShape:
        return TensorShape([self.ragged_rank + 1])

    def built(self, make: Callable[[int, Any, Any], Tensor]) -> Any:
        """A ragged tensor whose parts `make` gives, from their number, dtype and shape."""
        inner = TensorShape([None]).concatenate(self.shape[self.ragged_rank + 1 :])
        splits = [make(at + 1, self.row_splits_dtype, [None]) for at in range(self.ragged_rank)]
        return RaggedTensor._with_components([make(0, self.dtype, inner), *splits])

    def to_value(self, tensor: Tensor) -> RaggedTensor:
        return self.built(
            lambda at, dtype, shape: ops.ensure_shape(ops.parse_tensor(tensor[at], dtype), shape)
        )

    def __repr__(self) -> str:
        return f"RaggedTensorSpec({self.shape!r}, {self.dtype!r}, {self.ragged_rank})"


def _feeds(key: RaggedTensor, value: Any) -> list[tuple[Tensor, np.ndarray]]:
    if not isinstance(value, RaggedTensorValue) or value.ragged_rank != key.ragged_rank:
        raise TypeError(
            f"Feed a RaggedTensorValue with {key.ragged_rank} ragged axes for {key}, as "
            f"tf.ragged.constant_value makes; got {value!r:.200}."
        )
    return list(zip(key._components(), value._components()))


def _refuse(value: RaggedTensor, **options: Any) -> NoReturn:
    raise TypeError(
        "This op takes no RaggedTensor. Pad it with `to_tensor()`, or apply the op to its values "
        "with tf.ragged.map_flat_values."
    )


register_tensor_conversion_function(RaggedTensor, _refuse, priority=0)
register_session_run_conversion_functions(
    RaggedTensor,
    lambda ragged: (ragged._components(), RaggedTensorValue._with_components),
    _feeds,
    RaggedTensor._components,
)
