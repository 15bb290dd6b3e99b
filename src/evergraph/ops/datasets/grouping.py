"""Datasets that gather elements by a key."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph.graph import OpDef, Operation, attr
from evergraph.ops.arrays.common import invalid
from evergraph.ops.context import Context
from evergraph.ops.datasets.calls import BoundFunction
from evergraph.ops.datasets.in_groups import judged
from evergraph.ops.datasets.interleaving import Flattening
from evergraph.ops.datasets.source import (
    Cursor,
    Element,
    Pass,
    Source,
    Stage,
    dataset_op,
    located,
    of_elements,
)


def _grouping_op(kind: str, *roles: str) -> OpDef:
    captures = ", ".join(f"{r}_func_other_arguments: *T{r}_func_other_arguments" for r in roles)
    functions: dict[str, Any] = {f"{role}_func": attr.FUNCTION for role in roles}
    return dataset_op(f"GroupBy{kind}Dataset(input_dataset: variant, {captures})", **functions)


GROUP_BY_WINDOW = _grouping_op("Window", "key", "reduce", "window_size")
GROUP_BY_REDUCER = _grouping_op("Reducer", "key", "init", "reduce", "finalize")


def _calls(op: Operation, context: Context, captured: Sequence[Any]) -> list[BoundFunction]:
    names = [name for name in op.definition.attrs if name.endswith("_func")]
    return [BoundFunction(context, op.attrs[name], values) for name, values in zip(names, captured)]


def _number(results: Element, role: str, op: Operation) -> int:
    if results[0].size != 1:
        raise located(invalid(f"`{role}` must return a scalar int64."), op)
    return results[0].item()


class _Windowing(Stage):
    """Gives a cursor for each window as it fills, and then for the rest by rising key.

    Each element comes with its key in front.
    """

    def __init__(
        self, run: Pass, elements: Cursor, op: Operation, calls: list[BoundFunction]
    ) -> None:
        self._run, self._elements, self._op = run, elements, op
        self._reduce, self._size = calls
        self._groups: dict[int, list[Element]] = {}
        self._sizes: dict[int, int] = {}

    def _size_for(self, key: int) -> int:
        if key not in self._sizes:
            size = _number(self._size([np.array(key, np.int64)]), "window_size_func", self._op)
            if size <= 0:
                message = f"Window size must be greater than zero, but got {size}."
                raise located(invalid(message), self._op)
            self._sizes[key] = size
        return self._sizes[key]

    def _due_key(self) -> int:
        for element in self._elements:
            key = _number(element, "key_func", self._op)
            size, group = self._size_for(key), self._groups.setdefault(key, [])
            group.append(element[1:])
            if len(group) >= size:
                return key
        self._elements = iter(())
        if not self._groups:
            raise StopIteration
        return min(self._groups)

    def __next__(self) -> Cursor:
        key = self._due_key()
        (reduced,) = self._reduce([np.array(key, np.int64), of_elements(self._groups.pop(key))])
        return reduced.open(self._run.inner(self._op))


@GROUP_BY_WINDOW.kernel
def _(source: Source, *captured: list[Any], op: Operation, context: Context) -> Source:
    key, *calls = _calls(op, context, captured)
    keyed = judged(source, key, op)
    return keyed.then(lambda run, items: Flattening(run, _Windowing(run, items, op, calls)))


class _Reducing(Stage):
    def __init__(
        self, run: Pass, elements: Cursor, op: Operation, calls: list[BoundFunction]
    ) -> None:
        self._run, self._elements, self._op = run, elements, op
        self._key, self._start, self._reduce, self._finish = calls
        self._states: dict[int, Element] = {}
        self._results: Cursor | None = None

    def __next__(self) -> Element:
        if self._results is None:
            states = self._states
            for element in self._elements:
                self._run.check()
                key = _number(self._key(element), "key_func", self._op)
                state = states[key] if key in states else self._start([np.array(key, np.int64)])
                states[key] = self._reduce([*state, *element])
            self._results = map(self._finish, [states[key] for key in sorted(states)])
        return next(self._results)


@GROUP_BY_REDUCER.kernel
def _(source: Source, *captured: list[Any], op: Operation, context: Context) -> Source:
    calls = _calls(op, context, captured)
    return source.then(lambda run, elements: _Reducing(run, elements, op, calls)).slow()
