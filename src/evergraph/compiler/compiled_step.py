"""What a compiled region and a compiled loop share: their variables, and their tracers."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from evergraph.base import errors
from evergraph.compiler.policy import Pace, Variants
from evergraph.compiler.tracing import Tracer
from evergraph.runtime.executor import StepFunction, lock_order
from evergraph.runtime.program import Step

if TYPE_CHECKING:
    from evergraph.compiler.linker import CompilingLinker

Result = TypeVar("Result")
_LOCK: Any = type(threading.RLock())


class CompiledStep:
    def __init__(
        self, step: Step, linker: "CompilingLinker", pace: Pace, takes_symbols: bool = True
    ) -> None:
        self._step, self._linker, self._backend = step, linker, linker.backend_for(step)
        self._variables = [*step.written, *(v for v in step.variables if v not in step.written)]
        cells = [linker.context.cell(variable) for variable in self._variables]
        self._written, self._read = cells[: len(step.written)], cells[len(step.written) :]
        self._locks = lock_order(self._written)
        self._current = linker.context.current
        self._variants = Variants(pace, takes_symbols)
        self._prepared: dict[Any, Any] = {}
        # What takes over for good once the step has proved not to compile as it is.
        self._replacement: StepFunction | None = None

    def _holding_locks(self, work: Callable[..., Result], *arguments: Any) -> Result:
        # Ctrl-C can strike between any two calls, so one call takes the locks and one frees them.
        releasing = map(_LOCK.release, self._locks)
        try:
            all(map(_LOCK.acquire, self._locks))
            return work(*arguments)
        finally:
            try:  # noqa: SIM105
                any(releasing)
            except RuntimeError:  # It struck while waiting for this lock.
                pass

    def _variable_values(self) -> list[torch.Tensor] | None:
        """For use while the locks are held. None if one is uninitialized."""
        try:
            # The usual cell is spared the call.
            written = [
                c.writable() if c.lent or c.copies or c.value is None else c.value
                for c in self._written
            ]
            return written + [c.current() for c in self._read] if self._read else written
        except errors.FailedPreconditionError:
            return None

    def _shapes_of(self, values: Sequence[torch.Tensor]) -> tuple[torch.Size, ...]:
        """Of the `_variable_values`."""
        shapes = [cell.shape for cell in self._written]
        return (
            (*shapes, *[each.shape for each in values[len(shapes) :]]) if self._read else (*shapes,)
        )

    def _add_variables(self, tracer: Tracer, values: Sequence[torch.Tensor]) -> None:
        for variable, value in zip(self._variables, values):
            tracer.add_variable(variable, value)
