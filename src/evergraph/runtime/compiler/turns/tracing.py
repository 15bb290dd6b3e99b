"""Traces one turn of a loop: its body, then its condition, changing the loop's state in place."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from evergraph.base import dtypes
from evergraph.ops.control.list_value import TensorList
from evergraph.runtime.compiler.arrays import Array
from evergraph.runtime.compiler.dataflow import Unsupported, deciding_inputs
from evergraph.runtime.compiler.tracing import Tracer
from evergraph.runtime.compiler.turns.lists import LIST_RULES, Table, TracedList
from evergraph.runtime.compiler.turns.tables import TableList
from evergraph.runtime.executor import Linker
from evergraph.runtime.program import Kind, Step

_SHAPE_OPERANDS = {"TensorListGetItem": 2, "TensorListReserve": 0}


class TurnTracer(Tracer):
    def __init__(
        self, linker: Linker, prepared: dict[Step, Any], taken: Mapping[Step, Counter[bool]]
    ) -> None:
        """`taken` counts how each branch has gone so far."""
        super().__init__(linker, prepared)
        self._taken = taken
        self.stand_ins: list[Any] = []  # For the loop's inputs.

    def trace(self, loop: Step, values: Sequence[Any], pinned: Mapping[int, Any]) -> Any:
        """Whether another turn follows. The code is compiled for the `pinned` inputs' values."""
        self.stand_ins = [self._stand_in(v, pinned.get(place)) for place, v in enumerate(values)]
        condition, body = loop.programs
        results = self.run(body, self.stand_ins)
        (goes_on,) = self.run(condition, results + self.stand_ins[len(results) :])
        if goes_on.numel() != 1:
            raise ValueError("A condition that is not a scalar")
        for old, new in zip(self.stand_ins, results):
            if new is not old:
                self._carry(old, new)
        return goes_on

    def _stand_in(self, value: Any, pinned: Any) -> Any:
        if isinstance(value, TableList):
            table = Table(self, value.element_shape, pinned)
            return TracedList(table, table.length)
        return self.outside(value.shape, value.dtype) if pinned is None else value.clone()

    def _carry(self, old: Any, new: Any) -> None:
        if isinstance(old, TracedList):
            if not isinstance(new, TracedList) or new.table is not old.table:
                raise Unsupported("a list that a turn replaces")
            new.store()
            old, new = old.length, new.length
        new = self.array(new)
        if old.shape != new.shape:
            raise ValueError("A loop variable that changes its shape")
        self.in_memory[old.view], self.variables[old.view] = old.view, new

    def _step(self, step: Step, values: list[Any]) -> Sequence[Any]:
        if step.kind is Kind.IF and isinstance(values[0], Array):
            # The usual branch is compiled. A turn that takes the other runs on the plain kernels.
            usual = self._taken[step][True] > self._taken[step][False]
            self.require(values[0].reshape(()) == usual)
            values = [torch.tensor(usual), *values[1:]]
        return super()._step(step, values)

    def _compute(self, step: Step, values: list[Any]) -> Any:
        op = step.op
        is_traced = any(isinstance(value, TracedList) for value in values)
        if op.type not in LIST_RULES or op.type in ("AddN", "ZerosLike") and not is_traced:
            if is_traced and not op.type.startswith("Identity"):
                raise Unsupported(f"{op.type} of a list whose length changes")
            return super()._compute(step, values)
        if not is_traced and not _has_unknown_place(step, values):
            return super()._compute(step, values)
        if op.attrs.get("element_dtype") is dtypes.variant:
            raise Unsupported("a list of lists")
        operands = [
            value if place == _SHAPE_OPERANDS.get(op.type) else self._list_operand(value)
            for place, value in enumerate(values)
        ]
        return LIST_RULES[op.type](self, op, *operands)

    def _list_operand(self, value: Any) -> Any:
        if isinstance(value, TensorList) and not value.written():
            return TracedList(None, self.array(torch.tensor(len(value), dtype=torch.int32)))
        return value if isinstance(value, TracedList) else self.array(value)

    def inputs_behind(self, needed: Array) -> set[int]:
        """The places of the inputs that settle a value; none if anything else has a say."""
        places: dict[Any, int] = {}
        for place, each in enumerate(self.stand_ins):
            if isinstance(each, Array):
                places[each.view.buffer] = place
            elif isinstance(each, TracedList) and each.table is not None:
                places.update(dict.fromkeys(each.table.read_into, place))
        return deciding_inputs(needed.view, places)


def _has_unknown_place(step: Step, values: list[Any]) -> bool:
    """Whether a list op's index or length is one that only the run can tell."""
    takes_place = step.op.type not in ("TensorListPushBack", "TensorListLength")
    return takes_place and isinstance(values[1], Array)
