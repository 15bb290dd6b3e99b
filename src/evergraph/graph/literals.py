"""Turns Python and NumPy values into arrays, with TensorFlow's defaults and strictness."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.base.text import as_bytes
from evergraph.formats import tensors
from evergraph.graph.shapes import Dimension, TensorShape

# The kinds of Python value that each kind of dtype takes.
_ACCEPTED_KINDS = {"b": "b", "i": "biu", "u": "biu", "q": "biu", "f": "biuf", "c": "biufc"}


def string_array(values: Any) -> np.ndarray:
    """An object array of bytes: the form that string tensors have."""
    array = np.array(values, dtype=object)
    if set(map(type, array.ravel().tolist())) <= {bytes}:
        return array
    result = np.empty(array.shape, object)
    result.reshape(-1)[:] = [as_bytes(item) for item in array.flat]
    return result


def _plain(value: Any) -> Any:
    """`value` with its Dimensions and shapes as ints and lists."""
    if isinstance(value, Dimension | TensorShape):
        if not TensorShape(value).is_fully_defined():
            kind = (
                "an unknown Dimension"
                if isinstance(value, Dimension)
                else "a partially known TensorShape"
            )
            raise ValueError(
                f"Cannot convert {kind} to a Tensor: {value}. Use tf.shape(x) instead."
            )
        return value.value if isinstance(value, Dimension) else value.as_list()
    if not isinstance(value, list | tuple):
        return value
    if any(isinstance(item, Dimension) and item.value is None for item in value):
        raise TypeError(
            f"Failed to convert object of type {type(value)} to Tensor. Contents: {value}. For a "
            "size that is unknown until the graph runs, use tf.shape(x)[i], or -1 in a reshape."
        )
    return [_plain(item) for item in value]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | range):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _not_convertible(value: Any) -> TypeError:
    hint = (
        "Use -1, not None, for a size to be inferred."
        if any(leaf is None for leaf in _leaves(value))
        else "Consider casting elements to a supported type."
    )
    return TypeError(
        f"Failed to convert object of type {type(value)} to Tensor. Contents: {value!r:.200}. "
        f"{hint}"
    )


def _wrong_type(value: Any, dtype: DType) -> TypeError:
    accepted = _ACCEPTED_KINDS.get(dtype.kind, "SU")
    odd = next((x for x in _leaves(value) if np.asarray(x).dtype.kind not in accepted), value)
    return TypeError(
        f"Expected {dtype.name}, got {odd!r:.200} of type '{type(odd).__name__}' instead."
    )


def _from_python(value: Any, dtype: DType | None) -> np.ndarray:
    is_shape = isinstance(value, TensorShape)
    value = _plain(value)
    try:
        array = np.array(value)
    except UnicodeDecodeError:  # NumPy makes text of bytes that stand beside text.
        array = np.array(value, object)
    except ValueError:
        raise ValueError(
            f"Argument must be a dense tensor: {value!r:.200} has uneven rows."
        ) from None
    if array.dtype.kind in "SUO":
        if dtype not in (None, dtypes.string):
            raise _wrong_type(value, dtype)
        try:
            return string_array(value)
        except TypeError:
            raise _not_convertible(value) from None
    if is_shape and dtype is dtypes.int32 and (largest := max(value, default=0)) > dtype.max:
        raise ValueError(f"The shape does not fit int32: a dimension is too large ({largest}).")
    if dtype is not None:
        if array.size and array.dtype.kind not in _ACCEPTED_KINDS.get(dtype.kind, ""):
            raise _wrong_type(value, dtype)
        return array.astype(dtype.as_numpy_dtype)
    if is_shape or array.dtype == np.int64:
        narrow = array.astype(np.int32)
        return narrow if np.array_equal(narrow, array) else array
    return array.astype(np.float32) if array.dtype == np.float64 else array


def make_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """A new array. NumPy values keep their type or are cast freely; Python's must fit `dtype`."""
    if value is None:
        raise ValueError("None values not supported.")
    if not hasattr(value, "__array__"):
        return _from_python(value, dtype)
    array = np.asarray(value)
    if array.dtype.kind in "SUO":
        return _from_python(array.tolist(), dtype) if array.size else np.empty(array.shape, object)
    if dtype is dtypes.string and array.size:
        raise _wrong_type(value, dtype)
    return array.astype((dtype or dtypes.as_dtype(array.dtype)).as_numpy_dtype, order="C")


def fill_shape(array: np.ndarray, shape: Any, verify_shape: bool = False) -> np.ndarray:
    """The values in `shape`; where they are too few the last one repeats."""
    sizes = tuple(int(size) for size in TensorShape(shape))
    if verify_shape and array.shape != sizes:
        raise TypeError(f"Expected Tensor's shape: {sizes}, got {array.shape}.")
    count = math.prod(sizes)
    if array.size == count:
        return array.reshape(sizes)
    if array.size == 1:
        return np.broadcast_to(array.reshape(()), sizes)
    if array.size > count:
        raise ValueError(
            f"Too many elements provided. Needed at most {count}, but received {array.size}"
        )
    filled = np.full(count, array.flat[-1] if array.size else 0, array.dtype)
    filled[: array.size] = array.flat
    return filled.reshape(sizes)


def make_tensor_proto(
    values: Any, dtype: Any = None, shape: Any = None, verify_shape: bool = False
) -> Any:
    dtype = None if dtype is None else dtypes.as_dtype(dtype).base_dtype
    array = make_array(values, dtype)
    return tensors.to_proto(
        array if shape is None else fill_shape(array, shape, verify_shape), dtype
    )
