"""pandas, h5py and NetworkX as they were."""

import importlib
import numbers
import os
from collections.abc import Callable, Iterator
from typing import Any


def _pandas_for(frame: Any) -> Any:
    """Like each `*_method`, this raises AttributeError for an object of another kind."""
    return frame.iloc and importlib.import_module("pandas")


def append_method(frame: Any) -> Callable[..., Any]:
    pandas = _pandas_for(frame)

    def append(other: Any, ignore_index: bool = False, **options: Any) -> Any:
        parts = other if isinstance(other, list) else [other]
        if frame.ndim == 2 and not all(isinstance(each, pandas.DataFrame) for each in parts):
            parts = [pandas.DataFrame(parts)]
        return pandas.concat([frame, *parts], ignore_index=ignore_index, **options)

    return append


class _MixedIndexer:
    """`.ix`: integers are positions, unless the axis is labelled with integers."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._by_label = frame, frame.loc

    def _labels(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        labels = [
            axis[each] if _is_whole(each) and axis.dtype.kind not in "iu" else each
            for each, axis in zip(keys, self._frame.axes)
        ]
        return tuple(labels) if isinstance(key, tuple) else labels[0]

    def __getitem__(self, key: Any) -> Any:
        return self._by_label[self._labels(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._by_label[self._labels(key)] = value


def _is_whole(key: Any) -> bool:
    if isinstance(key, slice):
        key = [each for each in (key.start, key.stop) if each is not None]
    if isinstance(key, list | range):
        return len(key) > 0 and all(map(_is_whole, key))
    return isinstance(key, numbers.Integral) and not isinstance(key, bool)


ix_method = _MixedIndexer


def created_if_absent(
    open_file: Any, name: Any, mode: Any = None, *args: Any, **options: Any
) -> Any:
    """With no mode, h5py opened a file for writing if it could."""
    if mode is None and isinstance(name, str | os.PathLike):
        mode = "r" if os.path.exists(name) and not os.access(name, os.W_OK) else "a"
    if mode == "a" and not args and not options:
        try:
            return open_file(name, mode)
        except OSError:  # It is open for reading elsewhere.
            mode = "r"
    return open_file(name, mode or "r", *args, **options)


def value_method(dataset: Any) -> Any:
    return dataset.read_direct and dataset[()]


def _networkx() -> Any:
    return importlib.import_module("networkx")


def as_sparse_matrix(function: Any, *args: Any, **options: Any) -> Any:
    """NetworkX now gives sparse arrays, for which `*` and `sum` mean other things."""
    matrix = function(*args, **options)
    return getattr(importlib.import_module("scipy.sparse"), f"{matrix.format}_matrix")(matrix)


def to_scipy_sparse_matrix(G: Any, *args: Any, **options: Any) -> Any:
    return as_sparse_matrix(_networkx().to_scipy_sparse_array, G, *args, **options)


def to_numpy_matrix(G: Any, *args: Any, **options: Any) -> Any:
    return importlib.import_module("numpy").asmatrix(
        _networkx().to_numpy_array(G, *args, **options)
    )


def connected_component_subgraphs(G: Any, copy: bool = True) -> Iterator[Any]:
    views = map(G.subgraph, _networkx().connected_components(G))
    return (each.copy() if copy else each for each in views)
