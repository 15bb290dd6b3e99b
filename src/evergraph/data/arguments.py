"""Turns the arguments of dataset methods into the inputs of their ops."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.data import specs
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, is_tensor
from evergraph.ops.random.streams import LARGEST_SEED, get_seed
from evergraph.ops.static import static_shape, static_value


def count(value: Any, name: str, default: int | None = None) -> Tensor:
    value = default if value is None else value
    if is_tensor(value) and value.dtype.is_integer:
        return ops.cast(value, dtypes.int64)
    return convert_to_tensor(value, dtypes.int64, name)


def flag(value: Any, name: str) -> Tensor:
    return convert_to_tensor(value if is_tensor(value) else bool(value), dtypes.bool, name)


def text(value: Any, name: str) -> Tensor:
    return convert_to_tensor("" if value is None else value, dtypes.string, name)


def seeds(seed: Any) -> tuple[Tensor, Tensor]:
    """Two zeros mean that there is no seed."""
    if not is_tensor(seed):
        first, second = get_seed(seed)
        return count(first, "seed", 0), count(second, "seed2", 0)
    first, second = get_seed(1)[0], count(seed, "seed2")
    if first == 0:
        largest = count(LARGEST_SEED, "largest")
        second = ops.where(ops.equal(second, 0), largest, second)
    return count(first, "seed"), second


def whole_batch_size(batch_size: Tensor, drop_remainder: Tensor) -> int | None:
    """The size that every batch is known to have."""
    size = static_value(batch_size)
    is_known = static_value(drop_remainder) and size is not None and size.ndim == 0 and size > 0
    return int(size) if is_known else None


def shape_vector(shape: Any) -> Tensor:
    """A shape as a tensor, with -1 for each size that is left open."""
    if is_tensor(shape):
        if shape.shape.rank not in (1, None):
            raise ValueError(
                f"Padded shape {shape} must be a 1-D tensor of tf.int64 values, but its shape was "
                f"{shape.shape}."
            )
        return count(shape, "shape")
    if isinstance(shape, TensorShape) or shape is None:
        shape = TensorShape(shape).as_list()
    sizes = list(shape) if hasattr(shape, "__iter__") else [shape]
    if any(map(is_tensor, sizes)):
        return ops.stack([count(size, "size", -1) for size in sizes])
    sizes = [getattr(size, "value", size) for size in sizes]
    return ops.constant([-1 if size is None else size for size in sizes], dtypes.int64)


def padded_shapes(element_spec: Any, given: Any) -> tuple[list[Tensor], Any]:
    """The shapes to pad to, and the specs of a padded element."""
    flat = nest.flatten(element_spec)
    if not all(isinstance(spec, specs.TensorSpec) for spec in flat):
        raise TypeError("Batching of padded sparse tensors is not currently supported")
    shapes = [s.shape for s in flat] if given is None else specs.parts_like(element_spec, given)
    vectors, padded = list(map(shape_vector, shapes)), []
    for spec, vector in zip(flat, vectors):
        shape = static_shape(vector)
        pairs = zip(shape.sizes or (), spec.shape.sizes or ())
        is_smaller = any(None not in pair and pair[0] < pair[1] for pair in pairs)
        if is_smaller or len({shape.rank, spec.shape.rank} - {None}) > 1:
            raise ValueError(
                f"The padded shape {shape} is not compatible with the corresponding input "
                f"component shape {spec.shape}."
            )
        padded.append(spec.with_shape(shape))
    return vectors, nest.pack_sequence_as(element_spec, padded)


def padding_values(element_spec: Any, given: Any) -> list[Tensor]:
    flat = nest.flatten(element_spec)
    values = [None] * len(flat) if given is None else specs.parts_like(element_spec, given)
    tensors = []
    for spec, value in zip(flat, values):
        if value is None:
            value = "" if spec.dtype is dtypes.string else spec.dtype.as_numpy_dtype(0)
        tensor = convert_to_tensor(value, name="padding_value", preferred_dtype=spec.dtype)
        if tensor.shape.rank not in (0, None):
            raise ValueError(f"Padding value should be a scalar, but is not: {tensor}")
        if tensor.dtype.base_dtype is not spec.dtype:
            raise TypeError(
                f"Padding value tensor ({tensor}) does not match output type: {spec.dtype}"
            )
        tensors.append(tensor)
    return tensors
