"""One large variable kept as several, and the partitioners that choose how many."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    Tensor,
    TensorShape,
    control_dependencies,
    convert_to_tensor,
    name_scope,
    register_tensor_conversion_function,
)
from evergraph.variables.slices import SaveSliceInfo
from evergraph.variables.variable import Variable

Partitioner = Callable[..., list[int]]


class PartitionInfo:
    """Tells an initializer which part of the whole it is filling."""

    def __init__(self, full_shape: list[int], var_offset: list[int]) -> None:
        if len(list(full_shape)) != len(list(var_offset)):
            raise ValueError(f"The offset {var_offset} does not have the rank of {full_shape}.")
        self.full_shape = full_shape
        self.var_offset = var_offset

    def single_slice_dim(self, shape: Any) -> int | None:
        cut = (axis for axis, size in enumerate(shape) if size != self.full_shape[axis])
        return next(cut, None)

    def single_offset(self, shape: Any) -> int:
        axis = self.single_slice_dim(shape)
        return 0 if axis is None else self.var_offset[axis]


class PartitionedVariable:
    """A list of variables that reads as their concatenation."""

    def __init__(
        self, name: str, shape: Any, dtype: Any, variable_list: Any, partitions: list[int]
    ) -> None:
        if not variable_list or any(part._save_slice_info is None for part in variable_list):
            raise ValueError(
                "variable_list may not be empty, and each part must have a save_slice_info."
            )
        wholes = [TensorShape(part._save_slice_info.full_shape) for part in variable_list]
        if len(partitions) != len(TensorShape(shape)) or any(each != shape for each in wholes):
            raise ValueError(
                f"The parts' full shapes must match {shape}, which has a count for each axis."
            )
        if min(partitions) < 1:
            raise ValueError(f"partition values must be positive: {partitions}")
        self.name = name
        self.shape = TensorShape(shape)
        self.dtype = dtypes.as_dtype(dtype)
        self._partitions = list(partitions)
        self._variable_list = sorted(variable_list, key=lambda v: v._save_slice_info.var_offset)

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._variable_list)

    def __len__(self) -> int:
        return len(self._variable_list)

    def get_shape(self) -> TensorShape:
        return self.shape

    def _get_variable_list(self) -> list[Variable]:
        return self._variable_list

    def _get_partitions(self) -> list[int]:
        return self._partitions

    def as_tensor(self) -> Tensor:
        with control_dependencies(None), name_scope(f"{self.name}/ConcatPartitions/"):
            whole = ops.concat(self._variable_list, _cut_axis(self._partitions))
        with control_dependencies(None), name_scope(None):
            return ops.identity(whole, name=self.name)

    def _write(
        self, method: str, value: Any, use_locking: bool, name: str | None, read_value: bool
    ) -> list[Any]:
        if isinstance(value, list) and len(value) == len(self) or hasattr(value, "_variable_list"):
            pieces = list(value)
        else:
            axis = _cut_axis(self._partitions)
            pieces = ops.split(value, [part.shape.as_list()[axis] for part in self], axis)
        return [
            getattr(part, method)(piece, use_locking, name and f"{name}_{index}", read_value)
            for index, (part, piece) in enumerate(zip(self, pieces, strict=True))
        ]

    def assign(
        self, value: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> list[Any]:
        return self._write("assign", value, use_locking, name, read_value)

    def assign_add(
        self, value: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> list[Any]:
        return self._write("assign_add", value, use_locking, name, read_value)

    def assign_sub(
        self, value: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> list[Any]:
        return self._write("assign_sub", value, use_locking, name, read_value)


register_tensor_conversion_function(PartitionedVariable, lambda whole, **_: whole.as_tensor())


def _cut_axis(partitions: list[int]) -> int:
    return next((axis for axis, count in enumerate(partitions) if count > 1), 0)


def _ask(partitioner: Partitioner, shape: TensorShape, dtype: dtypes.DType) -> list[int]:
    if not callable(partitioner):
        raise ValueError(f"Partitioner must be callable, but received: {partitioner!r}")
    counts = partitioner(shape=shape, dtype=dtype)
    if not isinstance(counts, list | tuple) or len(counts) != shape.rank or min(counts) < 1:
        raise ValueError(
            f"Partitioner must return a count of 1 or more for each axis of {shape}, not {counts}."
        )
    if sum(count > 1 for count in counts) > 1:
        raise ValueError(f"Can only slice a variable along one dimension: {shape}, {counts}")
    if any(count > max(size, 1) for count, size in zip(counts, shape.as_list())):
        raise ValueError(f"Cannot slice a variable of shape {shape} into {counts} parts.")
    return [int(count) for count in counts]


def check_same_partitions(whole: PartitionedVariable, partitioner: Partitioner | None) -> None:
    asked = (
        whole._partitions if partitioner is None else _ask(partitioner, whole.shape, whole.dtype)
    )
    if asked != whole._partitions:
        raise ValueError(
            f"Trying to reuse partitioned variable {whole.name}, but specified partitions {asked} "
            f"and found partitions {whole._partitions}."
        )


def create(
    name: str,
    shape: TensorShape,
    dtype: dtypes.DType,
    initializer: Any,
    partitioner: Partitioner,
    get_part: Callable[..., Variable],
) -> PartitionedVariable:
    from_value = initializer is not None and not callable(initializer)
    if from_value:
        initializer = convert_to_tensor(initializer, preferred_dtype=dtype)
        dtype = initializer.dtype.base_dtype
        shape = shape.merge_with(initializer.shape)
    if not shape.is_fully_defined():
        raise ValueError(
            f"Shape of a new partitioned variable ({name}) must be fully defined, but instead "
            f"was {shape}."
        )
    counts, whole = _ask(partitioner, shape, dtype), shape.as_list()
    axis = _cut_axis(counts)
    least, extra = divmod(whole[axis], counts[axis])
    parts = []
    for index in range(counts[axis]):
        offset, sizes = [0] * len(whole), list(whole)
        offset[axis], sizes[axis] = index * least + min(index, extra), least + (index < extra)
        part_name = f"{name}/part_{index}"
        with name_scope(f"{part_name}/PartitionedInitializer"):
            source = ops.slice(initializer, offset, sizes) if from_value else initializer
        part = get_part(part_name, TensorShape(sizes), dtype, source, PartitionInfo(whole, offset))
        part._set_save_slice_info(SaveSliceInfo(name, whole, offset, sizes))
        parts.append(part)
    return PartitionedVariable(name, shape, dtype, parts, counts)


def _along(axis: int, count: int, shape: TensorShape) -> list[int]:
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"Cannot partition variable along axis {axis} when shape is only {shape}")
    counts = [1] * len(shape)
    counts[axis] = max(1, min(count, shape.as_list()[axis]))
    return counts


def _bytes(shape: TensorShape, dtype: dtypes.DType, bytes_per_string: int) -> int:
    each = bytes_per_string if dtype.base_dtype is dtypes.string else dtype.size
    return math.prod(shape.as_list()) * each


def fixed_size_partitioner(num_shards: int, axis: int = 0) -> Partitioner:
    return lambda shape, **unused: _along(axis, num_shards, shape)


def variable_axis_size_partitioner(
    max_shard_bytes: int,
    axis: int = 0,
    bytes_per_string_element: int = 16,
    max_shards: int | None = None,
) -> Partitioner:
    """Makes as few parts as keeps each within `max_shard_bytes`."""
    if max_shard_bytes < 1 or (max_shards is not None and max_shards < 0):
        raise ValueError("max_shard_bytes and max_shards must be positive.")

    def partition(shape: TensorShape, dtype: dtypes.DType) -> list[int]:
        rows = shape.as_list()[axis]
        row_bytes = _bytes(shape, dtype, bytes_per_string_element) / max(rows, 1)
        count = math.ceil(rows / max(1, max_shard_bytes // max(row_bytes, 1)))
        return _along(axis, min(count, max_shards or count), shape)

    return partition


def min_max_variable_partitioner(
    max_partitions: int = 1,
    axis: int = 0,
    min_slice_size: int = 256 << 10,
    bytes_per_string_element: int = 16,
) -> Partitioner:
    """Makes parts of about `min_slice_size` bytes, but no more than `max_partitions`."""

    def partition(shape: TensorShape, dtype: dtypes.DType) -> list[int]:
        count = math.ceil(_bytes(shape, dtype, bytes_per_string_element) / min_slice_size)
        return _along(axis, min(count, max_partitions), shape)

    return partition
