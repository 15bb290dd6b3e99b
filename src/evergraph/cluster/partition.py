"""Cuts a program into rounds of pieces, one piece a place, with as few rounds as it allows.

The pieces of a round need nothing from each other, so they run at once. A place gets a piece only
when waiting longer would add a round, and then takes all that it can. A usual training step comes
out as the reads, the computation, and the updates.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from evergraph.base import dtypes
from evergraph.cluster.placement import Assignment, is_work
from evergraph.graph import Effect, Operation
from evergraph.runtime.program import UNUSED, Kind, Program, Step

Edges = dict[Step, set[Step]]


class Piece(NamedTuple):
    place: str
    program: Program


def partition(
    program: Program, assignment: Assignment, place_of: Callable[[Step], str], here: str
) -> list[list[Piece]]:
    """The pieces keep the program's slots. Their steps are copies, which join the assignment."""
    steps = list(filter(is_work, program.steps))
    place = {step: place_of(step) for step in steps}
    stated = _dependencies(program)
    before = _with_order_of_effects(steps, stated, program)
    after: Edges = {step: set() for step in steps}
    for step in steps:
        for earlier in before[step]:
            after[earlier].add(step)
    round_of = _rounds(steps, place, before, after)
    _postpone(steps, place, before, after, round_of)

    groups: dict[tuple[int, str], list[Step]] = defaultdict(list)
    for step in steps:
        groups[round_of[step], place[step]].append(step)
    builder = _PieceBuilder(program, assignment, stated, place, round_of)
    rounds: dict[int, list[Piece]] = defaultdict(list)
    for number, where in sorted(groups):
        rounds[number].append(Piece(where, builder.program(groups[number, where], where != here)))
    builder.settle_outputs([piece.program for pieces in rounds.values() for piece in pieces])
    return list(rounds.values())


def _dependencies(program: Program) -> Edges:
    """Between steps that do work, looking through those that do none."""
    found: Edges = {}
    for step, earlier in program.predecessors().items():
        parts = ({each} if is_work(each) else found[each] for each in earlier if each in found)
        found[step] = set().union(*parts)
    return found


def _with_order_of_effects(steps: list[Step], stated: Edges, program: Program) -> Edges:
    """Adds what the program's order implies: who sees which write, and giving before taking."""
    before = {step: set(stated[step]) for step in steps}
    last_write: dict[Operation, Step] = {}
    readers: dict[Operation, list[Step]] = defaultdict(list)
    givers: list[Step] = []
    for step in steps:
        for variable in step.variables:
            if variable in last_write:
                before[step].add(last_write[variable])
            readers[variable].append(step)
        for variable in step.written:
            before[step].update(readers.pop(variable, ()))
            last_write[variable] = step
        takes = step.waits and step.op.definition.effect is not Effect.OFFERS
        if takes:
            before[step].update(givers)
        if (step.programs or not takes) and _uses_resource(step, program):
            givers.append(step)
        before[step].discard(step)
    return before


def _uses_resource(step: Step, program: Program) -> bool:
    tensors = (program.tensors.get(slot) for slot in step.inputs)
    return any(t is not None and t.dtype.base_dtype is dtypes.resource for t in tensors)


def _rounds(
    steps: list[Step], place: dict[Step, str], before: Edges, after: Edges
) -> dict[Step, int]:
    rounds_after: dict[Step, int] = {}
    due: dict[int, list[Step]] = defaultdict(list)
    for step in reversed(steps):
        crossings = (rounds_after[each] + (place[each] != place[step]) for each in after[step])
        rounds_after[step] = max(crossings, default=0)
        due[rounds_after[step]].append(step)
    missing = Counter({step: len(before[step]) for step in steps})
    ready: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        if not missing[step]:
            ready[place[step]].append(step)
    round_of: dict[Step, int] = {}
    for number, remaining in enumerate(sorted(due, reverse=True)):
        for_later = []
        for where in {place[step] for step in due[remaining] if step not in round_of}:
            while ready[where]:
                round_of[step := ready[where].pop()] = number
                for each in after[step]:
                    if place[each] != where:
                        for_later.append(each)
                    else:
                        missing[each] -= 1
                        ready[where] += [] if missing[each] else [each]
        for each in for_later:
            missing[each] -= 1
            ready[place[each]] += [] if missing[each] else [each]
    return round_of


def _postpone(
    steps: list[Step],
    place: dict[Step, str],
    before: Edges,
    after: Edges,
    round_of: dict[Step, int],
) -> None:
    """Moves reads and pure steps to the piece that uses them, so that their values stay there."""
    movable: dict[Step, None] = {}
    pieces: dict[str, set[int]] = defaultdict(set)
    for step in steps:
        pieces[place[step]].add(round_of[step])
        is_pure = step.kind is Kind.KERNEL and step.op.definition.effect is Effect.NONE
        if (is_pure or step.kind in (Kind.READ, Kind.INSPECT)) and all(
            each in movable or round_of[each] < round_of[step] for each in before[step]
        ):
            movable[step] = None
    for step in reversed(movable):
        limits = [round_of[each] - (place[each] != place[step]) for each in after[step]]
        latest = min(limits, default=round_of[step])
        round_of[step] = max(number for number in pieces[place[step]] if number <= latest)


class _PieceBuilder:
    def __init__(
        self,
        whole: Program,
        assignment: Assignment,
        stated: Edges,
        place: dict[Step, str],
        round_of: dict[Step, int],
    ) -> None:
        self._whole, self._assignment, self._stated = whole, assignment, stated
        self._place, self._round_of = place, round_of
        self._producer = {slot: step for step in whole.steps for slot in step.outputs if slot}
        self._write_rounds: dict[Operation, list[int]] = defaultdict(list)
        for step, number in round_of.items():
            for variable in step.written:
                self._write_rounds[variable].append(number)
        self._repeated: set[Step] = set()

    def program(self, members: list[Step], is_remote: bool) -> Program:
        made = {slot for step in members for slot in step.outputs}
        inputs, copies = [], {}
        for slot in dict.fromkeys(s for step in members for s in step.inputs if s not in made):
            source = self._producer.get(slot)
            if source and (not is_work(source) or is_remote and self._rereads(source, members[0])):
                copies[source] = replace(source, after=[])
                self._repeated.add(copies[source])
            else:
                inputs.append(slot)
        for step in members:
            earlier = [copies[each] for each in self._stated[step] if each in copies]
            copies[step] = replace(step, after=earlier)
        self._assignment |= {copy: self._assignment[s] for s, copy in copies.items() if is_work(s)}
        return replace(self._whole, steps=list(copies.values()), inputs=inputs, outputs=[])

    def _rereads(self, source: Step, user: Step) -> bool:
        """Whether a later piece can read the variable again, and not be sent its value back."""
        if source.kind is not Kind.READ or self._place[source] != self._place[user]:
            return False
        first, last = self._round_of[source], self._round_of[user]
        return not any(first <= number < last for number in self._write_rounds[source.op])

    def settle_outputs(self, programs: list[Program]) -> None:
        wanted = {slot for each in programs for slot in each.inputs}.union(self._whole.outputs)
        wanted.discard(UNUSED)
        for program in programs:
            own = (step for step in program.steps if step not in self._repeated)
            program.outputs = [slot for step in own for slot in step.outputs if slot in wanted]
