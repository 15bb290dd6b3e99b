"""One run that is fed and fetched in instalments."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evergraph.base import errors
from evergraph.graph import Operation, Tensor
from evergraph.runtime.planner import plan
from evergraph.runtime.program import UNUSED, Step
from evergraph.session.engine import Engine


class PartialRun:
    def __init__(
        self, engine: Engine, fetches: list[Tensor], targets: list[Operation], feeds: list[Tensor]
    ) -> None:
        self._engine = engine
        self._program = program = plan(fetches, targets, feeds)
        self._predecessors = program.predecessors()
        self._unfed = dict(zip(feeds, program.inputs))
        self._unfetched: dict[Tensor | Operation, int] = dict(zip(fetches, program.outputs))
        self._unfetched |= dict.fromkeys(targets, UNUSED)
        self._values: dict[int, Any] = {}
        self._done: set[Step] = set()

    @property
    def finished(self) -> bool:
        return not self._unfetched

    def advance(
        self, fetches: list[Tensor], targets: list[Operation], feeds: dict[Tensor, Any]
    ) -> Sequence[Any]:
        _check_pending("Feed", "fed", list(feeds), self._unfed)
        _check_pending("Fetch", "fetched", [*fetches, *targets], self._unfetched)
        wanted = [self._unfetched[tensor] for tensor in fetches]
        steps = self._steps_for(set(wanted), set(targets))
        needed = {slot for step in steps for slot in step.inputs}.union(wanted)
        for tensor, slot in self._unfed.items():
            if slot in needed and tensor not in feeds:
                raise errors.InvalidArgumentError.of(
                    "Fetch can't be computed from the feeds that have been fed so far: "
                    f"{tensor.name} is missing."
                )
        self._values |= {self._unfed.pop(tensor): value for tensor, value in feeds.items()}
        made = [slot for step in steps for slot in step.outputs if slot != UNUSED]
        piece = replace(self._program, steps=steps, inputs=list(self._values), outputs=made)
        self._values |= zip(
            made, self._engine.link(piece).run(list(self._values.values()), None, None)
        )
        self._done.update(steps)
        elements: list[Tensor | Operation] = [*fetches, *targets]
        for element in elements:
            self._unfetched.pop(element, None)
        return [self._values[slot] for slot in wanted]

    def _steps_for(self, slots: set[int], targets: set[Operation]) -> list[Step]:
        needed: set[Step] = set()
        for step in reversed(self._program.steps):
            if step in needed or step.op in targets or slots.intersection(step.outputs):
                needed.update([step, *self._predecessors[step]])
        return [step for step in self._program.steps if step in needed and step not in self._done]


def _check_pending(role: str, verb: str, elements: list[Any], pending: dict[Any, int]) -> None:
    for element in elements:
        if element not in pending:
            raise errors.InvalidArgumentError.of(
                f"{role} {element.name} has already been {verb}, or was not specified in "
                "partial_run_setup."
            )
