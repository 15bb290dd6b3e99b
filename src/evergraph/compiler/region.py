"""Region: consecutive steps that run as one call of a back end, once compiling them pays."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from evergraph.base import dtypes
from evergraph.compiler import explanations, policy
from evergraph.compiler.arrays import Array
from evergraph.compiler.compiled_step import CompiledStep
from evergraph.compiler.eligibility import Restrictions, is_small_integer, touches_lists
from evergraph.compiler.signatures import signature, stand_in
from evergraph.compiler.specialization import Specialization
from evergraph.compiler.tracing import NeedsValue, StepFailed, TooLong, Tracer
from evergraph.ir.dataflow import deciding_inputs
from evergraph.ir.refusals import Misfit, NeedsFixedSize, Unsupported
from evergraph.ir.sizes import Symbols
from evergraph.runtime.executor import Executable, StepFunction
from evergraph.runtime.program import Kind, Step

if TYPE_CHECKING:
    from evergraph.compiler.linker import CompilingLinker


class Region(CompiledStep):
    def __init__(self, step: Step, linker: "CompilingLinker", restrictions: Restrictions) -> None:
        (program,) = step.programs
        self._program, self._restrictions = program, restrictions
        self._loops = {each for each in program.steps if _holds_loop(each)}
        inputs = [program.tensors[slot] for slot in step.inputs]
        may_vary = bool(step.value) or not all(each.shape.is_fully_defined() for each in inputs)
        pace = policy.pace_of(program, bool(self._loops), may_vary)
        if restrictions.sizes_vary:
            pace = pace._replace(first=2, fixed_keys=1)
        elif restrictions.has_waited:
            pace = pace._replace(first=min(pace.first, 2))
        # Loops whose sizes change are compiled turn by turn, and not unrolled.
        super().__init__(step, linker, policy.AT_ONCE if linker.always else pace, not self._loops)
        self._by_value = [
            slot in step.value or each.dtype is dtypes.string
            for slot, each in zip(step.inputs, inputs)
        ]
        self._only_tensors = not any(self._by_value) and all(t.dtype.kind != "o" for t in inputs)
        self._recent = self._variants.recent
        if not self._loops and any(touches_lists(each, program) for each in program.steps):
            self._replacement = self._cut_anew()  # Lists are traced only for the sake of a loop.

    @functools.cached_property
    def _plain(self) -> StepFunction:
        return Executable(self._program, self._linker)

    @functools.cached_property
    def _without_loops(self) -> StepFunction:
        """Its loops are compiled turn by turn, and what lies between them on its own."""
        return self._cut_anew(excluded=self._restrictions.excluded | self._loops)

    @functools.cached_property
    def _partly_compiled(self) -> StepFunction:
        """What never changes shape, such as the optimizer's updates, need not wait for the rest."""
        if self._restrictions.only_fixed_shapes:
            return self._plain
        return self._cut_anew(only_fixed_shapes=True)

    def _cut_anew(self, **changes: Any) -> StepFunction:
        restrictions = self._restrictions._replace(**changes)
        given = restrictions.given | self._step.value
        return self._linker.partitioned(self._program, restrictions._replace(given=given))

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        if self._replacement is not None:
            return self._replacement(*inputs)
        try:
            results = self._holding_locks(self._run_compiled, inputs)
        except StepFailed as failure:
            suspect = failure
        else:
            if results is not None:
                return results
            self._linker.context.check_not_cancelled()
            # The ordinary kernels also give the right error for whatever a check has refused.
            return (self._replacement or self._fallback())(*inputs)
        # The error was no declared refusal. If the program is at fault, these kernels will say so.
        plain_results = self._plain(*inputs)
        explanations.report_fault(suspect.__cause__ or suspect, suspect.step)
        self._exclude({suspect.step})
        return plain_results

    def _fallback(self) -> StepFunction:
        if self._loops:
            if self._variants.keys_vary:
                self._replacement = self._without_loops
            return self._without_loops
        return self._partly_compiled if self._variants.is_outrun else self._plain

    def _run_compiled(self, inputs: Sequence[Any]) -> Sequence[Any] | None:
        if (tensors := self._variable_values()) is None:
            return None
        key: policy.Key = (self._shapes_of(tensors),)
        if self._only_tensors:
            tensors += [value.contiguous() for value in inputs]
            key += tuple([value.shape for value in inputs])
        else:
            key += tuple([signature(*pair, tensors) for pair in zip(inputs, self._by_value)])
        if (sized := self._recent.get(key)) is None:
            build = functools.partial(self._compile, key, tensors, inputs)
            if (sized := self._variants.find(key, build)) is None:
                return None
        return sized.specialization.run(sized, tensors, self._current.deadline)

    def _compile(
        self,
        key: policy.Key,
        tensors: list[torch.Tensor],
        inputs: Sequence[Any],
        described: policy.Key,
        symbols: Symbols,
    ) -> Specialization | None:
        tracer = Tracer(self._linker, self._backend, symbols, self._prepared)
        try:
            self._add_variables(tracer, tensors)
            values = [stand_in(tracer, *x) for x in zip(inputs, self._by_value, described[1:])]
            results = tracer.run(self._program, values, outermost=True)
            return Specialization(tracer, results, self._linker.is_timed)
        except StepFailed as failure:
            if not isinstance(failure.__cause__, Unsupported):
                self._variants.refuse(key)
                raise
            self._learn_from(failure, key, bool(symbols.symbols))
        except Exception as error:
            if symbols.lacked_a_number:
                self._variants.forgo_symbols()
                explanations.record(self._program.steps, NeedsFixedSize())
                return None
            if isinstance(error, Unsupported):
                explanations.record(self._program.steps, error)
            else:
                explanations.report_fault(error, self._step)
            self._replacement = self._plain
        return None

    def _learn_from(self, failure: StepFailed, key: policy.Key, has_symbols: bool) -> None:
        """Cuts the region up anew, around a step that cannot be compiled as things are."""
        step, cause, old = failure.step, failure.__cause__, self._restrictions
        if has_symbols and isinstance(cause, NeedsFixedSize | NeedsValue) and not old.sizes_vary:
            if not self._variants.prefer_fixed_sizes():
                self._replacement = self._cut_anew(sizes_vary=True)
            return
        if isinstance(cause, NeedsValue):
            pins = _slots_behind(failure, cause.array) - old.pinned
            if (
                step.programs
                and pins
                and all(is_small_integer(self._program.tensors[s]) for s in pins)
            ):
                self._replacement = self._cut_anew(pinned=old.pinned | pins, has_waited=True)
                return
        steps = {step, *self._loops} if isinstance(cause, TooLong) else {step}
        if step.kind is Kind.KERNEL and not isinstance(cause, NeedsValue | Misfit):
            steps |= {other for other in self._program.steps if _same_kind(other, step)}
        explanations.record(steps, cause)
        if isinstance(cause, Misfit):
            self._variants.refuse(key)
        else:
            self._exclude(steps)

    def _exclude(self, steps: set[Step]) -> None:
        excluded = self._restrictions.excluded | steps
        self._replacement = self._cut_anew(excluded=excluded, has_waited=True)


def _holds_loop(step: Step) -> bool:
    return any(each.kind is Kind.WHILE for each in step.with_inner_steps())


def _same_kind(first: Step, second: Step) -> bool:
    kinds = [(s.op.definition, [t.dtype for t in s.op.inputs]) for s in (first, second)]
    return kinds[0] == kinds[1]


def _slots_behind(failure: StepFailed, needed: Array) -> set[int]:
    """The failed step's input slots that settle the value; none if something else has a say."""
    given = zip(failure.step.inputs, failure.inputs)
    return deciding_inputs(
        needed.view, {v.view.buffer: s for s, v in given if isinstance(v, Array)}
    )
