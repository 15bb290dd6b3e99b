"""`evergraph run --profile`: charges the time of every run to the user's lines and scopes."""

import atexit
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable

from evergraph.graph import Effect, Operation
from evergraph.runtime import timing
from evergraph.runtime.nans import forward_of
from evergraph.runtime.program import Program

_ROWS = 15
_SCOPE_DEPTH = 2


def watch() -> None:
    profile = Profile()
    timing.observers.append(profile.add)
    atexit.register(lambda: print(profile.report(), file=sys.stderr))


def line_of(op: Operation) -> str:
    if not (site := forward_of(op).call_site):
        return "(no line of the program)"
    return f"{os.path.basename(site[-1].filename)}:{site[-1].lineno}  {site[-1].source[:70]}"


def _scope(op: Operation) -> str:
    return "/".join(forward_of(op).name.split("/")[:-1][:_SCOPE_DEPTH]) or "(top level)"


class Profile:
    def __init__(self) -> None:
        self._seconds: dict[Operation, float] = defaultdict(float)
        self._runs = 0
        self._lock = threading.Lock()

    def add(self, program: Program, spans: list[timing.Span]) -> None:
        with self._lock:
            self._runs += 1
            for ops, _, seconds, _ in spans:
                for op in ops:
                    self._seconds[op] += seconds / len(ops)

    def report(self) -> str:
        with self._lock:
            seconds = dict(self._seconds)
        blocking = (Effect.WAITS, Effect.OFFERS)
        waiting = {op: seconds.pop(op) for op in list(seconds) if op.definition.effect in blocking}
        lines = [f"evergraph: profile of {self._runs} runs, on all threads"]
        lines += _table("line, with its gradients", seconds, line_of)
        lines += _table("scope", seconds, _scope)
        lines += _table("op type", seconds, lambda op: op.type)
        return "\n".join(lines + _table("waiting, or in the program's Python", waiting, line_of))


def _table(
    title: str, seconds: dict[Operation, float], key: Callable[[Operation], str]
) -> list[str]:
    totals: dict[str, float] = defaultdict(float)
    for op, each in seconds.items():
        totals[key(op)] += each
    if not (whole := sum(totals.values())):
        return []
    rows = sorted(totals.items(), key=lambda row: -row[1])[:_ROWS]
    return [
        "",
        f"  seconds  share  {title}",
        *(f"{each:9.3f} {each / whole:6.1%}  {name}" for name, each in rows),
    ]
