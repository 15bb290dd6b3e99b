"""What a frame held, and what an integer meant as its key."""

import contextlib
import functools
import importlib
import numbers
import sys
import warnings
from typing import Any

from evergraph.legacy import ownership


def pandas() -> Any:
    return importlib.import_module("pandas")


def is_frame(value: Any) -> bool:
    loaded = sys.modules.get("pandas")
    return loaded is not None and isinstance(value, loaded.DataFrame | loaded.Series)


@functools.cache
def restore(pandas: Any) -> None:
    """The two things that no rewriting can reach cheaply."""
    # Text columns held objects, and so numbers too.
    with contextlib.suppress(KeyError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pandas.set_option("future.infer_string", False)
    by_label = pandas.Series.__getitem__

    def __getitem__(series: Any, key: Any) -> Any:
        try:
            return by_label(series, key)
        except KeyError:
            if not (
                is_position(series, key) and ownership.is_users(sys._getframe(1).f_code.co_filename)
            ):
                raise
        return series.iloc[key]

    pandas.Series.__getitem__ = __getitem__


def is_position(series: Any, key: Any) -> bool:
    """An integer was a position, unless the labels were numbers too."""
    keys = key if isinstance(key, list) or getattr(key, "ndim", 0) == 1 else [key]
    is_whole = all(isinstance(each, numbers.Integral) and type(each) is not bool for each in keys)
    labels = (
        series.index.get_level_values(0).inferred_type if is_whole and len(series) else "integer"
    )
    return "integer" not in labels and labels not in ("floating", "interval", "categorical")


def writable(values: Any) -> Any:
    """`.values` is now a read-only view, which other frames may share."""
    is_locked = type(values).__name__ == "ndarray" and not values.flags.writeable
    return values.copy() if is_locked else values
