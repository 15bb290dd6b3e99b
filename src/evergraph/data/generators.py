"""The op behind Dataset.from_generator."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.data import specs
from evergraph.data.tracing import trace
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.graph.literals import string_array
from evergraph.ops.datasets.starting import GENERATOR


def _array(value: Any, spec: Any) -> np.ndarray:
    try:
        if spec.dtype is dtypes.string:
            array = np.array(value, object)
            if not all(isinstance(item, str | bytes) for item in array.flat):
                raise TypeError
            array = string_array(array)
        else:
            array = np.asarray(value, spec.dtype.as_numpy_dtype)
    except (TypeError, ValueError):
        raise TypeError(
            "`generator` yielded an element that could not be converted to the expected type. "
            f"The expected type was {spec.dtype.name}, but the yielded element was {value}."
        ) from None
    sizes = spec.shape.sizes
    if sizes not in (None, array.shape) and not (
        len(sizes) == array.ndim and all(n in (None, m) for n, m in zip(sizes, array.shape))
    ):
        raise ValueError(
            f"`generator` yielded an element of shape {array.shape} where an element of shape "
            f"{spec.shape} was expected."
        )
    return array


class _Runs:
    """The calls of a generator that are under way, by number."""

    def __init__(self, generator: Callable[..., Any], spec: Any) -> None:
        self._generator, self._spec, self._flat = generator, spec, nest.flatten(spec)
        self._numbers = itertools.count()
        self._open: dict[int, Iterator[Any]] = {}

    def start(self, *args: Any) -> np.int64:
        number = next(self._numbers)
        self._open[number] = iter(self._generator(*args))
        return np.int64(number)

    def step(self, number: int) -> list[np.ndarray]:
        element = next(self._open[number])
        try:
            parts = specs.parts_like(self._spec, element)
        except (TypeError, ValueError, KeyError):
            types = nest.map_structure(lambda spec: spec.dtype, self._spec)
            raise TypeError(
                "`generator` yielded an element that did not match the expected structure. The "
                f"expected structure was {types}, but the yielded element was {element}."
            ) from None
        return list(map(_array, parts, self._flat))

    def finish(self, number: int) -> int:
        self._open.pop(number, None)
        return number


def generated(generator: Any, spec: Any, args: Any) -> Tensor:
    if not callable(generator):
        raise TypeError(
            "`generator` must be callable: pass the function itself, or `lambda: generator`."
        )
    runs, number = _Runs(generator, spec), specs.TensorSpec([], dtypes.int64)
    arguments = [convert_to_tensor(each, name="args") for each in (() if args is None else args)]
    described = specs.described(spec)
    types = described["output_types"]
    start, step, finish = (
        trace(function, "from_generator", takes)
        for function, takes in (
            (lambda: ops.py_func(runs.start, arguments, dtypes.int64), ()),
            (lambda run: ops.py_func(runs.step, [run], types), number),
            (lambda run: ops.py_func(runs.finish, [run], dtypes.int64), number),
        )
    )
    return GENERATOR(
        start.captured,
        [],
        [],
        init_func=start.function,
        next_func=step.function,
        finalize_func=finish.function,
        **described,
    )
