"""Dataflow: a region's work for one set of shapes, as maps, reductions and library routines."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from evergraph.runtime.compiler import views
from evergraph.runtime.compiler.views import Shape
from evergraph.runtime.native.calls import Buffer, Call, View, contiguous_strides


class Unsupported(Exception):
    """The compiler cannot do this, so the step runs on its ordinary kernel."""


class Storage(Buffer):
    """A buffer and the tasks that fill it. One that is `external` lives outside the workspace."""

    __slots__ = ("external", "writers")

    def __init__(self, nbytes: int, contents: np.ndarray | None = None) -> None:
        super().__init__(nbytes, contents)
        self.writers: list[Task] = []
        self.external = False


def storage_of(view: View) -> Storage:
    return view.buffer  # type: ignore[return-value]


def fresh(shape: Shape, dtype: np.dtype) -> View:
    return View(
        Storage(math.prod(shape) * dtype.itemsize), 0, shape, contiguous_strides(shape), dtype
    )


def constant(array: np.ndarray) -> View:
    array = np.asarray(array, order="C")
    return View(
        Storage(array.nbytes, array), 0, array.shape, contiguous_strides(array.shape), array.dtype
    )


class Task:
    __slots__ = ("after", "inputs", "operation", "origin", "outputs")

    def __init__(self, operation: Any, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        self.operation = operation
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.after: Sequence[Task] = ()
        self.origin: Any = None  # The op that it is charged to in a profile.

    def predecessors(self) -> list["Task"]:
        return [*self.after, *(task for view in self.inputs for task in storage_of(view).writers)]


class Map(Task):
    """An elementwise operation. Its inputs and its output have one shape."""

    __slots__ = ()


class Reduce(Task):
    """Its output has the input's shape, with a stride of zero along the reduced axes."""

    __slots__ = ()


class Routine(Task):
    """`operation(*inputs, *outputs, **options)` gives its calls. Options may be views to read."""

    __slots__ = ("options",)
    options: dict[str, Any]

    def reads(self) -> list[View]:
        return [*self.inputs, *(each for each in self.options.values() if isinstance(each, View))]

    def predecessors(self) -> list[Task]:
        return [*self.after, *(task for view in self.reads() for task in storage_of(view).writers)]

    def calls(self) -> list[Call]:
        return self.operation(*self.inputs, *self.outputs, **self.options)


def reads(task: Task) -> list[View]:
    return task.reads() if isinstance(task, Routine) else task.inputs


def deciding_inputs(view: View, inputs: Mapping[Any, int]) -> set[int]:
    """The numbers of the `inputs`' buffers that settle a view; none if anything else has a say."""
    found, seen, pending = set(), set(), [storage_of(view)]
    while pending:
        storage = pending.pop()
        if storage in inputs:
            found.add(inputs[storage])
        elif storage.external:
            return set()
        elif storage not in seen:
            seen.add(storage)
            pending += [storage_of(each) for task in storage.writers for each in reads(task)]
    return found


def sole_writer(view: View) -> Task | None:
    """The task whose whole result the view is, in order."""
    writers = storage_of(view).writers
    if len(writers) != 1 or not views.is_whole(view):
        return None
    return (
        writers[0]
        if not isinstance(writers[0], Map) or views.is_whole(writers[0].outputs[0])
        else None
    )


class Dataflow:
    """Collects tasks in an order in which they can run. Equal work is done once."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []
        self.origin: Any = None
        # A task that finds bad data sets the status word, which stops the run.
        self.status = constant(np.zeros((), np.int64))
        self.checks: list[Task] = []
        self._known: dict[Any, Any] = {}

    def add(self, task: Task) -> Task:
        """Adds a task whose outputs no later task reads."""
        task.origin = self.origin
        self.tasks.append(task)
        return task

    def _define(self, task: Task) -> Task:
        for view in task.outputs:
            storage_of(view).writers.append(task)
        return self.add(task)

    def scalar(self, value: Any, dtype: np.dtype) -> View:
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
        shape = inputs[0].shape
        if any(view.shape != shape for view in inputs):
            shape = np.broadcast_shapes(*(view.shape for view in inputs))
            inputs = [views.broadcast(view, shape) for view in inputs]
        # Along an axis where no input varies, the result is worked out once.
        axes = zip(shape, *(view.strides for view in inputs))
        needed = tuple(size if any(strides) else min(size, 1) for size, *strides in axes)
        if needed != shape:
            inputs = [view._replace(shape=needed) for view in inputs]
        key = operation, dtype, *inputs
        if key not in self._known:
            self._known[key] = self._define(Map(operation, inputs, [fresh(needed, dtype)])).outputs[
                0
            ]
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
        if kept == view.shape:
            return view
        if not view.size:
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
        first = (
            [self._define(Map("copy", [views.broadcast(filler, shape)], [whole]))] if filler else []
        )
        for index, piece in pieces:
            place = views.indexed(whole, index)
            if (place.shape, place.dtype) != (piece.shape, piece.dtype):
                raise ValueError(f"A piece of shape {piece.shape} does not fit {place.shape}")
            self._define(Map("copy", [piece], [place])).after = first
        return whole

    def routine(
        self,
        function: Callable[..., list[Call]],
        inputs: Sequence[View],
        results: Sequence[tuple[Shape, np.dtype]],
        **options: Any,
    ) -> list[View]:
        key = function, tuple(inputs), tuple(results), tuple(options.items())
        if key not in self._known:
            task = Routine(function, inputs, [fresh(*result) for result in results])
            task.options = options
            if "status" in options:
                self.checks.append(task)
            self._known[key] = self._define(task).outputs
        return self._known[key]


def neutral(operation: str, dtype: np.dtype) -> Any:
    """The value that a reduction starts from."""
    if operation in ("add", "multiply"):
        return int(operation == "multiply")
    low, high = (
        (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return low if operation == "maximum" else high
