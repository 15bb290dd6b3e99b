"""The global step: the variable that counts a model's updates."""

from typing import Any

from evergraph.base import dtypes
from evergraph.graph import Graph, GraphKeys, Tensor, get_default_graph
from evergraph.variables import Variable, VariableAggregation, constant_initializer, get_variable


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(sess.run(global_step_tensor))


def get_global_step(graph: Graph | None = None) -> Any:
    """The one step in the collection, or else whatever is named `global_step`, or else None."""
    graph = graph or get_default_graph()
    steps = graph.get_collection(GraphKeys.GLOBAL_STEP)
    if len(steps) > 1:
        return None
    if not steps and GraphKeys.GLOBAL_STEP not in graph._nodes_by_name:
        return None
    step = steps[0] if steps else graph.get_tensor_by_name("global_step:0")
    assert_global_step(step)
    return step


def create_global_step(graph: Graph | None = None) -> Variable:
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError('"global_step" already exists. Use tf.train.get_or_create_global_step().')
    with graph.as_default():
        return get_variable(
            GraphKeys.GLOBAL_STEP,
            [],
            dtypes.int64,
            constant_initializer(0),
            trainable=False,
            collections=[GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP],
            aggregation=VariableAggregation.ONLY_FIRST_REPLICA,
        )


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def assert_or_get_global_step(graph: Graph | None = None, global_step_tensor: Any = None) -> Any:
    if global_step_tensor is None:
        return get_global_step(graph)
    assert_global_step(global_step_tensor)
    return global_step_tensor


def assert_global_step(global_step_tensor: Any) -> None:
    step = global_step_tensor
    if not isinstance(step, Variable | Tensor):
        raise TypeError(f'Existing "global_step" must be a Variable or Tensor: {step!r}.')
    if not step.dtype.base_dtype.is_integer:
        raise TypeError(
            f'Existing "global_step" does not have integer type: {step.dtype.name}. It was made '
            f"at:\n{step.op.call_site}\nGive it dtype=tf.int64."
        )
    if step.shape.rank:
        raise TypeError(f'Existing "global_step" is not scalar: {step.shape}')
