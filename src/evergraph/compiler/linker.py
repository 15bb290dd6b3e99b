"""The linker that puts compiled regions in place of the steps that it can."""

import functools
import weakref
from collections.abc import Callable, MutableMapping

import torch

from evergraph.compiler import explanations
from evergraph.compiler.backend import Backend
from evergraph.compiler.eligibility import Restrictions, has_supported_blocks
from evergraph.compiler.partition import partition
from evergraph.compiler.region import Region
from evergraph.compiler.turns import TurnByTurn
from evergraph.runtime.context import RunContext
from evergraph.runtime.executor import Executable, Linker, StepFunction
from evergraph.runtime.program import Kind, Program, Step
from evergraph.runtime.transfers import HOST


class CompilingLinker(Linker):
    def __init__(
        self,
        context: RunContext,
        backend_on: Callable[[torch.device], Backend | None],
        always: bool,
    ) -> None:
        """A device with no back end runs the ordinary kernels."""
        super().__init__(context)
        self.always, self._backend_on = always, functools.cache(backend_on)
        self._loops: MutableMapping[tuple[Step, bool], TurnByTurn] = weakref.WeakValueDictionary()
        self._restrictions = Restrictions(fewest_steps=1 if always else 3)

    def backend_for(self, step: Step) -> Backend:
        backend = self._backend_on(step.device or HOST)
        assert backend is not None
        return backend

    def _has_backend(self, step: Step) -> bool:
        """A branch or loop needs all its work to be on one device."""
        devices = {each.device for each in step.with_inner_steps()} - {None}
        return len(devices) < 2 and self._backend_on(step.device or HOST) is not None

    def executable(self, program: Program) -> StepFunction:
        return self.partitioned(program, self._restrictions)

    def function(self, step: Step) -> StepFunction:
        in_pieces = functools.partial(super().function, step)
        is_loop = step.kind is Kind.WHILE and self._has_backend(step)
        if is_loop and self.backend_for(step).takes_turns and has_supported_blocks(step):
            # A region that is cut anew finds its loops as it left them.
            if (loop := self._loops.get((step, self.is_timed))) is None:
                loop = self._loops[step, self.is_timed] = TurnByTurn(step, self, in_pieces)
            return loop
        return in_pieces()

    def block(self, program: Program) -> StepFunction:
        return self.partitioned(program, self._restrictions._replace(in_block=True))

    def partitioned(self, program: Program, restrictions: Restrictions) -> StepFunction:
        def function(step: Step) -> StepFunction:
            is_region = step.kind is Kind.REGION
            return Region(step, self, restrictions) if is_region else self.function(step)

        if self.context.placement.gpus:
            lacking = {step for step in program.steps if not self._has_backend(step)}
            explanations.record(lacking, "its device has no generated code, or it spans devices")
            restrictions = restrictions._replace(excluded=restrictions.excluded | lacking)
        return Executable(partition(program, restrictions), self, function)
