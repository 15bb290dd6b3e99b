"""Dataset.cache: in memory, or in a checkpoint laid out as TensorFlow lays it out."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.formats import tensors
from evergraph.formats.bundle_reader import BundleReader
from evergraph.formats.bundle_writer import new_bundle
from evergraph.formats.checkpoint_base import ToSave
from evergraph.ops.context import Context
from evergraph.ops.datasets.source import Cursor, Element, Pass, Source, Stage, dataset_op
from evergraph.ops.strings.common import each
from evergraph.ops.values import as_array

CACHE = dataset_op("CacheDataset(input_dataset: variant, #filename: string)")

Recorder = contextlib.AbstractContextManager[Callable[[Element], None]]


class _Recording(Stage):
    """The recorder's block is left, which completes the cache, only at the end of the input."""

    def __init__(self, elements: Cursor, recorder: Recorder) -> None:
        self._elements = elements
        self._block = contextlib.ExitStack()
        self._record = self._block.enter_context(recorder)

    def __next__(self) -> Element:
        element = next(self._elements, None)
        if element is None:
            self._elements = iter(())
            self._block.close()
            raise StopIteration
        self._record(element)
        return element


def _in_memory(source: Source) -> Callable[[Pass], Cursor]:
    complete: list[list[Element]] = []

    @contextlib.contextmanager
    def recorder() -> Iterator[Any]:
        elements: list[Element] = []
        yield elements.append
        complete[:] = [elements]

    return lambda run: iter(complete[0]) if complete else _Recording(source.open(run), recorder())


def _keys(number: int, count: int) -> list[str]:
    return [f"{number:7}_{place:{len(str(count - 1))}}" for place in range(count)]


def _to_save(key: str, value: Any, dtype: DType) -> ToSave:
    if dtype is not dtypes.variant:
        return ToSave(key, value, dtype)
    if not isinstance(value, np.ndarray):
        raise errors.UnimplementedError.of("A file cannot cache datasets: call cache() instead.")
    # The parts of a SparseTensor are read from strings as well as from variants.
    parts = each(lambda part: tensors.to_proto(part).SerializeToString(), value)
    return ToSave(key, parts, dtypes.string)


def _in_file(source: Source, prefix: str, types: list[DType]) -> Callable[[Pass], Cursor]:
    @contextlib.contextmanager
    def recorder() -> Iterator[Any]:
        numbers = itertools.count()

        def record(element: Element) -> None:
            for item in map(_to_save, _keys(next(numbers), len(types)), element, types):
                add(item)

        with new_bundle(prefix) as add:
            yield record

    def stored() -> Cursor:
        kinds = [dtypes.string if dtype is dtypes.variant else dtype for dtype in types]
        with BundleReader(prefix) as reader:
            for number in itertools.count():
                keys = _keys(number, len(types))
                if not reader.has_tensor(keys[0]):
                    return
                yield [as_array(reader.read(k, "", t), t) for k, t in zip(keys, kinds)]

    def start(run: Pass) -> Cursor:
        is_complete = os.path.exists(f"{prefix}.index")
        return stored() if is_complete else _Recording(source.open(run), recorder())

    return start


@CACHE.kernel
def _(source: Source, name: bytes, *, context: Context, output_types: list[DType]) -> Source:
    if name:
        start = _in_file(source, context.checked_path(name), output_types)
    else:
        start = _in_memory(source)
    return replace(source, open=start, tokens=None, repeating=None)
