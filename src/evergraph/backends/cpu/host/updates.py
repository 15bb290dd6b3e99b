"""Array kernels that change variables in place: the optimizers' rules, and sums into rows."""

import functools
import operator
from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, as_matrix, check_range, require, result_type
from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.segments import combine_rows, replace
from evergraph.graph import Operation
from evergraph.ops.state.cell import Cell
from evergraph.ops.state.updates import SPARSE_RULES, UPDATE_RULES, Rule, rule_attributes
from evergraph.runtime.array_kernels import array_kernel


@functools.cache
def _updater(rule: Rule, count: int, constants: tuple[tuple[str, Any], ...]) -> Any:
    """A kernel that applies the rule to `count` variables. With no `ids` it changes every row."""
    place = rule.__code__.co_varnames.index("grad") - count
    formula = functools.partial(rule, **dict(constants))

    @native
    def update_row(grad: Array, rows: Any, settings: list[Any]) -> None:
        for j in along(grad, *rows):
            inputs = *[each[j] for each in rows], *settings[:place], grad[j], *settings[place:]
            for row, new in zip(rows, formula(*inputs)):
                row[j] = new

    @native(short_rows=True)
    def update(ids: Any, grad: Array, *operands: Array) -> None:
        tables, settings = operands[:count], [each[()] for each in operands[count:]]
        if ids is None:
            update_row(grad, tables, settings)
        else:
            check_range(ids, len(tables[0]))
            for i in along(ids, grad):
                update_row(grad[i], [each[ids[i]] for each in tables], settings)

    return update


@array_kernel(*UPDATE_RULES, *SPARSE_RULES, always=True)
def _update(op: Operation, known: list[Any]) -> Any:
    is_sparse = op.definition.type in SPARSE_RULES
    rule = SPARSE_RULES[op.definition.type].rule if is_sparse else UPDATE_RULES[op.definition.type]
    count = sum(each.is_ref for each in op.definition.inputs)
    constants = {name: op.attrs[name] for name in rule_attributes(rule)}
    # FTRL's last input. Only a known square root lets its loop use vectors.
    takes_root = op.definition.inputs[-1].name == "lr_power" and np.array_equal(known[-1], -0.5)
    if takes_root:
        constants["lr_power"] = -0.5
    kernel = _updater(rule, count, tuple(constants.items()))
    place = rule.__code__.co_varnames.index("grad")

    def update(*inputs: Any) -> None:
        tables, grad = [cell.writable().numpy() for cell in inputs[:count]], inputs[place]
        settings = inputs[count:place] + inputs[place + 1 + is_sparse : len(inputs) - takes_root]
        require({each.shape for each in settings} == {()})
        require({each.shape for each in tables} == {tables[0].shape})
        if is_sparse:
            ids = inputs[place + 1]
            require(ids.ndim == 1 and grad.shape == ids.shape + tables[0].shape[1:])
            kernel(ids, as_matrix(grad), *map(as_matrix, tables), *settings)
        else:
            require(grad.shape == tables[0].shape)
            kernel(None, grad.ravel(), *[each.ravel() for each in tables], *settings)

    return update if result_type(op).kind == "f" else None


_WRITES = {
    "ScatterAdd": operator.add,
    "ScatterSub": operator.sub,
    "ScatterUpdate": replace,
}


@array_kernel(*_WRITES, always=True)
def _scatter(op: Operation, known: list[Any]) -> Any:
    write = _WRITES[op.definition.type]

    def scatter(cell: Cell, ids: Array, updates: Array) -> None:
        table = cell.writable().numpy()
        require(updates.shape == ids.shape + table.shape[1:])
        check_range(ids, len(table))
        combine_rows(write, as_matrix(updates, ids.ndim), ids.ravel(), as_matrix(table))

    return scatter if result_type(op).kind in "fi" else None
