"""Reorders a program so that the steps which compile stand together, and makes regions of them."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import torch

from evergraph.compiler import explanations
from evergraph.compiler.eligibility import Eligibility, Restrictions
from evergraph.compiler.homes import Home, homes_of
from evergraph.compiler.lowering import LIBRARY_OPS, ROW_UPDATES, RULES
from evergraph.graph import Effect, Operation
from evergraph.runtime.program import UNUSED, Kind, Program, Step


def partition(program: Program, restrictions: Restrictions) -> Program:
    eligibility = Eligibility(program, restrictions)
    order = _Order(program, eligibility)
    groups = list(order.groups())
    group_of = {step: index for index, (_, steps) in enumerate(groups) for step in steps}
    whole = len(group_of) == len(order.steps)  # Holding a bundle together can make a cycle.
    if torn := [
        b[0] for b in eligibility.bundles if not whole or len({group_of[step] for step in b}) > 1
    ]:
        return partition(program, restrictions._replace(excluded=restrictions.excluded | set(torn)))
    last_use = {slot: group_of[step] for step in group_of for slot in step.inputs}
    last_use |= dict.fromkeys(program.outputs, len(groups))
    known = eligibility.by_value()
    steps: list[Step] = []
    supplied: set[Step] = set()
    for index, (home, members) in enumerate(groups):
        if home and _is_worth_compiling(members, restrictions.fewest_steps):
            device = torch.device(home.device)
            inner = list(order.with_sources(members, set()))
            # Another device's variables come in as copies.
            foreign = [s for s in inner if s.kind is Kind.READ and s.device not in (None, device)]
            steps += order.sources_for([step.outputs[0] for step in foreign], supplied)
            inner = [step for step in inner if step not in foreign]
            outputs = {s for m in members for s in m.outputs if s and last_use.get(s, -1) > index}
            steps.append(replace(_region(program, inner, outputs, known), device=device))
        else:
            if home:
                explanations.record(members, "too little work lies here between other steps")
            steps += order.with_sources(members, supplied)
    steps += order.sources_for(program.outputs, supplied)
    return replace(program, steps=steps)


def _is_worth_compiling(steps: list[Step], fewest: int) -> bool:
    if any(step.programs or step.op.definition.type in LIBRARY_OPS for step in steps):
        return True
    return (
        sum(step.op.definition.formula or step.op.definition.type in RULES for step in steps)
        >= fewest
    )


def _region(program: Program, steps: list[Step], outputs: set[int], known: set[int]) -> Step:
    made = {slot for step in steps for slot in step.outputs}
    inputs = list(dict.fromkeys(slot for step in steps for slot in step.inputs if slot not in made))
    return Step(
        Kind.REGION,
        steps[-1].op,
        inputs,
        sorted(outputs),
        variables=list(dict.fromkeys(v for step in steps for v in step.variables)),
        written=list(dict.fromkeys(v for step in steps for v in step.written)),
        programs=(replace(program, steps=steps, inputs=inputs, outputs=sorted(outputs)),),
        value=frozenset(known.intersection(inputs)),
    )


class _Order:
    """Constants, and reads that no write separates from their users, are *sources*: they have no
    place in the order, and are repeated in each region that uses them."""

    def __init__(self, program: Program, eligibility: Eligibility) -> None:
        self._native = eligibility.native
        self._sources = _sources(program)
        sources = set(self._sources.values())
        self.steps = [step for step in program.steps if step not in sources]
        self._native -= {step for step in self.steps if step.kind is Kind.READ}
        self._before: dict[Step, set[Step]] = {}
        for step, earlier in program.predecessors().items():
            inherited = (
                self._before[each] if each in sources else {each}
                for each in earlier
                if each in self._before
            )
            self._before[step] = set().union(*inherited)
        self._keep_order_of_effects()
        for bundle in eligibility.bundles:
            self._before[bundle[0]] |= set().union(*(self._before[step] for step in bundle)) - set(
                bundle
            )
        self._homes = homes_of(self.steps, self._before, eligibility, self._variables)

    def _variables(self, step: Step) -> list[Operation]:
        return [
            *step.variables,
            *(
                v
                for slot in step.inputs
                if slot in self._sources
                for v in self._sources[slot].variables
            ),
        ]

    def _keep_order_of_effects(self) -> None:
        last_write: dict[Operation, Step] = {}
        readers: dict[Operation, list[Step]] = defaultdict(list)
        effects: list[Step] = []
        for step in self.steps:
            before = self._before[step]
            for variable in self._variables(step):
                before.update([last_write[variable]] if variable in last_write else [])
                readers[variable].append(step)
            for variable in step.written:
                before.update(readers.pop(variable))
                last_write[variable] = step
            if step.waits or step.kind is Kind.START:
                before.update(effects)
                effects = []
            if (
                step.waits
                or step.written
                or step not in self._native
                and step.op.definition.effect is not Effect.NONE
            ):
                effects.append(step)
            before.discard(step)

    def groups(self) -> Iterator[tuple[Home | None, list[Step]]]:
        """By turns, all the ordinary steps that can run, and all the native ones of each home."""
        position = {step: index for index, step in enumerate(self.steps)}
        followers: dict[Step, list[Step]] = defaultdict(list)
        missing = Counter({step: len(self._before[step]) for step in self.steps})
        ready: dict[Home | None, list[int]] = {
            h: [] for h in [None, *sorted({*self._homes.values()})]
        }

        def offer(step: Step, current: Home | None) -> None:
            home = current if step.kind is Kind.NOTHING else self._homes.get(step)
            heapq.heappush(ready[home], position[step])

        for step in self.steps:
            for earlier in self._before[step]:
                followers[earlier].append(step)
            if not missing[step]:
                offer(step, None)
        for home in itertools.cycle(list(ready)):
            if not any(ready.values()):
                return
            members, postponed = [], []
            # A region changes rows last, so it cannot read them after.
            sealed: set[Operation] = set()
            while ready[home]:
                step = self.steps[heapq.heappop(ready[home])]
                if sealed and not sealed.isdisjoint(self._variables(step)):
                    postponed.append(position[step])
                    continue
                members.append(step)
                if home and step.op.definition.type in ROW_UPDATES:
                    sealed.update(step.written)
                for follower in followers[step]:
                    missing[follower] -= 1
                    if not missing[follower]:
                        offer(follower, home)
            ready[home] = sorted(postponed)
            yield home, members

    def sources_for(self, slots: list[int], supplied: set[Step]) -> Iterator[Step]:
        for source in map(self._sources.get, slots):
            if source is not None and source not in supplied:
                supplied.add(source)
                yield source

    def with_sources(self, steps: list[Step], supplied: set[Step]) -> Iterator[Step]:
        for step in steps:
            yield from self.sources_for(step.inputs, supplied)
            yield step


def _sources(program: Program) -> dict[int, Step]:
    sources: dict[int, Step] = {}
    unwritten: dict[Operation, list[int]] = defaultdict(list)
    stale: set[int] = set()
    for step in program.steps:
        for slot in stale.intersection(step.inputs):
            sources.pop(slot, None)
        if step.kind in (Kind.CONSTANT, Kind.READ) and step.outputs != [UNUSED]:
            sources[step.outputs[0]] = step
            for variable in step.variables:
                unwritten[variable].append(step.outputs[0])
        for variable in step.written:
            stale.update(unwritten.pop(variable, ()))
    for slot in stale.intersection(program.outputs):
        sources.pop(slot, None)
    return sources
