"""Specialization: a trace made into code, for every set of sizes that passes its guards."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph.compiler import explanations, rewrites
from evergraph.compiler.arrays import NUMPY_TYPES, Array
from evergraph.compiler.backend import Sizing
from evergraph.compiler.fusion import fuse
from evergraph.compiler.size_values import Sizes
from evergraph.compiler.tracing import Tracer
from evergraph.ir import views
from evergraph.ir.dataflow import Dataflow
from evergraph.ir.sizes import Size, all_same
from evergraph.ir.tasks import Procedure
from evergraph.ir.views import Buffer, View
from evergraph.ops.control.list_value import TensorList

Builder = Callable[[list[torch.Tensor]], Any]


class _Output(NamedTuple):
    """One of the procedure's outputs, in another shape if that is given."""

    place: int
    shape: views.Shape | None


class Sized(NamedTuple):
    """A specialization, and what follows from one run's sizes."""

    specialization: "Specialization"
    sizing: Sizing
    numbers: dict[Size, int]
    builders: list[Builder]  # Each makes a result from the tensors that a run gives.

    def resolved(self, sizes: Iterable[Any]) -> tuple[int, ...]:
        return tuple([self.numbers.get(size, size) for size in sizes])


class Specialization:
    def __init__(
        self,
        tracer: Tracer,
        results: Sequence[Any],
        is_timed: bool,
        goes_on: Array | None = None,
        measured: Iterable[Any] = (),
    ) -> None:
        """`goes_on` makes it a loop's turn. `measured` are sizes that `Sized` is to resolve."""
        flow, backend = tracer.flow, tracer.backend
        outputs: dict[Buffer, tuple[int, View]] = {}
        self._measured = list(measured)
        self._results = [self._described(result, flow, outputs) for result in results]
        self._shapes = [view.shape for _, view in outputs.values()]
        self._drawn = dict(tracer.drawn)
        wanted = [*self._measured, *self._drawn.values(), *sum(self._shapes, ())]
        self._measured = list(dict.fromkeys(size for size in wanted if type(size) is Size))
        inputs = tracer.inputs + [tracer.stream_states] * bool(self._drawn)
        procedure = Procedure([], inputs, [view for _, view in outputs.values()], tracer.symbols)
        procedure.measured, kept = self._measured, list(outputs)
        if goes_on is not None:
            procedure.goes_on = _kept(goes_on.view, flow)
            kept.append(procedure.goes_on.buffer)
        roots = [task for buffer in kept for task in buffer.writers]
        roots += tracer.write_back() + flow.checks
        explanations.show_trace(procedure, flow.tasks, roots)
        procedure.statements = fuse(rewrites.improve(flow.tasks, roots, backend.folds), backend)
        self.code = backend.compile(procedure, is_timed)
        explanations.show_procedure(procedure)
        arrays = (view.buffer.contents for task in procedure.tasks() for view in task.reads())
        self.constants = {each.ctypes.data: each.nbytes for each in arrays if each is not None}
        for task in flow.tasks:  # The code keeps the buffers, which need not keep the whole trace.
            for view in task.outputs:
                view.buffer.writers = []

    def _described(self, result: Any, flow: Dataflow, outputs: dict[Buffer, Any]) -> Any:
        if isinstance(result, TensorList):
            items = {i: self._described(x, flow, outputs) for i, x in result.written().items()}
            return TensorList(len(result)).with_items(items)
        if isinstance(result, Sizes):
            self._measured += result.items.flat
        if not isinstance(result, Array):
            return result
        view = _kept(result.view, flow)
        place, first = outputs.setdefault(view.buffer, (len(outputs), view))
        self._measured += view.shape
        return _Output(place, None if all_same(view.shape, first.shape) else view.shape)

    def sized(self, values: tuple[int, ...]) -> Sized | None:
        """None if these values of the symbols fail a guard."""
        if (numbers := self.code.measure(values)) is None:
            return None
        sized = Sized(self, Sizing(values, []), dict(zip(self._measured, numbers)), [])
        sized.sizing.shapes.extend(map(sized.resolved, self._shapes))
        sized.builders.extend(_builder(result, sized) for result in self._results)
        return sized

    def run(
        self, sized: Sized, inputs: list[torch.Tensor], deadline: float | None
    ) -> list[Any] | None:
        """The results; or None, with no variable or random stream changed, if a check failed."""
        if not self._drawn:
            outputs = self.code.run(inputs, sized.sizing, deadline)
        else:
            starts = self._borrow_streams(inputs)
            outputs = self.code.run(inputs, sized.sizing, deadline)
            used = sized.resolved(self._drawn.values())
            self._return_streams(starts, [0] * len(used) if outputs is None else used)
        return None if outputs is None else [build(outputs) for build in sized.builders]

    def repeat(
        self, sized: Sized, inputs: list[torch.Tensor], deadline: float | None, turns: int
    ) -> tuple[int, bool | None]:
        """As `Code.repeat`. A turn counts its own draws, in the inputs that this adds."""
        if not self._drawn:
            return self.code.repeat(inputs, sized.sizing, deadline, turns)
        used = torch.zeros(len(self._drawn), dtype=torch.int64, device="cpu")
        inputs += used.unbind()
        starts = self._borrow_streams(inputs)
        outcome = self.code.repeat(inputs, sized.sizing, deadline, turns)
        self._return_streams(starts, used.tolist())
        return outcome

    def _borrow_streams(self, inputs: list[torch.Tensor]) -> list[int]:
        states = [(stream.key, stream.family, stream.borrow()) for stream in self._drawn]
        inputs.append(torch.from_numpy(np.array(states, np.uint64).view(np.int64)))
        return [start for *_, start in states]

    def _return_streams(self, starts: Sequence[int], used: Sequence[int]) -> None:
        for stream, start, count in zip(self._drawn, starts, used):
            stream.give_back(start, count)


def _kept(view: View, flow: Dataflow) -> View:
    """The values in a buffer of their own that outlasts the run."""
    if not (view.buffer.writers and views.is_whole(view)):
        view = flow.copy(view)
    view.buffer.external = True
    return view


def _builder(result: Any, sized: Sized) -> Builder:
    if isinstance(result, TensorList):
        items = {index: _builder(item, sized) for index, item in result.written().items()}
        return lambda outputs: TensorList(len(result)).with_items(
            {index: item(outputs) for index, item in items.items()}
        )
    if isinstance(result, _Output):
        place, shape = result.place, result.shape and sized.resolved(result.shape)
        return lambda outputs: outputs[place] if shape is None else outputs[place].view(shape)
    if isinstance(result, Sizes):
        numbers = np.array(sized.resolved(result.items.flat)).astype(NUMPY_TYPES[result.dtype])
        result = torch.from_numpy(numbers.reshape(result.shape))
    return lambda outputs: result
