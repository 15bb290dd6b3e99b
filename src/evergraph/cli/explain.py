"""`evergraph run --explain`: for each kind of run, what was compiled, and what was not and why."""

import atexit
import sys
import threading
from collections import defaultdict

from evergraph.base import settings
from evergraph.cli.profile import line_of
from evergraph.compiler import explanations
from evergraph.graph import Operation
from evergraph.runtime import timing
from evergraph.runtime.program import Program

_ROWS = 10
_NAMES_SHOWN = 3


def watch() -> None:
    explanation = Explanation()
    timing.observers.append(explanation.add)
    atexit.register(lambda: print(explanation.report(), file=sys.stderr))


class _KindOfRun:
    def __init__(self) -> None:
        self.runs = 0
        self.seconds: dict[tuple[Operation, bool], float] = defaultdict(float)
        self.compiled: set[Operation] = set()

    def lines(self) -> list[str]:
        whole = sum(self.seconds.values()) or 1
        compiled: dict[str, float] = defaultdict(float)
        plain: dict[str, float] = defaultdict(float)
        for (op, is_compiled), seconds in self.seconds.items():
            if is_compiled:
                compiled[line_of(op)] += seconds / whole
            else:
                plain[self._why_not(op)] += seconds / whole
        return _table("compiled", compiled) + _table("not compiled", plain)

    def _why_not(self, op: Operation) -> str:
        if settings.COMPILE.get() == "never":
            return f"{settings.COMPILE.name} is never"
        if op not in self.compiled and op in explanations.reasons:
            return f"{line_of(op)}\n{'':12}{op.type}: {explanations.reasons[op]}"
        if op in self.compiled or not self.compiled:
            return "runs before compiling paid"
        return "small ops between the compiled parts, and runs before compiling paid"


class Explanation:
    def __init__(self) -> None:
        self._kinds: dict[Program, _KindOfRun] = defaultdict(_KindOfRun)
        self._lock = threading.Lock()

    def add(self, program: Program, spans: list[timing.Span]) -> None:
        with self._lock:
            kind = self._kinds[program]
            kind.runs += 1
            for span in spans:
                kind.compiled.update(span.ops if span.is_compiled else ())
                for op in span.ops:
                    kind.seconds[op, span.is_compiled] += span.seconds / len(span.ops)

    def report(self) -> str:
        with self._lock:
            kinds = [(sum(k.seconds.values()), program, k) for program, k in self._kinds.items()]
            kinds.sort(key=lambda each: -each[0])
            lines = ["evergraph: what was compiled, by kind of run and share of its kernels' time"]
            for seconds, program, kind in kinds[:_ROWS]:
                runs = f"{kind.runs} run{'s' * (kind.runs != 1)}"
                lines += ["", f"{_title(program)}: {runs}, {seconds:.3f} s", *kind.lines()]
        if len(kinds) > _ROWS:
            lines += ["", f"and {len(kinds) - _ROWS} kinds of run that took less time"]
        return "\n".join(lines)


def _title(program: Program) -> str:
    """Its fetches: the tensors that it gives, and the ops that nothing follows."""
    earlier = {each for steps in program.predecessors().values() for each in steps}
    names = [
        step.op.name for step in program.steps if step not in earlier and not any(step.outputs)
    ]
    names += [program.tensors[slot].name for slot in program.outputs if slot in program.tensors]
    return ", ".join(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)


def _table(title: str, shares: dict[str, float]) -> list[str]:
    rows = sorted(shares.items(), key=lambda row: -row[1])[:_ROWS]
    heading = [f"  {sum(shares.values()):6.1%} {title}"] if rows else []
    return heading + [f"    {share:6.1%}  {name}" for name, share in rows]
