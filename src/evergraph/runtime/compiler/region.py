"""Region: consecutive steps that run as one native call once their shapes have been seen enough."""

import functools
import threading
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from evergraph.base import dtypes, errors
from evergraph.ops.control.list_value import TensorList
from evergraph.runtime.compiler import policy
from evergraph.runtime.compiler.arrays import Array
from evergraph.runtime.compiler.dataflow import reads, storage_of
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

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        results = None
        if self._replacement is None:
            for lock in self._locks:
                lock.acquire()
            try:
                results = self._run_compiled(inputs)
            finally:
                for lock in self._locks:
                    lock.release()
        # The ordinary kernels also give the right error for whatever native code has refused.
        return (self._replacement or self._plain)(*inputs) if results is None else results

    def _run_compiled(self, inputs: Sequence[Any]) -> Sequence[Any] | None:
        try:
            tensors = [cell.writable() for cell in self._written] + [
                cell.current() for cell in self._read
            ]
        except errors.FailedPreconditionError:
            return None
        if self._only_tensors:
            tensors += [value.contiguous() for value in inputs]
            key = tuple([tensor.shape for tensor in tensors])
        else:
            key = tuple([tensor.shape for tensor in tensors])
            key += tuple(
                [_signature(value, known, tensors) for value, known in zip(inputs, self._by_value)]
            )
        specialization = self._specializations.get(key) or self._specialize(key, tensors, inputs)
        if specialization is None:
            return None
        addresses = [tensor.data_ptr() for tensor in tensors]
        return specialization.run(addresses, self._linker.workspace, self._linker.is_timed)

    def _specialize(
        self, key: Hashable, tensors: list[torch.Tensor], inputs: Sequence[Any]
    ) -> Specialization | None:
        with self._compiling:
            if key in self._specializations or not self._policy.is_due(
                key, len(self._specializations)
            ):
                return self._specializations.get(key)
            tracer = Tracer(self._linker.context, self._prepared)
            given = [tracer.add_variable(*pair) for pair in zip(self._variables, tensors)]
            values = [
                _stand_in(tracer, value, known, given)
                for value, known in zip(inputs, self._by_value)
            ]
            try:
                results = tracer.run(self._program, values, outermost=True)
            except StepFailed as failure:
                self._learn_from(failure, key)
                return None
            if len(self._specializations) >= policy.MOST_SPECIALIZATIONS:
                del self._specializations[next(iter(self._specializations))]
            self._specializations[key] = Specialization(tracer, given, results)
            return self._specializations[key]

    def _learn_from(self, failure: StepFailed, key: Hashable) -> None:
        """Cuts the region up anew, around a step that cannot be compiled as things are."""
        step, cause = failure.step, failure.__cause__
        if isinstance(cause, errors.OpError | ValueError | IndexError):
            self._policy.refuse(key)  # These shapes are wrong, or odd; others may be fine.
            return
        pins = _deciding_inputs(failure, cause.array) if isinstance(cause, NeedsValue) else set()
        known = self._restrictions
        if pins - known.pinned and all(
            is_small_integer(self._program.tensors[slot]) for slot in pins
        ):
            restrictions = known._replace(pinned=known.pinned | pins)
        else:
            alike = {
                s
                for s in self._program.steps
                if step.kind is Kind.KERNEL
                and _same_kind(s, step)
                and not isinstance(cause, NeedsValue)
            }
            restrictions = known._replace(excluded=known.excluded | alike | {step})
        self._replacement = self._linker.partitioned(
            self._program, restrictions._replace(pinned=restrictions.pinned | self._step.value)
        )


def _same_kind(first: Step, second: Step) -> bool:
    return first.op.definition.type == second.op.definition.type and [
        t.dtype for t in first.op.inputs
    ] == [t.dtype for t in second.op.inputs]


def _deciding_inputs(failure: StepFailed, needed: Array) -> set[int]:
    """The failed step's input slots that settle the value; none if something else has a say."""
    slots = {
        v.view.buffer: slot
        for slot, v in zip(failure.step.inputs, failure.inputs)
        if isinstance(v, Array)
    }
    found, seen, pending = set(), set(), [storage_of(needed.view)]
    while pending:
        storage = pending.pop()
        if storage in slots:
            found.add(slots[storage])
        elif storage.external:
            return set()
        elif storage not in seen:
            seen.add(storage)
            pending += [storage_of(view) for task in storage.writers for view in reads(task)]
    return found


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
        return value.shape, *value.reshape(-1).tolist()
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
