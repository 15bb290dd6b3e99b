"""Finds the one nest of loops that steps through several views."""

import functools
import itertools
import operator
from collections.abc import Collection
from typing import Any

from evergraph.ir import views
from evergraph.ir.sizes import exact_quotient, hint
from evergraph.ir.tasks import Loop, Task
from evergraph.ir.views import Shape, View


@functools.lru_cache(2048)
def _cuts(shape: Shape, strides: Shape) -> frozenset[Any]:
    sizes = (size for size, _ in views.runs(shape, strides))
    return frozenset(itertools.accumulate(sizes, operator.mul))


def cuts_of(task: Task) -> frozenset[Any]:
    """The counts of elements after which one of the task's views takes a different step."""
    return frozenset().union(*(_cuts(*view[2:4]) for view in (*task.inputs, *task.outputs)))


def loop_shape(cuts: Collection[Any]) -> Shape | None:
    """The nest of loops that steps through views with these cuts, if there is one."""
    ordered = sorted(cuts, key=hint)
    sizes = list(map(exact_quotient, ordered, [1, *ordered]))
    return None if any(size is None for size in sizes) else tuple(sizes[::-1]) or (1,)


def loop_of(task: Task) -> Loop:
    shape = loop_shape(cuts_of(task))
    assert shape is not None
    return Loop([task], frozenset([task]), shape)


def in_shape(view: View, shape: Shape) -> View:
    strides = views.strides_for(view.shape, view.strides, shape)
    assert strides is not None
    return View(view.buffer, view.offset, shape, strides, view.dtype)
