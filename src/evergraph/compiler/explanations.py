"""Why ops were left to the plain kernels, the compiler's own faults, and its IR on request."""

import sys
import weakref
from collections.abc import Iterable

from evergraph.base import settings
from evergraph.base.messages import notice
from evergraph.compiler import rewrites
from evergraph.graph import Operation
from evergraph.ir import printer
from evergraph.ir.tasks import Procedure, Task
from evergraph.runtime.program import Step

# Each completes "not compiled: ...".
reasons: "weakref.WeakKeyDictionary[Operation, str]" = weakref.WeakKeyDictionary()
faults: list[BaseException] = []  # The tests fail on any.


def record(steps: Iterable[Step], reason: object) -> None:
    reasons.update((step.op, str(reason)) for step in steps)


def report_fault(error: BaseException, step: Step) -> None:
    """For an error that is not a declared refusal, in work that the plain kernels can do."""
    cause = f"{type(error).__name__}: {error}"
    record(step.with_inner_steps(), f"the compiler failed ({cause})")
    if not faults:
        notice(
            f"the compiler failed at {step.op.name} ({cause}). That work runs uncompiled, with the "
            "same results. Please report this."
        )
    faults[1:] = [error]


def show_trace(procedure: Procedure, tasks: list[Task], roots: list[Task]) -> None:
    if settings.PRINT_IR.is_on():
        text = printer.format_tasks(
            rewrites.needed(tasks, roots), procedure.inputs, procedure.outputs
        )
        print(f"evergraph: traced\n{text}\n", file=sys.stderr)


def show_procedure(procedure: Procedure) -> None:
    if settings.PRINT_IR.is_on():
        print(f"evergraph: fused\n{printer.format_procedure(procedure)}\n", file=sys.stderr)
