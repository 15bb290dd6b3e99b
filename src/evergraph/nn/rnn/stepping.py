"""What the functions that run a cell over a sequence share."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.keras.layers.calls import map_leaves
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.nn.rnn.base import RNNCell
from evergraph.ops.arrays.common import size_along


def as_tensors(structure: Any) -> Any:
    def converted(value: Any) -> Any:
        return value if isinstance(value, ops.TensorArray) else convert_to_tensor(value)

    return map_leaves(converted, structure)


def transpose_batch_time(x: Any) -> Tensor:
    x = convert_to_tensor(x)
    if x.shape.rank is None:
        return ops.transpose(x, ops.concat([[1, 0], ops.range(2, ops.rank(x))], 0))
    return x if x.shape.rank < 2 else ops.transpose(x, [1, 0, *range(2, x.shape.rank)])


def best_effort_input_batch_size(flat_input: list[Tensor]) -> Any:
    """The batch size of time-major tensors."""
    known = (x.shape[1].value for x in flat_input)
    return next((size for size in known if size is not None), None) or size_along(flat_input[0], 1)


def first_state(cell: Any, initial_state: Any, batch_size: Any, dtype: Any) -> Any:
    if initial_state is not None:
        return as_tensors(initial_state)
    if not dtype:
        raise ValueError("If there is no initial_state, you must give a dtype.")
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)
    return cell.zero_state(batch_size, dtype)


def output_dtype(state: Any, dtype: Any) -> Any:
    kinds = {x.dtype.base_dtype for x in nest.flatten(state)}
    floating = {kind for kind in kinds if kind.is_floating}
    if dtype is None and len(floating or kinds) > 1:
        raise ValueError(
            "State has tensors of different inferred_dtypes. Unable to infer a single "
            "representative dtype: give `dtype`."
        )
    return dtype or next(iter(floating or kinds), None)


def step(cell: Any, inputs: Any, state: Any) -> tuple[Any, Any]:
    is_keras = isinstance(cell, KerasLayer) and not isinstance(cell, RNNCell)
    if is_keras and not nest.is_sequence(state):
        output, (following,) = cell(inputs, [state])
        return output, following
    return cell(inputs, state)


def as_lengths(sequence_length: Any) -> Tensor:
    lengths = ops.cast(convert_to_tensor(sequence_length), dtypes.int32, "sequence_length")
    if lengths.shape.rank not in (None, 1):
        raise ValueError(
            f"sequence_length must be a vector of length batch_size, but saw shape: {lengths.shape}"
        )
    lengths.set_shape([None])
    return lengths


def kept_where(finished: Tensor, old: Any, new: Any) -> Any:
    """`new`, with the finished rows of `old`. Arrays and scalars have no rows, and move on."""

    def chosen(before: Any, after: Any) -> Any:
        if isinstance(after, ops.TensorArray) or after.shape.rank == 0:
            return after
        return ops.where(finished, before, after)

    nest.assert_same_structure(old, new, check_types=False)
    pairs = zip(nest.flatten(old), nest.flatten(as_tensors(new)))
    return nest.pack_sequence_as(old, [chosen(*pair) for pair in pairs])


def zeroed_where(finished: Tensor, values: Any) -> Any:
    return map_leaves(lambda x: ops.where(finished, ops.zeros_like(x), x), values)


def shaped_like(old: Any, new: Any) -> Any:
    """`new`, known to have the shapes of `old`, as a loop asks of what it carries."""
    nest.assert_same_structure(old, new, check_types=False)
    for before, after in zip(nest.flatten(old), nest.flatten(new)):
        both = isinstance(before, Tensor) and isinstance(after, Tensor)
        if both and after.shape.is_compatible_with(before.shape):
            after.set_shape(before.shape)
    return new
