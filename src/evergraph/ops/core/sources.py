"""Where values enter a graph: constants and placeholders."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.graph import (
    OpDef,
    Operation,
    ShapeLike,
    Tensor,
    TensorLike,
    TensorShape,
    attr,
    has_dtype,
    register_tensor_conversion_function,
)
from evergraph.graph.literals import fill_shape, make_array
from evergraph.ops.values import from_numpy, type_name

__all__ = ["constant", "placeholder", "placeholder_with_default"]

CONST = OpDef("Const() -> dtype", value=attr.TENSOR, dtype=attr.TYPE)
CONST.no_gradient()


def constant(
    value: TensorLike,
    dtype: Any = None,
    shape: ShapeLike | None = None,
    name: str | None = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A tensor that always has this value. With `shape`, a scalar fills it."""
    if has_dtype(value):
        raise TypeError(
            f"tf.constant wants a Python or NumPy value, not {value!r}. Use it as it is."
        )
    dtype = None if dtype is None else dtypes.as_dtype(dtype).base_dtype
    array = make_array(value, dtype)
    if shape is not None:
        array = fill_shape(array, shape, verify_shape)
    return CONST(value=array, dtype=dtype or dtypes.as_dtype(array.dtype), name=name)


@CONST.shape
def _(*, value: np.ndarray) -> Any:
    return value.shape


@CONST.kernel
def _(*, value: np.ndarray, dtype: DType) -> Any:
    return from_numpy(value, dtype)


def _first_tensor(items: Any) -> Any:
    for item in items:
        if type(item) in (int, float):
            continue
        found = _first_tensor(item) if isinstance(item, list | tuple) else item
        if has_dtype(found):
            return found
    return None


def _convert_literal(value: Any, dtype: DType | None, name: str | None, as_ref: bool) -> Tensor:
    """A constant, or a stack if tensors stand among the elements."""
    if (
        isinstance(value, np.ndarray)
        and value.dtype == object
        and value.size
        and has_dtype(value.flat[0])
    ):
        value = value.tolist()
    inner = _first_tensor(value) if isinstance(value, list | tuple) else None
    if inner is None:
        return constant(value, dtype, name=name)
    if dtype is not None and len({x.dtype.base_dtype for x in value if has_dtype(x)}) > 1:
        value = [ops.cast(each, dtype) for each in value]
    packed = ops.stack(list(value), name=name or "packed")
    return packed if dtype in (None, packed.dtype) else ops.cast(packed, dtype)


register_tensor_conversion_function(object, _convert_literal, priority=200)

PLACEHOLDER = OpDef("Placeholder() -> dtype", shape=attr.SHAPE(None))
PLACEHOLDER_WITH_DEFAULT = OpDef(
    "PlaceholderWithDefault(input: dtype) -> dtype", forwards=True, shape=attr.SHAPE
)


def placeholder(dtype: Any, shape: ShapeLike | None = None, name: str | None = None) -> Tensor:
    """A tensor whose value each run must feed. A size of None in `shape` is left open."""
    return PLACEHOLDER(dtype=dtype, shape=TensorShape(shape), name=name)


def placeholder_with_default(
    input: TensorLike, shape: ShapeLike, name: str | None = None
) -> Tensor:
    """A tensor that gives `input` unless a run feeds it."""
    return PLACEHOLDER_WITH_DEFAULT(input, shape=TensorShape(shape), name=name)


@PLACEHOLDER.shape
def _(*, shape: TensorShape) -> TensorShape:
    return shape


@PLACEHOLDER.kernel
def _(*, op: Operation, dtype: DType, shape: TensorShape) -> None:
    wanted = f" and shape {shape.bracketed()}" if shape.sizes else ""
    raise errors.InvalidArgumentError.of(
        f"You must feed a value for placeholder tensor '{op.name}' with dtype "
        f"{type_name(dtype)}{wanted}. What this run fetches depends on it: add it to feed_dict."
    )


@PLACEHOLDER_WITH_DEFAULT.shape
def _(default: Tensor, *, shape: TensorShape) -> TensorShape:
    default.shape.assert_is_compatible_with(shape)
    return shape


PLACEHOLDER_WITH_DEFAULT.kernel(lambda default: default)
PLACEHOLDER_WITH_DEFAULT.gradient(lambda op, grad: grad)
