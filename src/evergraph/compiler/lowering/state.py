"""Rules for the ops that write variables."""

import math
from collections.abc import Sequence

import numpy as np

from evergraph.compiler.arrays import Array
from evergraph.compiler.lowering.indexing import in_range, index_vector, matrix, take
from evergraph.compiler.lowering.registry import ROW_UPDATES, Tracer, in_float32, lowers
from evergraph.ir.refusals import Misfit, Unsupported
from evergraph.ops.state.updates import SPARSE_RULES, UPDATE_RULES, Rule, rule_attributes
from evergraph.runtime.program import Step


def _current(tracer: Tracer, step: Step) -> list[Array]:
    return [tracer.variables[variable] for variable in step.variables]


def _write(tracer: Tracer, step: Step, values: Sequence[Array]) -> Array:
    for variable, old, new in zip(step.variables, _current(tracer, step), values, strict=True):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise Misfit("a write that changes the variable's shape")
        tracer.variables[variable] = new
    return values[0]


@lowers("Assign", when=lambda op: op.attrs["validate_shape"])
def _(tracer: Tracer, step: Step, value: Array) -> Array:
    return _write(tracer, step, [value])


@lowers("AssignAdd", "AssignSub")
def _(tracer: Tracer, step: Step, value: Array) -> Array:
    (old,) = _current(tracer, step)
    if old.shape != value.shape:
        raise Misfit("an update of another shape")
    return _write(tracer, step, [old + value if step.op.type == "AssignAdd" else old - value])


def _updated(
    rule: Rule, step: Step, variables: list[Array], others: Sequence[Array]
) -> Sequence[Array]:
    grad = rule.__code__.co_varnames.index("grad") - len(variables)
    shapes = {each.shape for each in (*variables, others[grad])}
    if len(shapes) > 1 or any(each.ndim for place, each in enumerate(others) if place != grad):
        raise Misfit("an update whose shapes do not fit")
    flags = {name: step.op.attrs[name] for name in rule_attributes(rule)}
    return rule(*variables, *others, **flags)  # type: ignore[return-value]


@lowers(*UPDATE_RULES, when=lambda op: op.outputs[0].dtype.is_floating)
def _(tracer: Tracer, step: Step, *others: Array) -> Array:
    return _write(
        tracer, step, _updated(UPDATE_RULES[step.op.type], step, _current(tracer, step), others)
    )


@lowers(*SPARSE_RULES, when=in_float32, kind=ROW_UPDATES)
def _(tracer: Tracer, step: Step, *others: Array) -> None:
    rule, _, place = SPARSE_RULES[step.op.type]
    settings, tables = list(others), _current(tracer, step)
    indices = settings.pop(place - len(tables))
    if (found := tracer.distinct_counts.get(indices.view.buffer)) is None:
        raise Unsupported("an update whose rows may repeat")
    new_rows = _updated(rule, step, [take(tracer, table, indices) for table in tables], settings)
    for variable, new in zip(step.variables, new_rows):
        tracer.update_rows(
            variable, "set_rows", [matrix(new, 1), indices.view, found], math.prod(new.shape[1:])
        )


@lowers("ScatterAdd", "ScatterSub", "ScatterUpdate", when=in_float32, kind=ROW_UPDATES)
def _(tracer: Tracer, step: Step, indices: Array, updates: Array) -> None:
    (table,) = _current(tracer, step)
    shape = (*indices.shape, *table.shape[1:])
    if updates.shape not in ((), shape):
        raise Misfit("updates of another shape")
    flat = index_vector(indices)
    in_range(tracer, flat, table.shape[0])
    updates = (-updates if step.op.type == "ScatterSub" else updates).expand(shape)
    inputs, width = [matrix(updates, indices.ndim), flat.view], math.prod(table.shape[1:])
    if step.op.type == "ScatterUpdate":
        used = tracer.flow.scalar(flat.numel(), np.dtype(np.int64))
        tracer.update_rows(step.variables[0], "set_rows", [*inputs, used], width)
    else:
        tracer.update_rows(step.variables[0], "add_rows", inputs, width)
