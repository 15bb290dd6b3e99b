"""tf.contrib.copy_graph: variables and ops, copied one at a time into another graph."""

import copy
from collections.abc import Iterable
from typing import Any

from evergraph.contrib.graph_editor import get_backward_walk_ops, in_order
from evergraph.graph import Graph, GraphKeys, Operation, Tensor
from evergraph.session.session import Session
from evergraph.variables import Variable
from evergraph.variables.slices import with_scope


def _keys_holding(item: Any, scope: str) -> list[str]:
    """The collections that the copy belongs in. Those of all and trainable variables are shared."""
    graph, shared = item.graph, (GraphKeys.GLOBAL_VARIABLES, GraphKeys.TRAINABLE_VARIABLES)
    return [
        key if key in shared else with_scope(key, scope)
        for key in graph.get_all_collection_keys()
        if any(each is item for each in graph.get_collection(key))
    ]


def copy_variable_to_graph(org_instance: Any, to_graph: Graph, scope: str = "") -> Variable:
    """The copy starts from the original's initial value."""
    if not isinstance(org_instance, Variable):
        raise TypeError(f"{org_instance} is not a Variable")
    with Session(graph=org_instance.graph) as session:
        start = session.run(org_instance.initial_value)
    with to_graph.as_default():
        name, keys = with_scope(org_instance.op.name, scope), _keys_holding(org_instance, scope)
        return Variable(start, org_instance.trainable, keys, name=name)


def get_copied_op(org_instance: Any, graph: Graph, scope: str = "") -> Any:
    return graph.as_graph_element(with_scope(org_instance.name, scope))


def copy_op_to_graph(
    org_instance: Any, to_graph: Graph, variables: Iterable[Variable], scope: str = ""
) -> Any:
    """Copies an op or a tensor, with all that it needs and `to_graph` lacks."""
    if not isinstance(org_instance, Tensor | Operation):
        raise TypeError(f"Could not copy instance: {org_instance}")
    copies = {op.name: op for op in to_graph.get_operations()}
    copies |= {each.op.name: each.op for each in variables}

    def copy_of(op: Operation) -> Any:
        return copies.get(with_scope(op.name, scope))

    needed = get_backward_walk_ops(
        org_instance, within_ops_fn=lambda op: copy_of(op) is None, control_inputs=True
    )
    for op in in_order(needed) if copy_of(needed[0]) is None else ():
        if op.blocks or op.block:
            raise NotImplementedError(f"{op.name} is control flow: use tf.import_graph_def.")
        inputs = [copy_of(x.op).outputs[x.value_index] for x in op.inputs]
        attrs = {key: copy.copy(x) for key, x in op.attrs.items() if key != "_class"}
        name, types = with_scope(op.name, scope), [each.dtype for each in op.outputs]
        controls = [copy_of(each) for each in op.control_inputs]
        with to_graph.device(op.device), to_graph.control_dependencies(controls):
            copies[name] = to_graph.add_op(op.definition, inputs, attrs, f"{name}/", types)
        for old, new in zip(op.outputs, copies[name].outputs):
            new.set_shape(old.shape)
            to_graph.add_to_collections(_keys_holding(old, scope), new)
    return get_copied_op(org_instance, to_graph, scope)
