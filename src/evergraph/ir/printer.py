"""The IR as text.

Inputs are `in0`, `in1`...; outputs `out0`...; constants `c0`...; other buffers `t0`... A view that
is not all of its buffer in order shows its strides and offset: `in0{4,1}+8`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from evergraph.ir import views
from evergraph.ir.sizes import same
from evergraph.ir.tasks import Loop, Procedure, Reduce, Task
from evergraph.ir.views import Buffer, View


def _listed(items: Iterable[Any]) -> str:
    return ",".join(map(str, items))


def _type(view: View, shape: Sequence[Any]) -> str:
    name = "bool" if view.dtype.kind == "b" else f"{view.dtype.kind}{8 * view.dtype.itemsize}"
    return f"{name}[{_listed(shape)}]"


class _Printer:
    def __init__(self, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        self._names = {view.buffer: f"in{i}" for i, view in enumerate(inputs)}
        self._names |= {view.buffer: f"out{i}" for i, view in enumerate(outputs)}
        self._counts: Counter[str] = Counter()

    def _name(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            prefix = "t" if buffer.contents is None else "c"
            self._names[buffer] = f"{prefix}{self._counts[prefix]}"
            self._counts[prefix] += 1
        return self._names[buffer]

    def view(self, view: View) -> str:
        if view.buffer.holds is not None:
            return str(view.buffer.holds)
        if view.number is not None:
            return f"{view.number:.6g}" if view.dtype.kind == "f" else str(view.number)
        name = self._name(view.buffer)
        if views.is_whole(view):
            return name
        return f"{name}{{{_listed(view.strides)}}}" + f"+{view.offset}" * (not same(view.offset, 0))

    def task(self, task: Task) -> str:
        operands = [self.view(view) for view in task.inputs]
        for name, value in task.options.items():
            shown = self.view(value) if isinstance(value, View) else str(value).replace(" ", "")
            operands.append(f"{name}={shown}")
        operation, results = task.operation, task.outputs
        if isinstance(task, Reduce):
            (result,) = results
            kept = tuple(1 if same(step, 0) else n for n, step in zip(result.shape, result.strides))
            operation, results = f"reduce_{operation}", [result._replace(shape=kept)]
        targets = ", ".join(f"{self.view(view)}: {_type(view, view.shape)}" for view in results)
        when = f" when {self.view(task.when)}" if task.when else ""
        return f"{targets}{' = ' * bool(targets)}{operation}({', '.join(operands)}){when}"

    def procedure(self, procedure: Procedure) -> Iterator[str]:
        for view in procedure.inputs:
            yield f"{self.view(view)}: {_type(view, view.shape)}"
        if guards := procedure.symbols.guards:
            yield "assuming " + ", ".join(f"{size} {relation} 0" for size, relation in guards)
        for statement in procedure.statements:
            if isinstance(statement, Loop):
                yield f"loop [{_listed(statement.shape)}]:"
                yield from (f"  {self.task(task)}" for task in statement.tasks)
            else:
                yield self.task(statement)
        if procedure.goes_on:
            yield f"again if {self.view(procedure.goes_on)}"


def format_tasks(
    tasks: Iterable[Task], inputs: Sequence[View] = (), outputs: Sequence[View] = ()
) -> str:
    return "\n".join(map(_Printer(inputs, outputs).task, tasks))


def format_procedure(procedure: Procedure) -> str:
    return "\n".join(_Printer(procedure.inputs, procedure.outputs).procedure(procedure))
