"""What branches and loops can carry, taken apart into tensors and put together again."""

from collections.abc import Iterator
from typing import Any

from evergraph.base import nest
from evergraph.graph import IndexedSlices, SparseTensor, Tensor, convert_to_tensor
from evergraph.ops.control.tensor_array import TensorArray


def is_composite(value: Any) -> bool:
    return isinstance(value, TensorArray) or nest.is_composite(value)


def converted(value: Any, like: Any = None) -> Any:
    """A tensor or a composite. A Python number takes the type of `like` if it fits."""
    if is_composite(value):
        return value
    return convert_to_tensor(value, preferred_dtype=getattr(like, "dtype", None))


def parts(value: Any) -> list[Tensor]:
    if isinstance(value, TensorArray):
        return [value.flow]
    if isinstance(value, SparseTensor):
        return [value.indices, value.values, value.dense_shape]
    if isinstance(value, IndexedSlices):
        fields = value.values, value.indices, value.dense_shape
        return [convert_to_tensor(each) for each in fields if each is not None]
    return nest.flatten(value, expand_composites=True)


def rebuilt(like: Any, tensors: Iterator[Tensor]) -> Any:
    """A value of the same kind as `like`, from as many of `tensors` as it takes."""
    if isinstance(like, TensorArray):
        return like.with_flow(next(tensors))
    if isinstance(like, SparseTensor):
        return SparseTensor(next(tensors), next(tensors), next(tensors))
    if isinstance(like, IndexedSlices):
        values, indices = next(tensors), next(tensors)
        return IndexedSlices(values, indices, None if like.dense_shape is None else next(tensors))
    return nest.map_structure(lambda _: next(tensors), like, expand_composites=True)


def kind_of(value: Any) -> str:
    return "Tensor" if isinstance(value, Tensor) else type(value).__name__
