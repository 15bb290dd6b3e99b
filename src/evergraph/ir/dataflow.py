"""Dataflow: collects tasks in an order in which they can run. Equal work is recorded once."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evergraph.ir import primitives, views
from evergraph.ir.refusals import expect
from evergraph.ir.sizes import Size, all_same, same
from evergraph.ir.tasks import Map, Reduce, Routine, Task, neutral
from evergraph.ir.views import Buffer, Shape, View, constant, contiguous_strides, fresh

_INT64 = np.dtype(np.int64)


class Dataflow:
    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.checks: list[Task] = []
        self.origin: Any = None
        self._when: View | None = None
        self._known: dict[Any, Any] = {}

    def add(self, task: Task) -> Task:
        """Adds a task whose outputs no later task reads."""
        task.origin, task.when = self.origin, self._when
        self.tasks.append(task)
        return task

    def _define(self, task: Task) -> Task:
        for view in task.outputs:
            view.buffer.writers.append(task)
        return self.add(task)

    @contextlib.contextmanager
    def only_when(self, condition: View) -> Iterator[None]:
        """The tasks added within are skipped if the scalar is false, and then give junk."""
        outer, known, self._when = self._when, dict(self._known), None
        try:
            self._when = (
                self.map("and", [outer, condition], condition.dtype) if outer else condition
            )
            yield
        finally:
            self._when, self._known = outer, known

    def scalar(self, value: Any, dtype: np.dtype) -> View:
        if type(value) is Size:
            if value not in self._known:
                self._known[value] = View(Buffer(8, holds=value), 0, (), (), _INT64)
            held = self._known[value]
            return held if dtype == _INT64 else self.map("convert", [held], dtype)
        array = np.array(value).astype(dtype)
        key = array.tobytes(), dtype
        if key not in self._known:
            self._known[key] = constant(array)
        return self._known[key]

    def table(self, owner: Any, array: np.ndarray) -> View:
        """A constant that shares the array's memory. One owner always gets the same one."""
        if id(owner) not in self._known:
            self._known[id(owner)] = constant(array), owner
        return self._known[id(owner)][0]

    def map(self, operation: str, inputs: Sequence[View], dtype: np.dtype) -> View:
        assert operation in primitives.MAPS, operation
        shape = inputs[0].shape
        if not all(all_same(view.shape, shape) for view in inputs[1:]):
            shape = views.common_shape(*(view.shape for view in inputs))
            inputs = [views.broadcast(view, shape) for view in inputs]
        # Along an axis where no input varies, the result is worked out once.
        axes = zip(shape, *(view.strides for view in inputs))
        needed = tuple(size if any(strides) or not size else 1 for size, *strides in axes)
        if not all_same(needed, shape):
            inputs = [view._replace(shape=needed) for view in inputs]
        key = operation, dtype, *inputs
        if key not in self._known:
            self._known[key] = result = fresh(needed, dtype)
            self._define(Map(operation, inputs, [result]))
        return views.broadcast(self._known[key], shape)

    def copy(self, view: View) -> View:
        """The same values in a buffer of their own."""
        return self._define(Map("copy", [view], [fresh(view.shape, view.dtype)])).outputs[0]

    def contiguous(self, view: View) -> View:
        if view.is_contiguous:
            return view._replace(strides=contiguous_strides(view.shape))
        if view not in self._known:
            self._known[view] = self.copy(view)
        return self._known[view]

    def reshape(self, view: View, shape: Shape) -> View:
        strides = views.strides_for(view.shape, view.strides, shape)
        if strides is None:
            view, strides = self.contiguous(view), contiguous_strides(shape)
        return View(view.buffer, view.offset, shape, strides, view.dtype)

    def reduce(self, operation: str, view: View, axes: Sequence[int]) -> View:
        """The reduced axes stay, with size one."""
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(view.shape))
        if all_same(kept, view.shape):
            return view
        if same(view.size, 0):
            return views.broadcast(self.scalar(neutral(operation, view.dtype), view.dtype), kept)
        key = operation, view, kept
        if key not in self._known:
            self._known[key] = result = fresh(kept, view.dtype)
            self._define(Reduce(operation, [view], [views.broadcast(result, view.shape)]))
        return self._known[key]

    def assemble(
        self, shape: Shape, pieces: Sequence[tuple[Sequence[Any], View]], filler: View | None = None
    ) -> View:
        """An array with each piece at its index, and `filler` in any place that is left."""
        whole = fresh(shape, pieces[0][1].dtype)
        fills = [Map("copy", [views.broadcast(filler, whole.shape)], [whole])] if filler else []
        first = list(map(self._define, fills))
        for index, piece in pieces:
            place = views.indexed(whole, index)
            expect((place.shape, place.dtype) == (piece.shape, piece.dtype))
            self._define(Map("copy", [piece._replace(shape=place.shape)], [place])).after = first
        return whole

    def routine(
        self,
        name: str,
        inputs: Sequence[View],
        results: Sequence[tuple[Shape, np.dtype]],
        after: Task | None = None,
        **options: Any,
    ) -> list[View]:
        """`after` is the check that makes it safe."""
        assert name in primitives.ROUTINES or name in primitives.EXTRAS, name
        key = name, tuple(inputs), tuple(results), after, tuple(options.items())
        if key not in self._known:
            task = Routine(name, inputs, [fresh(*result) for result in results], **options)
            task.after = [after] if after else []
            self._known[key] = self._define(task).outputs
        return self._known[key]

    def check(self, flag: View) -> Task:
        if ("check", flag) not in self._known:
            self.checks.append(self.add(Routine("check", [flag], [])))
            self._known["check", flag] = self.checks[-1]
        return self._known["check", flag]


def deciding_inputs(view: View, inputs: Mapping[Any, int]) -> set[int]:
    """The numbers of the `inputs`' buffers that settle a view; none if anything else has a say."""
    found, seen, pending = set(), set(), [view.buffer]
    while pending:
        buffer = pending.pop()
        if buffer in inputs:
            found.add(inputs[buffer])
        elif buffer.external:
            return set()
        elif buffer not in seen:
            seen.add(buffer)
            pending += [each.buffer for task in buffer.writers for each in task.inputs]
    return found
