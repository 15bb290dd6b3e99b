"""The linker that puts compiled regions in place of the steps that it can."""

import functools
import os

from evergraph.runtime.compiler.eligibility import Restrictions, has_supported_blocks
from evergraph.runtime.compiler.memory import Workspace
from evergraph.runtime.compiler.partition import partition
from evergraph.runtime.compiler.region import Region
from evergraph.runtime.compiler.turns import TurnByTurn
from evergraph.runtime.context import RunContext
from evergraph.runtime.executor import Executable, Function, Linker
from evergraph.runtime.program import Kind, Program, Step

_MODES = ("auto", "always", "never")


def linker_for(context: RunContext) -> Linker:
    mode = os.environ.get("EVERGRAPH_COMPILE") or "auto"
    if mode not in _MODES:
        raise ValueError(f"EVERGRAPH_COMPILE is {mode!r}, but must be one of {', '.join(_MODES)}.")
    if mode == "never" or context.placement.gpus:
        return Linker(context)
    return CompilingLinker(context, always=mode == "always")


class CompilingLinker(Linker):
    def __init__(self, context: RunContext, always: bool) -> None:
        super().__init__(context)
        self.always = always
        self._restrictions = Restrictions(fewest_steps=1 if always else 3)
        self.workspace = Workspace()

    def executable(self, program: Program) -> Function:
        return self.partitioned(program, self._restrictions)

    def function(self, step: Step) -> Function:
        in_pieces = functools.partial(super().function, step)
        if step.kind is Kind.WHILE and has_supported_blocks(step):
            return TurnByTurn(step, self, in_pieces)
        return in_pieces()

    def block(self, program: Program) -> Function:
        return self.partitioned(program, self._restrictions._replace(in_block=True))

    def partitioned(self, program: Program, restrictions: Restrictions) -> Function:
        def function(step: Step) -> Function:
            return (
                Region(step, self, restrictions)
                if step.kind is Kind.REGION
                else self.function(step)
            )

        return Executable(partition(program, restrictions), self, function)
