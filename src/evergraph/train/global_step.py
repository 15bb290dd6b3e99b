"""The global step: the variable that counts a model's updates."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Graph, GraphKeys, Tensor, get_default_graph, name_scope
from evergraph.variables import Variable, VariableAggregation, constant_initializer, get_variable

_READ_KEY = "global_step_read_op_cache"


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(np.asarray(sess.run(global_step_tensor)).item())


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
    """The graph's counter of training steps, which is made if there is none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def global_step_read(graph: Graph | None = None) -> Tensor | None:
    """The step as it was before the run's update, for hooks that programs write."""
    graph = graph or get_default_graph()
    if not graph.get_collection(_READ_KEY) and (step := get_global_step(graph)) is not None:
        with graph.as_default(), name_scope(f"{step.op.name}/"):
            graph.add_to_collection(_READ_KEY, step + 0)
    return next(iter(graph.get_collection(_READ_KEY)), None)


def increment_global_step(increment: Any, graph: Graph | None = None) -> Tensor:
    if (step := get_global_step(graph)) is None:
        raise ValueError(
            "There is no global step: make it with tf.train.get_or_create_global_step()."
        )
    return ops.assign_add(step, increment)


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
