"""Builds a variable's initial value, so that one run of all initializers works in any order."""

from collections.abc import Callable
from typing import Any

from evergraph.graph import Operation, Tensor, convert_to_tensor, device, name_scope
from evergraph.variables.state import variable_store


def build_initial_value(source: Any, dtype: Any, variable_name: str) -> Tensor:
    tensor = _called(source, dtype, variable_name) if callable(source) else None
    if tensor is None:
        tensor = convert_to_tensor(source, dtype, "initial_value")
    if tensor.op.block is not None:
        raise ValueError(
            f"Initializer for variable {variable_name} is from inside a control-flow construct, "
            "such as a loop or conditional. Make the variable outside, or give its initial value "
            "as a function: `tf.Variable(lambda: ...)`."
        )
    return tensor


def _called(function: Callable[[], Any], dtype: Any, variable_name: str) -> Tensor:
    def beside_the_variable(op: Operation) -> str:
        op.attrs.setdefault("_class", [f"loc:@{variable_name}"])
        return op.device

    with name_scope("Initializer"), device(None), device(beside_the_variable):
        value = function()
        if value is None:
            raise ValueError(f"The initializer of {variable_name} returned None, not a value.")
        return convert_to_tensor(value, dtype, "initial_value")


def guard_against_uninitialized(value: Tensor) -> Tensor:
    """`value`, rebuilt to use `initialized_value()` of each variable that it reads."""
    variables = variable_store(value.graph).by_op
    rebuilt: dict[Operation, list[Tensor]] = {}
    pending = [value.op]
    while pending:
        op = pending[-1]
        if op in rebuilt:
            pending.pop()
        elif op in variables:
            rebuilt[op] = [variables[op].initialized_value()]
        elif op.blocks or op.definition.takes_refs:
            rebuilt[op] = op.outputs
        elif missing := [each.op for each in op.inputs if each.op not in rebuilt]:
            pending += missing
        else:
            rebuilt[op] = _with_inputs(op, [rebuilt[t.op][t.value_index] for t in op.inputs])
    return rebuilt[value.op][value.value_index]


def _with_inputs(op: Operation, inputs: list[Tensor]) -> list[Tensor]:
    if all(new is old for new, old in zip(inputs, op.inputs)):
        return op.outputs
    if op.attrs.get("_alias"):
        return inputs
    types = [output.dtype for output in op.outputs]
    copy = op.graph.add_op(op.definition, inputs, dict(op.attrs), op.name, types)
    copy.call_site = op.call_site
    for new, old in zip(copy.outputs, op.outputs):
        new.set_shape(old.shape)
    return copy.outputs
