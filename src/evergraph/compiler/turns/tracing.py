"""Traces one turn of a loop: its body, then its condition, changing the loop's state in place."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from evergraph.base import dtypes, errors
from evergraph.compiler.arrays import Array
from evergraph.compiler.functions import where
from evergraph.compiler.signatures import value_stand_in
from evergraph.compiler.size_values import Sizes
from evergraph.compiler.tracing import NeedsValue, Tracer
from evergraph.compiler.turns.lists import LIST_RULES, Table, TracedList
from evergraph.ir.dataflow import deciding_inputs
from evergraph.ir.refusals import Unsupported, expect
from evergraph.ir.sizes import all_same
from evergraph.ir.views import View
from evergraph.ops.control.list_table import TableList
from evergraph.ops.control.list_value import TensorList
from evergraph.ops.control.structure import is_filler
from evergraph.ops.random.streams import Stream
from evergraph.runtime.program import Kind, Program, Step

_SHAPE_OPERANDS = {"TensorListGetItem": 2, "TensorListReserve": 0}
_MISSING: Any = object()


class OneBranchOnly(Exception):
    """The two branches of this If cannot both be compiled."""

    def __init__(self, step: Step) -> None:
        self.step = step


class TurnTracer(Tracer):
    # For the Ifs of which only the usual branch is compiled: which that is.
    guesses: Mapping[Step, bool] = {}

    def trace(
        self, loop: Step, values: Sequence[Any], pinned: Mapping[int, Any], described: Sequence[Any]
    ) -> Array:
        """Whether another turn follows. The code is compiled for the `pinned` inputs' values."""
        self._counters: dict[Stream, Array] = {}
        self.stand_ins = [
            self._stand_in(value, pinned.get(place), *described[place])
            for place, value in enumerate(values)
        ]
        condition, body = loop.programs
        results = self.run(body, self.stand_ins)
        (goes_on,) = self.run(condition, results + self.stand_ins[len(results) :])
        expect(goes_on.numel() == 1, "a condition that is not a scalar")
        for old, new in zip(self.stand_ins, results):
            if new is not old:
                self._carry(old, new)
        for each in self.stand_ins:
            if isinstance(each, TracedList) and each.table:
                self.inputs += each.table.memory()
        self.inputs += [counter.view for counter in self._counters.values()]
        return self.array(goes_on)

    def _stand_in(self, value: Any, pinned: Any, shape: Any, signature: Any) -> Any:
        known = None if pinned is None else value_stand_in(pinned, signature)
        if isinstance(value, TableList):
            table = Table(self, shape, known)
            return TracedList(table, table.length)
        return self.input(shape, value.dtype) if known is None else known

    def _carry(self, old: Any, new: Any) -> None:
        if isinstance(old, TracedList):
            if not isinstance(new, TracedList) or new.table is not old.table:
                raise Unsupported("a list that a turn replaces")
            new.store()
            old, new = old.length, new.length
        new = self.array(new)
        if old.shape != new.shape:
            raise Unsupported("a loop variable that changes its shape")
        self.in_memory[old.view], self.variables[old.view] = old.view, new

    def draw(self, stream: Stream, blocks: Any) -> list[View]:
        """The count is part of the loop's state, so only work that is done adds to it."""
        if stream not in self._counters:
            self._counters[stream] = counter = self.outside((), torch.int64)
            self.drawn[stream], self.in_memory[stream] = 0, counter.view
        before = self.variables.get(stream, self._counters[stream])
        self.variables[stream] = before + blocks
        return [self._state_of(stream), before.view]

    def _step(self, step: Step, values: list[Any]) -> Sequence[Any]:
        if step.kind is not Kind.IF or not isinstance(values[0], Array):
            return super()._step(step, values)
        holds = values[0].reshape(())
        if step in self.guesses:  # A turn that takes the other branch runs on the plain kernels.
            self.require(holds == self.guesses[step])
            return self.run(step.programs[not self.guesses[step]], values[1:])
        try:
            return self._both_branches(step, holds != 0, values[1:])
        except (Unsupported, errors.OpError, ValueError, IndexError) as error:
            # A branch that is never taken may well be wrong for these shapes.
            if isinstance(error, NeedsValue) and self.inputs_behind(error.array):
                raise
            raise OneBranchOnly(step) from None

    def _both_branches(self, step: Step, holds: Array, captured: list[Any]) -> list[Any]:
        before, results, variables = self.variables, [], []
        for program, condition in zip(step.programs, (holds, ~holds)):
            self.variables = dict(before)
            with self.flow.only_when(condition.view):
                results.append(_without_fillers(program, self.run(program, captured)))
            variables.append(self.variables)
        self.flow.origin = step.op
        then, otherwise = (self._counters | each for each in variables)
        self.variables = {key: self._either(holds, then[key], otherwise[key]) for key in then}
        return [self._either(holds, *pair) for pair in zip(*results)]

    def _either(self, holds: Array, first: Any, second: Any) -> Any:
        if first is _MISSING or second is _MISSING:
            return second if first is _MISSING else first
        if first is second or _are_equal_constants(first, second):
            return first
        if isinstance(first, TracedList) and isinstance(second, TracedList):
            raise Unsupported("a list that only one branch changes")
        first, second = self.array(first), self.array(second)
        expect(first.shape == second.shape)
        return where(holds, first, second)

    def _compute(self, step: Step, values: list[Any]) -> Any:
        op = step.op
        is_traced = any(isinstance(value, TracedList) for value in values)
        if op.type not in LIST_RULES or op.type in ("AddN", "ZerosLike") and not is_traced:
            if is_traced and not op.definition.forwards:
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


def _without_fillers(branch: Program, results: list[Any]) -> list[Any]:
    """Nothing reads a filler, so whatever the other branch leaves will do."""
    fillers = {s.outputs[0] for s in branch.steps if s.kind is Kind.CONSTANT and is_filler(s.op)}
    return [_MISSING if slot in fillers else each for slot, each in zip(branch.outputs, results)]


def _are_equal_constants(first: Any, second: Any) -> bool:
    if not all(isinstance(each, torch.Tensor | Sizes) for each in (first, second)):
        return False
    if type(first) is not type(second) or first.shape != second.shape:
        return False
    if isinstance(first, Sizes):
        return all_same(list(first.items.flat), list(second.items.flat))
    return torch.equal(first, second)


def _has_unknown_place(step: Step, values: list[Any]) -> bool:
    """Whether a list op's index or length is one that only the run can tell."""
    takes_place = step.op.type not in ("TensorListPushBack", "TensorListLength")
    return takes_place and isinstance(values[1], Array | Sizes)
