"""Small helpers for tensors and graphs."""

from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import Graph, Tensor, convert_to_tensor, graph_of, has_dtype, is_tensor


def reduce_sum_n(tensors: Any, name: str | None = None) -> Tensor:
    if not tensors:
        raise ValueError("No tensors provided.")
    return ops.add_n([ops.reduce_sum(each) for each in tensors], name=name or "reduce_sum_n")


def with_shape(expected_shape: Any, tensor: Any) -> Tensor:
    """The tensor, checked against the shape now if that can be done, and else as it runs."""
    tensor, known = convert_to_tensor(tensor), None
    sizes = convert_to_tensor(expected_shape, preferred_dtype="int32")
    if not sizes.dtype.is_integer or (sizes.shape.rank or 0) > 1:
        wrong = "rank" if sizes.dtype.is_integer else "dtype"
        raise ValueError(f"Invalid {wrong} for a shape, which is a vector of integers: {sizes}")
    if not has_dtype(expected_shape):
        known = ops.constant_value(sizes).reshape(-1).tolist()
        if not tensor.shape.is_compatible_with(known):
            raise ValueError(
                f"Invalid shape for tensor {tensor.name}, expected {known}, got {tensor.shape}."
            )
        if tensor.shape.is_fully_defined():
            return tensor
    wanted, actual = ops.reshape(ops.to_int32(sizes), [-1]), ops.shape(tensor)
    # Joined both ways round, they have one length even if the ranks differ.
    first, second = ops.concat([wanted, [-1], actual], 0), ops.concat([actual, [-1], wanted], 0)
    message = [f"Wrong shape for {tensor.name} [expected] [actual].", wanted, actual]
    check = ops.Assert(ops.reduce_all(ops.equal(first, second)), message)
    checked = ops.with_dependencies([check], tensor)
    checked.set_shape(known)
    return checked


def with_same_shape(expected_tensor: Any, tensor: Any) -> Tensor:
    expected = convert_to_tensor(expected_tensor)
    is_known = expected.shape.is_fully_defined()
    return with_shape(expected.shape.as_list() if is_known else ops.shape(expected), tensor)


def assert_scalar_int(tensor: Any, name: str | None = None) -> Tensor:
    tensor = convert_to_tensor(tensor)
    if not tensor.dtype.is_integer:
        raise ValueError(f"Expected integer type for {tensor.name}, received type: {tensor.dtype}.")
    return ops.assert_scalar(tensor, name=name)


def get_graph_from_inputs(op_input_list: Any, graph: Graph | None = None) -> Graph:
    found = graph_of(op_input_list)
    if graph is not None and found is not graph and any(map(is_tensor, op_input_list)):
        raise ValueError("The inputs are not from the passed-in graph.")
    return graph or found


def get_placeholders(graph: Graph) -> list[Tensor]:
    return [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]


def remove_squeezable_dimensions(predictions: Any, labels: Any, name: Any = None) -> Any:
    return ops.remove_squeezable_dimensions(predictions, labels, name=name)


def py_func(
    func: Any, args: Any = (), kwargs: Any = None, output_types: Any = None,
    output_shapes: Any = None, stateful: bool = True, name: Any = None,
) -> Any:  # fmt: skip
    """`tf.py_func` with nested arguments and results. Types and shapes may be functions of them."""
    given = list(args), kwargs or {}
    types, shapes = (
        each(*args, **given[1]) if callable(each) else each
        for each in (output_types, output_shapes)
    )

    def flat(*values: Any) -> list[Any]:
        positional, named = nest.pack_sequence_as(given, values)
        return nest.flatten_up_to(types, func(*positional, **named))

    results = ops.py_func(flat, nest.flatten(given), nest.flatten(types), stateful, name)
    for result, shape in zip(results, () if shapes is None else nest.flatten_up_to(types, shapes)):
        result.set_shape(shape)
    return nest.pack_sequence_as(types, results)
