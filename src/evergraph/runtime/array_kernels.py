"""Faster kernels, on NumPy arrays, that a back end offers for ops on the host.

A call into NumPy costs a fifth of one into torch, which decides the time of ops on indices, shapes
and strings. Such a kernel need handle only what is usual: if it raises, before it has changed
anything, the op's own kernel runs instead, and gives the result or the error.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph.base import dtypes
from evergraph.graph import Operation
from evergraph.runtime.program import Kind, Step

# Takes the op, and each input's value or None if it is no constant. Gives a function of the flat
# inputs, or None to decline. An input that the op writes comes as its Cell.
Maker = Callable[[Operation, list[Any]], Callable[..., Any] | None]


class ArrayKernel(NamedTuple):
    make: Maker
    # It beats the op's own kernel by more than turning tensors into arrays costs.
    always: bool
    # It looks only at `shape` or passes its input on, so it takes a tensor as well.
    any_form: bool


REFUSALS = ValueError, IndexError, TypeError, ArithmeticError, MemoryError
ARRAY_KERNELS: dict[str, ArrayKernel] = {}
_KINDS = (Kind.KERNEL, Kind.INSPECT, Kind.WRITE)
_TYPES = {
    dtypes.bool, dtypes.uint8, dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64,
    dtypes.float32, dtypes.float64, dtypes.string,
}  # fmt: skip


def array_kernel(
    *op_types: str, always: bool = False, any_form: bool = False
) -> Callable[[Maker], Maker]:
    def register(make: Maker) -> Maker:
        ARRAY_KERNELS.update(dict.fromkeys(op_types, ArrayKernel(make, always, any_form)))
        return make

    return register


def array_kernel_of(step: Step) -> ArrayKernel | None:
    found = ARRAY_KERNELS.get(step.op.definition.type) if step.kind in _KINDS else None
    return found if found and has_usual_types(step.op) else None


def has_usual_types(op: Operation, or_handles: bool = False) -> bool:
    types = {each.dtype.base_dtype for each in (*op.inputs, *op.outputs)}
    return types - _TYPES <= ({dtypes.resource} if or_handles else set())


def is_host_op(step: Step) -> bool:
    """Whether the op's own kernel works on arrays."""
    op = step.op
    is_plain = step.kind is Kind.KERNEL and op.definition.on_host
    return is_plain and all(each.dtype is not dtypes.bfloat16 for each in op.outputs)
