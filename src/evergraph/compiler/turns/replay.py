"""CompiledTurn: the code for one turn of a loop, and the memory that it runs on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.compiler.arrays import Array
from evergraph.compiler.specialization import Sized, Specialization
from evergraph.compiler.turns.lists import TracedList
from evergraph.compiler.turns.tracing import TurnTracer
from evergraph.ops.control.list_table import TableList

# Between stretches of turns, lists are given room and variables are let go.
_STRETCH, _LONGEST_STRETCH = 64, 4096
_NO_ROWS = torch.empty(0, device="cpu")


class _Rows(NamedTuple):
    shape: tuple[Any, ...]
    dtype: torch.dtype
    writes: int  # In one turn.


class CompiledTurn(Specialization):
    def __init__(self, tracer: TurnTracer, goes_on: Array, is_timed: bool) -> None:
        # By their places among the loop's inputs. A table whose rows no turn uses has None.
        self.tensors: list[int] = []
        self.tables: dict[int, _Rows | None] = {}
        self.changed: set[int] = set()
        for place, each in enumerate(tracer.stand_ins):
            if isinstance(each, Array):
                self.tensors.append(place)
            elif isinstance(each, TracedList) and (table := each.table):
                rows, each = table.rows, table.length
                self.tables[place] = (
                    None if rows is None else _Rows(rows.shape[1:], rows.dtype, table.writes)
                )
            if isinstance(each, Array) and each.view in tracer.in_memory:
                self.changed.add(place)
        measured = [size for rows in self.tables.values() if rows for size in rows.shape]
        super().__init__(tracer, [], is_timed, goes_on, measured)


class Replay:
    """One loop's state while its turns run compiled. It changes only copies of its inputs."""

    def __init__(self, sized: Sized, values: Sequence[Any], pinned: Mapping[int, Any]) -> None:
        turn: Any = sized.specialization
        self._sized, self._turn, self._values = sized, turn, list(values)
        for place in turn.tensors:
            value = values[place]
            if place in turn.changed:  # NumPy's copy wakes no threads.
                value = torch.from_numpy(value.numpy().copy())
            self._values[place] = value.contiguous()
        self._lengths = np.array([len(values[place]) for place in turn.tables], np.int32)
        self._length_tensors = torch.from_numpy(self._lengths).unbind()
        self._own: set[int] = set()
        self._pinned_states = {
            place: values[place].states_given(pinned[place])
            for place in turn.tables
            if pinned.get(place) is not None
        }
        self._turns = 0

    def _table_memory(self, place: int, length: int, turns: int) -> tuple[torch.Tensor, ...]:
        table, rows = self._values[place], self._turn.tables[place]
        if rows is not None:
            wanted = length + rows.writes * turns
            is_short = place not in self._own or len(table.states) < wanted
            if table.rows is None or (rows.writes and is_short):
                capacity, shape = wanted + length * (place in self._own), rows.shape
                table = table.with_room(length, capacity, self._sized.resolved(shape), rows.dtype)
                self._values[place] = table
                self._own.add(place)
        states = torch.from_numpy(self._pinned_states.get(place, table.states))
        return states, _NO_ROWS if table.rows is None else table.rows

    def stretch(
        self, variables: Sequence[torch.Tensor], deadline: float | None
    ) -> tuple[int, bool | None]:
        """How many turns ran, and whether more follow; None if the next one failed a check."""
        turns = min(max(_STRETCH, self._turns // 4), _LONGEST_STRETCH)
        inputs = [*variables, *(self._values[place] for place in self._turn.tensors)]
        tables = zip(self._turn.tables, self._lengths.tolist(), self._length_tensors)
        for place, length, length_tensor in tables:
            inputs += (length_tensor, *self._table_memory(place, length, turns))
        done, goes_on = self._turn.repeat(self._sized, inputs, deadline, turns)
        self._turns += done
        return done, goes_on

    def values(self) -> list[Any]:
        """The loop's inputs as the turns have left them."""
        for place, length in zip(self._turn.tables, self._lengths.tolist()):
            if place in self._turn.changed or place in self._own:
                table = self._values[place]
                self._values[place] = TableList(length, table.rows, table.states, table.odd)
        return self._values
