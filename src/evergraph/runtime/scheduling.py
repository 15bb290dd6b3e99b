"""Puts a program's steps in an order that gives every read the value it is meant to see."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable

from evergraph.graph import Effect
from evergraph.runtime.program import Kind, Program, Step

# Of the steps that are ready, the lowest rank goes first. Writes come late so that no read is still
# held, which would force a copy. Waits come after whatever another thread may be waiting for.
_COMPUTE, _WRITE, _OFFER, _WAIT, _JOIN, _EARLY_WRITE = range(6)


def _rank(step: Step) -> int:
    if step.kind is Kind.JOIN:
        return _JOIN
    if step.waits:
        return _OFFER if step.op.definition.effect is Effect.OFFERS else _WAIT
    return _WRITE if step.written else _COMPUTE


def schedule(program: Program, preferred: Iterable[tuple[Step, Step]]) -> None:
    """Sorts the steps. Each preferred (first, second) pair is kept unless they form a cycle."""
    position = {step: index for index, step in enumerate(program.steps)}
    followers: dict[Step, list[Step]] = defaultdict(list)
    missing: Counter[Step] = Counter()
    for step, earlier in program.predecessors().items():
        missing[step] = len(earlier)
        for each in earlier:
            followers[each].append(step)
    deferred: dict[Step, list[Step]] = defaultdict(list)
    holding_back: Counter[Step] = Counter()
    for first, second in preferred:
        deferred[first].append(second)
        holding_back[second] += 1

    ready: list[tuple[int, int]] = []

    def offer(step: Step) -> None:
        if not missing[step]:
            rank = _EARLY_WRITE if holding_back[step] else _rank(step)
            heapq.heappush(ready, (rank, position[step]))

    for step in program.steps:
        offer(step)
    order: dict[Step, None] = {}
    while ready:
        step = program.steps[heapq.heappop(ready)[1]]
        if step in order:
            continue
        order[step] = None
        for each in followers[step]:
            missing[each] -= 1
            offer(each)
        for each in deferred[step]:
            holding_back[each] -= 1
            if not holding_back[each]:
                offer(each)
    assert len(order) == len(program.steps), "the graph has a cycle"
    program.steps = list(order)
