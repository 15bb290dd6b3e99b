"""Keeps from the compiler the small steps that only lead from one host kernel to another.

Compiling those would cut a sparse lookup, or a function on text, into regions so short that
entering them costs more than their work.
"""

import copy
from dataclasses import replace

from evergraph.graph import Effect
from evergraph.ops.core.forwarding import NO_OP
from evergraph.runtime.array_kernels import array_kernel_of, is_host_op
from evergraph.runtime.program import UNUSED, Kind, Program, Step

_BY_ELEMENT = "Resize", "Reverse", "Adjust", "Assert"


def keep_on_host(program: Program, is_for_dataset: bool) -> None:
    """Changes the program's own steps, so it is for one that `simplified` has just made.

    A dataset's function takes and gives arrays, and works on one image at a time.
    """
    from_host = set[int]()
    candidates: list[tuple[Step, bool]] = []
    for step in program.steps:
        if _starts_on_host(step) or is_for_dataset and step.op.type.startswith(_BY_ELEMENT):
            candidates.append((step, True))
        elif (is_for_dataset or not from_host.isdisjoint(step.inputs)) and _gains_little_by_fusing(
            step
        ):
            candidates.append((step, step.kind is Kind.WRITE and "Sparse" in step.op.type))
        else:
            continue
        from_host.update(set(step.outputs) - {UNUSED})
    to_host = set(program.outputs if is_for_dataset else ())
    for step, is_needed in reversed(candidates):
        if is_needed or not to_host.isdisjoint(step.outputs):
            to_host.update(step.inputs)
            _hide(step)


def _starts_on_host(step: Step) -> bool:
    op = step.op
    if step.kind is not Kind.KERNEL or op.definition.effect is not Effect.NONE:
        return "LookupTable" in op.definition.type
    has_strings = any(each.dtype.kind == "s" for each in op.inputs)
    return has_strings or op.definition.type.startswith("Sparse") and is_host_op(step)


def _gains_little_by_fusing(step: Step) -> bool:
    kernel, definition = array_kernel_of(step), step.op.definition
    is_scalar = all(each.shape.num_elements() == 1 for each in step.op.outputs)
    if kernel is None:
        return is_scalar and _draws(step)
    is_real = any(each.dtype.is_floating for each in step.op.outputs)
    only_picks = definition.moves_data or definition.type in ("Select", "ZerosLike")
    return kernel.always or only_picks or is_scalar or not is_real


def _draws(step: Step) -> bool:
    return is_host_op(step) and step.op.type.startswith("Random") and not step.waits


def _hide(step: Step) -> None:
    if array_kernel_of(step) or _draws(step):
        step.value, step.kind, step.op = replace(step), Kind.KEPT, copy.copy(step.op)
        step.op.definition, step.op.type = NO_OP, NO_OP.type
