"""CompiledTurn: the native code for one turn of a loop, and the memory that it runs on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from evergraph.runtime.compiler.arrays import Array
from evergraph.runtime.compiler.memory import Workspace
from evergraph.runtime.compiler.specialization import Specialization
from evergraph.runtime.compiler.turns.lists import Table, TracedList
from evergraph.runtime.compiler.turns.tables import TableList
from evergraph.runtime.compiler.turns.tracing import TurnTracer
from evergraph.runtime.native.calls import View

# Between stretches of this many turns, lists are given room and variables are let go.
STRETCH = 32


class CompiledTurn:
    def __init__(self, tracer: TurnTracer, variables: list[View], goes_on: Any) -> None:
        self.tensors: list[int] = []
        self.changed: set[int] = set()
        self.tables: dict[int, tuple[tuple[int, ...], torch.dtype, int] | None] = {}
        tensors, tables = [], []
        for place, each in enumerate(tracer.stand_ins):
            if isinstance(each, Array):
                self.tensors.append(place)
                tensors.append(each.view)
            elif isinstance(each, TracedList) and (table := each.table):
                self.tables[place] = _layout(table)
                rows = tracer.outside((), torch.uint8) if table.rows is None else table.rows
                tables += [table.length.view, table.states.view, rows.view]
                each = table.length
            if isinstance(each, Array) and each.view in tracer.in_memory:
                self.changed.add(place)
        self.code = Specialization(tracer, [*variables, *tensors, *tables], [goes_on])


def _layout(table: Table) -> tuple[tuple[int, ...], torch.dtype, int] | None:
    """The shape and type of its rows and the writes in a turn, if a turn uses its rows."""
    return None if table.rows is None else (table.rows.shape[1:], table.rows.dtype, table.writes)


class Replay:
    """One loop's state while its turns run natively. It changes only copies of its inputs."""

    def __init__(
        self, turn: CompiledTurn, values: Sequence[Any], pinned: Mapping[int, Any]
    ) -> None:
        self._turn, self._values = turn, list(values)
        for place in turn.tensors:
            value = values[place]
            self._values[place] = (
                value.clone(memory_format=torch.contiguous_format)
                if place in turn.changed
                else value.contiguous()
            )
        self._lengths = np.array([len(values[place]) for place in turn.tables], np.int32)
        self._lengths_address = self._lengths.ctypes.data
        self._own: set[int] = set()
        self._pinned_states = {
            place: values[place].states_given(pinned[place])
            for place in turn.tables
            if pinned.get(place) is not None
        }

    def _table_addresses(self, index: int, place: int) -> tuple[int, int, int]:
        table, layout = self._values[place], self._turn.tables[place]
        if layout is not None:
            shape, dtype, writes = layout
            length = int(self._lengths[index])
            wanted = length + writes * STRETCH
            is_short = place not in self._own or len(table.states) < wanted
            if table.rows is None or (writes and is_short):
                capacity = wanted + length * (place in self._own)
                table = self._values[place] = table.with_room(length, capacity, shape, dtype)
                self._own.add(place)
        return (
            self._lengths_address + index * self._lengths.itemsize,
            self._pinned_states.get(place, table.states).ctypes.data,
            0 if table.rows is None else table.rows.data_ptr(),
        )

    def stretch(
        self, variables: Sequence[torch.Tensor], workspace: Workspace, is_timed: bool
    ) -> tuple[int, bool | None]:
        """How many turns ran, and whether more follow; None if the next one failed a check."""
        tensors = [*variables, *(self._values[place] for place in self._turn.tensors)]
        addresses = [tensor.data_ptr() for tensor in tensors]
        for index, place in enumerate(self._turn.tables):
            addresses += self._table_addresses(index, place)
        run = self._turn.code.run
        for done in range(STRETCH):
            results = run(addresses.copy(), workspace, is_timed)
            if results is None:
                return done, None
            if not results[0]:
                return done + 1, False
        return STRETCH, True

    def values(self) -> list[Any]:
        """The loop's inputs as the turns have left them."""
        for place, length in zip(self._turn.tables, self._lengths.tolist()):
            if place in self._turn.changed or place in self._own:
                table = self._values[place]
                self._values[place] = TableList(length, table.rows, table.states, table.odd)
        return self._values
