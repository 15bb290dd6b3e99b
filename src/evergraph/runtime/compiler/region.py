"""Region: consecutive steps that run as one native call once their shapes have been seen enough."""

import functools
import threading
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from evergraph.base import dtypes, errors
from evergraph.ops.control.list_value import TensorList
from evergraph.runtime import heap
from evergraph.runtime.compiler import policy
from evergraph.runtime.compiler.arrays import Array
from evergraph.runtime.compiler.dataflow import deciding_inputs
from evergraph.runtime.compiler.eligibility import Restrictions, is_small_integer
from evergraph.runtime.compiler.specialization import Specialization
from evergraph.runtime.compiler.tracing import NeedsValue, StepFailed, Tracer
from evergraph.runtime.executor import Executable, Function, lock_order
from evergraph.runtime.native.calls import View
from evergraph.runtime.program import Kind, Step

if TYPE_CHECKING:
    from evergraph.runtime.compiler.linker import CompilingLinker


class Region:
    def __init__(self, step: Step, linker: "CompilingLinker", restrictions: Restrictions) -> None:
        self._step, self._linker, self._restrictions = step, linker, restrictions
        (self._program,) = step.programs
        self._variables = [*step.written, *(v for v in step.variables if v not in step.written)]
        cells = [linker.context.cell(variable) for variable in self._variables]
        self._written, self._read = cells[: len(step.written)], cells[len(step.written) :]
        self._locks = lock_order(self._written)
        tensors = self._program.tensors
        self._by_value = [
            slot in step.value or tensors[slot].dtype is dtypes.string for slot in step.inputs
        ]
        self._only_tensors = not any(self._by_value) and all(
            tensors[slot].dtype.kind != "o" for slot in step.inputs
        )
        self._policy = policy.Policy(self._program, linker.always)
        self._specializations: dict[Hashable, Specialization] = {}
        self._prepared: dict[Step, Any] = {}
        self._compiling = threading.Lock()
        self._replacement: Function | None = None

    @functools.cached_property
    def _plain(self) -> Function:
        return Executable(self._program, self._linker)

    @functools.cached_property
    def _without_loops(self) -> Function:
        """Its loops are compiled turn by turn, and what lies between them on its own."""
        old = self._restrictions
        return self._cut_anew(old._replace(excluded=old.excluded | self._policy.loops))

    @functools.cached_property
    def _partly_compiled(self) -> Function:
        """What never changes shape, such as the optimizer's updates, need not wait for the rest."""
        if self._restrictions.only_fixed_shapes:
            return self._plain
        return self._cut_anew(self._restrictions._replace(only_fixed_shapes=True))

    def _cut_anew(self, restrictions: Restrictions) -> Function:
        pinned = restrictions.pinned | self._step.value
        return self._linker.partitioned(self._program, restrictions._replace(pinned=pinned))

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        if self._replacement is None:
            for lock in self._locks:
                lock.acquire()
            try:
                results = self._run_compiled(inputs)
            finally:
                for lock in self._locks:
                    lock.release()
            if results is not None:
                return results
        # The ordinary kernels also give the right error for whatever native code has refused.
        return (self._replacement or self._fallback())(*inputs)

    def _fallback(self) -> Function:
        if self._policy.loops:
            if self._policy.shapes_vary:
                self._replacement = self._without_loops
            return self._without_loops
        return self._partly_compiled if self._policy.shapes_vary else self._plain

    def _run_compiled(self, inputs: Sequence[Any]) -> Sequence[Any] | None:
        try:
            tensors = [cell.writable() for cell in self._written]
            tensors += [cell.current() for cell in self._read]
        except errors.FailedPreconditionError:
            return None
        if self._only_tensors:
            tensors += [value.contiguous() for value in inputs]
        key: tuple[Hashable, ...] = tuple([tensor.shape for tensor in tensors])
        if not self._only_tensors:
            key += tuple([_signature(*pair, tensors) for pair in zip(inputs, self._by_value)])
        specialization = self._specializations.get(key) or self._specialize(key, tensors, inputs)
        if specialization is None:
            return None
        addresses = [tensor.data_ptr() for tensor in tensors]
        return specialization.run(addresses, self._linker.workspace, self._linker.is_timed)

    def _specialize(
        self, key: Hashable, tensors: list[torch.Tensor], inputs: Sequence[Any]
    ) -> Specialization | None:
        compiled = self._specializations
        with self._compiling, heap.collector_paused():
            if key in compiled or not self._policy.is_due(key, len(compiled)):
                return compiled.get(key)
            tracer = Tracer(self._linker, self._prepared)
            given = [tracer.add_variable(*pair) for pair in zip(self._variables, tensors)]
            values = [_stand_in(tracer, *pair, given) for pair in zip(inputs, self._by_value)]
            try:
                results = tracer.run(self._program, values, outermost=True)
            except StepFailed as failure:
                self._learn_from(failure, key)
                return None
            if len(compiled) >= self._policy.capacity:
                del compiled[next(iter(compiled))]
            compiled[key] = Specialization(tracer, given, results)
            return compiled[key]

    def _learn_from(self, failure: StepFailed, key: Hashable) -> None:
        """Cuts the region up anew, around a step that cannot be compiled as things are."""
        step, cause, old = failure.step, failure.__cause__, self._restrictions
        if isinstance(cause, errors.OpError | ValueError | IndexError):
            self._policy.refuse(key)  # These shapes are wrong, or odd; others may be fine.
            return
        pins, excluded = set(), {step}
        if isinstance(cause, NeedsValue):
            pins = _slots_behind(failure, cause.array) - old.pinned
        elif step.kind is Kind.KERNEL:
            excluded |= {other for other in self._program.steps if _same_kind(other, step)}
        if step.programs and pins and all(is_small_integer(self._program.tensors[s]) for s in pins):
            self._replacement = self._cut_anew(old._replace(pinned=old.pinned | pins))
        else:
            self._replacement = self._cut_anew(old._replace(excluded=old.excluded | excluded))


def _same_kind(first: Step, second: Step) -> bool:
    kinds = [(s.op.definition, [t.dtype for t in s.op.inputs]) for s in (first, second)]
    return kinds[0] == kinds[1]


def _slots_behind(failure: StepFailed, needed: Array) -> set[int]:
    """The failed step's input slots that settle the value; none if something else has a say."""
    slots = {
        v.view.buffer: slot
        for slot, v in zip(failure.step.inputs, failure.inputs)
        if isinstance(v, Array)
    }
    return deciding_inputs(needed.view, slots)


def _is_bookkeeping(item: Any) -> bool:
    """Whether a list's element is a saved index, shape or condition, or no tensor at all."""
    if not isinstance(item, torch.Tensor):
        return not isinstance(item, TensorList)
    return item.dtype in (torch.int32, torch.bool) and item.ndim <= 1 and item.numel() <= 8


def _signature(value: Any, by_value: bool, tensors: list[torch.Tensor]) -> Hashable:
    """What compiled code assumes about an input. The tensors that it will read join `tensors`."""
    if isinstance(value, TensorList):
        items = sorted(value.written().items())
        return len(value), *[
            (index, _signature(item, _is_bookkeeping(item), tensors)) for index, item in items
        ]
    if by_value:
        return value.shape, *(value if value.ndim == 1 else value.reshape(-1)).tolist()
    tensors.append(value.contiguous())
    return value.shape


def _stand_in(tracer: Tracer, value: Any, by_value: bool, given: list[View]) -> Any:
    if isinstance(value, TensorList):
        items = sorted(value.written().items())
        return TensorList(len(value)).with_items(
            {i: _stand_in(tracer, item, _is_bookkeeping(item), given) for i, item in items}
        )
    if by_value:
        return value.clone() if isinstance(value, torch.Tensor) else value
    array = tracer.outside(value.shape, value.dtype)
    given.append(array.view)
    return array
