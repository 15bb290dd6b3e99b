"""The standard lists of variables, and the ops that initialize and check them."""

from collections.abc import Iterable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    GraphKeys,
    Operation,
    Tensor,
    colocate_with,
    device,
    get_collection,
    get_default_graph,
    name_scope,
)
from evergraph.ops.core.shaping import RANK


def global_variables(scope: str | None = None) -> list[Any]:
    """The variables that a Saver saves by default, or those of them under `scope`."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Any]:
    """The variables that are not saved, such as metrics' totals and counts of epochs."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Any]:
    """The variables that an optimizer changes by default, or those of them under `scope`."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Any]:
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Any], name: str = "init") -> Operation:
    """An op that gives these variables their initial values."""
    return ops.group(*[each.initializer for each in var_list or ()], name=name)


def global_variables_initializer() -> Operation:
    """An op that gives every global variable made so far its initial value."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """An op that gives every local variable made so far its initial value."""
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation:
    """An op that fills every lookup table made so far."""
    return ops.group(*get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)


def _to_check(var_list: Any) -> list[Any]:
    if var_list is not None:
        return list(var_list)
    if listed := global_variables() + local_variables():
        return listed
    # A graph that was imported without its collections has only the ops.
    return [
        op.outputs[0]
        for op in get_default_graph().get_operations()
        if op.definition.type == "VariableV2"
    ]


def report_uninitialized_variables(
    var_list: Any = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables that have no value yet."""
    checked = _to_check(var_list)
    with name_scope(name), device("/cpu:0"):
        if not checked:
            return ops.constant([], dtypes.string)
        missing = ops.logical_not(ops.stack([ops.is_variable_initialized(v) for v in checked]))
        return ops.boolean_mask(ops.constant([each.op.name for each in checked]), missing)


def assert_variables_initialized(var_list: Any = None) -> Tensor | None:
    """A tensor that fails to run while any of the variables has no value."""
    ranks = []
    for variable in _to_check(var_list):
        with colocate_with(variable):
            ranks.append(RANK(variable))
    return ops.stack(ranks) if len(ranks) > 1 else ranks[0] if ranks else None
