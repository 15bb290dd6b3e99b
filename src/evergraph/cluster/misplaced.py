"""Says so when a variable seems uninitialized because another task gave it a different device."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from evergraph.base import errors
from evergraph.base.messages import notice
from evergraph.cluster.rounds import LocalPiece
from evergraph.cluster.threads import in_background
from evergraph.graph import GraphKeys, Operation
from evergraph.runtime.program import Program

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 4


def _shared(variables: list[Operation]) -> list[Operation]:
    """Each worker is meant to have a local variable of its own."""
    if not variables:
        return []
    collection = variables[0].graph.get_collection(GraphKeys.LOCAL_VARIABLES)
    local = {getattr(each, "op", None) for each in collection}
    return [variable for variable in variables if variable not in local]


class _Asking:
    """A program that asks again and again whether variables are initialized is waiting.

    It may build a new op, or a new session, each time, so the count is the whole process's.
    """

    def __init__(self) -> None:
        self._pause = _FIRST_PAUSE_SECONDS
        self._next_search: float | None = None

    def calls_for_a_search(self) -> bool:
        now, due = time.monotonic(), self._next_search
        if due is not None and now < due:
            return False
        self._next_search = now + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        return due is not None


_ASKING = _Asking()


class MisplacedVariables:
    def __init__(
        self,
        program: Program,
        task_of: Callable[[Operation], str],
        find_initialized: Callable[[list[str]], dict[str, Any]],
    ) -> None:
        self._task_of, self._find_initialized = task_of, find_initialized
        asking = (step for step in program.steps if step.op.type == "IsVariableInitialized")
        self._awaited = _shared([variable for step in asking for variable in step.variables])

    def around(self, piece: LocalPiece) -> LocalPiece:
        def run(values: list[Any], timeout: float | None, metadata: Any) -> Sequence[Any]:
            if self._awaited and _ASKING.calls_for_a_search():
                in_background(self._report)
            try:
                return piece(values, timeout, metadata)
            except errors.FailedPreconditionError as error:
                if error.op is not None and error.op.definition.type == "VariableV2":
                    error.message = "\n".join([error.message, *self._findings(_shared([error.op]))])
                raise

        return run

    def _report(self) -> None:
        for finding in self._findings(self._awaited):
            notice(finding)

    def _findings(self, variables: list[Operation]) -> list[str]:
        found = self._find_initialized([each.name for each in variables]) if variables else {}
        findings = []
        for variable in variables:
            expected = self._task_of(variable)
            holders = [task for task, names in found.items() if variable.name in names]
            if holders and expected in found and expected not in holders:
                findings.append(
                    f"Variable {variable.name} is not initialized on {expected}, where this graph "
                    f"puts it, but one of that name was initialized on a different device, "
                    f"{holders[0]}. Tasks share a variable only if both its name and its device "
                    "agree: give it the same tf.device in each."
                )
        return findings
