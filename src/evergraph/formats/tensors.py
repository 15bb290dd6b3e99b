"""NumPy arrays to and from TensorProto, and to and from the raw bytes that files hold.

Strings are object arrays of bytes. NumPy has no bfloat16, so float32 carries its values.
"""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.formats import limits, protos
from evergraph.formats.coding import read_varints

# The TensorProto field that holds a type's values, and that field's own type.
_FIELDS: dict[DType, tuple[str, Any]] = {
    dtypes.float32: ("float_val", np.float32),
    dtypes.float64: ("double_val", np.float64),
    dtypes.float16: ("half_val", np.int32),
    dtypes.bfloat16: ("half_val", np.int32),
    dtypes.complex64: ("scomplex_val", np.float32),
    dtypes.complex128: ("dcomplex_val", np.float64),
    dtypes.int64: ("int64_val", np.int64),
    dtypes.uint32: ("uint32_val", np.uint32),
    dtypes.uint64: ("uint64_val", np.uint64),
    dtypes.bool: ("bool_val", np.bool_),
    dtypes.string: ("string_val", np.object_),
}


def _field(dtype: DType) -> tuple[str, Any]:
    if not dtype.is_numpy_compatible:
        raise TypeError(f"A tensor of type {dtype.name} has no stored value.")
    return _FIELDS.get(dtype, ("int_val", np.int32))


def string_array(values: Iterable[Any]) -> np.ndarray:
    """A vector of bytes objects, from bytes or text."""
    items = [_as_bytes(value) for value in values]
    array = np.empty(len(items), object)
    array[:] = items
    return array


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise TypeError(f"Expected binary or unicode string, got {value!r}")


def stored_type(dtype: DType) -> np.dtype:
    """The NumPy type of a numeric tensor's raw bytes."""
    return np.dtype(np.uint16 if dtype is dtypes.bfloat16 else dtype.as_numpy_dtype)


def to_stored(array: np.ndarray, dtype: DType) -> np.ndarray:
    """The array as `stored_type`; a copy only where the type differs."""
    array = np.asarray(array, dtype.as_numpy_dtype)
    if dtype is not dtypes.bfloat16:
        return array
    bits = array.view(np.uint32).astype(np.uint64)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(array), 0x7FC0, nearest_even).astype(np.uint16)


def from_stored(array: np.ndarray, dtype: DType) -> np.ndarray:
    if dtype is dtypes.bfloat16:
        return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array


def shape_to_proto(shape: Iterable[int | None] | None) -> Any:
    """A TensorShapeProto; None stands for an unknown rank or size."""
    proto = protos.TensorShapeProto(unknown_rank=shape is None)
    for size in () if shape is None else shape:
        proto.dim.add(size=-1 if size is None else int(size))
    return proto


def shape_from_proto(proto: Any) -> tuple[int | None, ...] | None:
    if proto.unknown_rank:
        return None
    return tuple(None if dim.size < 0 else dim.size for dim in proto.dim)


def checked_shape(proto: Any, dtype: DType) -> tuple[int, ...]:
    """The sizes of a stored tensor; ValueError if they are unknown or past the limits."""
    shape = tuple(dim.size for dim in proto.dim)
    if len(shape) > limits.RANK:
        raise ValueError(f"a tensor has {len(shape)} dimensions, past the limit of {limits.RANK}")
    if proto.unknown_rank or any(size < 0 for size in shape):
        raise ValueError(f"a tensor's shape {list(shape)} is not fully defined")
    if math.prod(size or 1 for size in shape) * dtype.size > limits.TENSOR_BYTES:
        raise ValueError(f"a tensor of shape {list(shape)} is past the limit of 1 TiB")
    return shape


def to_proto(array: Any, dtype: Any = None) -> Any:
    """A TensorProto, laid out as TensorFlow's Python lays it out."""
    if not isinstance(array, np.ndarray):
        # Through object, since NumPy's own string types drop trailing NULs.
        probe = np.asarray(array)
        array = np.asarray(array, object) if probe.dtype.kind in "SU" else probe
    dtype = dtypes.as_dtype(array.dtype if dtype is None else dtype).base_dtype
    field, _ = _field(dtype)
    proto = protos.TensorProto(
        dtype=dtype.as_datatype_enum, tensor_shape=shape_to_proto(array.shape)
    )
    always_typed = field in ("half_val", "bool_val", "string_val") or dtype.is_complex
    if array.size > 1 and not any(array.strides):  # A reader repeats the last value.
        set_typed_values(proto, array[(slice(1),) * array.ndim], dtype)
    elif array.size > 1 and not always_typed:
        proto.tensor_content = to_stored(array, dtype).tobytes()
    else:
        set_typed_values(proto, array, dtype)
    return proto


def set_typed_values(proto: Any, array: np.ndarray, dtype: DType) -> None:
    """Puts an array's elements in a TensorProto's repeated field for `dtype`."""
    field, field_type = _field(dtype)
    if dtype is dtypes.string:
        proto.string_val.extend(_as_bytes(value) for value in array.flat)
        return
    flat = np.ascontiguousarray(to_stored(array, dtype)).reshape(-1)
    if field == "half_val":
        flat = flat.view(np.uint16)
    elif dtype.is_complex:
        flat = flat.view(field_type)
    for start in range(0, flat.size, 1 << 16):
        getattr(proto, field).extend(flat[start : start + (1 << 16)].tolist())


def typed_values(proto: Any, dtype: DType) -> np.ndarray:
    """The vector that a TensorProto holds in the repeated field for `dtype`."""
    field, field_type = _field(dtype)
    if dtype is dtypes.string:
        return string_array(proto.string_val)
    values = np.array(getattr(proto, field), field_type)
    if field == "half_val":
        return from_stored(values.astype(np.uint16).view(stored_type(dtype)), dtype)
    if dtype.is_complex:
        if values.size % 2:
            raise ValueError("a complex tensor has an odd count of parts")
        return values.view(dtype.as_numpy_dtype)
    return values.astype(dtype.as_numpy_dtype, copy=False)


def from_proto(tensor: Any) -> np.ndarray:
    """A TensorProto's value, as a new array. Where typed values are too few, the last repeats."""
    dtype = dtypes.as_dtype(tensor.dtype).base_dtype
    _field(dtype)
    shape = checked_shape(tensor.tensor_shape, dtype)
    count = math.prod(shape)
    if content := tensor.tensor_content:
        if dtype is dtypes.string:
            return _packed_strings(content, count).reshape(shape)
        if len(content) != count * dtype.size:
            raise ValueError(
                f"a {dtype.name} tensor of shape {list(shape)} has {len(content)} bytes of content"
            )
        return from_stored(np.frombuffer(content, stored_type(dtype)).copy(), dtype).reshape(shape)
    values = typed_values(tensor, dtype)
    if values.size >= count:
        return values[:count].reshape(shape)
    if count * values.itemsize > limits.REPEATED_CONSTANT_BYTES:
        raise ValueError(f"a constant of shape {list(shape)} is past the limit of 16 GiB")
    last = values[-1] if values.size else b"" if dtype is dtypes.string else 0
    # np.zeros leaves its pages untouched, which matters for large initial values.
    array = np.zeros(count, values.dtype)
    if dtype is dtypes.string or any(np.asarray(last).tobytes()):
        array.fill(last)
    array[: values.size] = values
    return array.reshape(shape)


def _packed_strings(content: bytes, count: int) -> np.ndarray:
    """Strings as TensorFlow's runtime packs them: all the varint lengths, then all the bytes."""
    lengths, position = read_varints(content, count)
    return split_strings(content[position:], lengths)


def split_strings(joined: bytes, lengths: list[int]) -> np.ndarray:
    if sum(lengths) != len(joined):
        raise ValueError("the lengths of a tensor's strings do not add up to its size")
    ends = itertools.accumulate(lengths)
    return string_array(joined[end - length : end] for end, length in zip(ends, lengths))
