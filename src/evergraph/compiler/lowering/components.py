"""Reduces a table of short vectors, such as the offsets between all pairs of points, by component.

The table is then never stored, and loops run along its long axis.
"""

from collections.abc import Sequence

from evergraph.compiler.arrays import Array
from evergraph.ir import views
from evergraph.ir.dataflow import Dataflow
from evergraph.ir.sizes import all_same, hint, is_symbolic, same
from evergraph.ir.tasks import Map, Task, sole_writer
from evergraph.ir.views import View

_MOST_COMPONENTS, _LEAST_ROW, _LEAST_SIZE, _DEEPEST = 4, 16, 4096, 6


def reduced(x: Array, operation: str, axes: Sequence[int]) -> Array | None:
    """As `x.reduce(..., keep=True)`, if x follows by maps from much smaller arrays."""
    if x.ndim < 3 or is_symbolic(count := x.shape[-1]) or not 1 < count <= _MOST_COMPONENTS:
        return None
    if hint(x.shape[-2]) < _LEAST_ROW or hint(x.numel()) < _LEAST_SIZE:
        return None
    if _is_repeated(x.view) or not _splits(x.view, _DEEPEST):
        return None
    flow, last = x.flow, x.ndim - 1
    parts = [_component(flow, x.view, place) for place in range(count)]
    if last in axes:
        total = parts[0]
        for part in parts[1:]:
            total = flow.map(operation, [total, part], total.dtype)
        return x.viewing(flow.reduce(operation, total, axes))
    totals = [flow.reduce(operation, part, axes) for part in parts]
    places = [_place(x.ndim, place) for place in range(count)]
    return x.viewing(flow.assemble((*totals[0].shape[:-1], count), list(zip(places, totals))))


def _place(rank: int, place: int) -> tuple[slice, ...]:
    return *[slice(None)] * (rank - 1), slice(place, place + 1)


def _is_repeated(view: View) -> bool:
    return any(same(stride, 0) and not same(n, 1) for n, stride in zip(view.shape, view.strides))


def _maker(view: View) -> Task | None:
    """The map whose result it is, in the same shape."""
    task = sole_writer(view)
    return task if isinstance(task, Map) and all_same(task.outputs[0].shape, view.shape) else None


def _splits(view: View, depth: int) -> bool:
    if _is_repeated(view):
        return True
    task = _maker(view) if depth else None
    return task is not None and all(_splits(each, depth - 1) for each in task.inputs)


def _component(flow: Dataflow, view: View, place: int) -> View:
    if not _is_repeated(view) and (task := _maker(view)):
        inputs = [_component(flow, each, place) for each in task.inputs]
        return flow.map(task.operation, inputs, view.dtype)
    part = views.indexed(view, _place(len(view.shape), place))
    if same(part.strides[-2], 0) or same(part.strides[-2], 1):
        return part
    distinct = tuple(1 if same(stride, 0) else n for n, stride in zip(part.shape, part.strides))
    return views.broadcast(flow.contiguous(part._replace(shape=distinct)), part.shape)
