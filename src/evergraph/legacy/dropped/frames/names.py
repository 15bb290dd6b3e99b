"""Functions, methods and attributes that are gone."""

import functools
from collections.abc import Callable
from typing import Any

from evergraph.legacy.dropped.frames.calls import CALLS, callee, frequency, read_as_before
from evergraph.legacy.dropped.frames.objects import is_frame, pandas
from evergraph.legacy.dropped.frames.stores import assign


def _windowed(statistic: str) -> Callable[..., Any]:
    def compute(arg: Any, window: int, min_periods: int | None = None, center: bool = False) -> Any:
        frame = arg if is_frame(arg) else pandas().Series(arg)
        result = getattr(frame.rolling(window, min_periods, center), statistic)()
        return result if is_frame(arg) else result.to_numpy(copy=True)

    return compute


rolling_max, rolling_mean, rolling_min, rolling_std, rolling_sum = map(
    _windowed, ("max", "mean", "min", "std", "sum")
)


def ewma(arg: Any, *args: Any, **options: Any) -> Any:
    return arg.ewm(*args, **options).mean()


def value_counts(values: Any, *args: Any, **options: Any) -> Any:
    return pandas().Series(values).value_counts(*args, **options)


def TimeGrouper(freq: str, **options: Any) -> Any:
    return pandas().Grouper(freq=frequency(freq, False), **options)


def _numeric_where_possible(frame: Any, convert_numeric: bool = False) -> Any:
    if not convert_numeric:
        return frame.infer_objects()
    if frame.ndim == 2:
        return frame.apply(_numeric_where_possible, convert_numeric=True)
    numeric = pandas().to_numeric(frame, errors="coerce") if frame.dtype == object else frame
    return numeric if numeric.notna().any() else frame


def _set_value(frame: Any, *key_and_value: Any) -> Any:
    *key, value = key_and_value
    assign(value, frame, "loc", tuple(key) if len(key) > 1 else key[0])
    return frame


def _from_csv(cls: Any, path: Any, **options: Any) -> Any:
    is_series = cls is pandas().Series
    usual: dict[str, Any] = {
        "index_col": 0,
        "parse_dates": True,
        "header": None if is_series else 0,
    }
    return read_as_before(pandas().read_csv, path, squeeze=is_series, **usual | options)


def _week(times: Any) -> Any:
    weeks = times.isocalendar().week.astype("int64")
    return pandas().Index(weeks) if isinstance(times, pandas().Index) else weeks


_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "delta": lambda offset: pandas().Timedelta(offset),
    "is_monotonic": lambda values: values.is_monotonic_increasing,
    "week": _week,
    "weekday_name": lambda times: times.day_name(),
    "weekofyear": _week,
}
_METHODS: dict[str, Callable[..., Any]] = {
    "applymap": lambda frame, *args, **options: frame.map(*args, **options),
    "clip_lower": lambda frame, threshold, **options: frame.clip(lower=threshold, **options),
    "clip_upper": lambda frame, threshold, **options: frame.clip(upper=threshold, **options),
    "convert_objects": _numeric_where_possible,
    "from_csv": _from_csv,
    "from_items": lambda cls, items: cls(dict(items)),
    "get_value": lambda frame, *key: frame.at[key if len(key) > 1 else key[0]],
    "icol": lambda frame, place: frame.iloc[:, place],
    "irow": lambda frame, place: frame.iloc[place],
    "mad": lambda frame: (frame - frame.mean()).abs().mean(),
    "nonzero": lambda series: series.to_numpy().nonzero(),
    "ravel": lambda series, *args: series.to_numpy(copy=True).ravel(*args),
    "reindex_axis": lambda frame, labels, axis=0, **options: frame.reindex(
        labels, axis=axis, **options
    ),
    "reshape": lambda series, *shape: series.to_numpy(copy=True).reshape(*shape),
    "save": lambda writer: writer.close(),
    "set_value": _set_value,
}
ATTRIBUTES = {*_PROPERTIES, *_METHODS}


def as_it_was(owner: Any) -> Any:
    """Something with the old methods and attributes, if `owner` is pandas'."""
    kind = owner if isinstance(owner, type) else type(owner)
    return _OldInterface(owner) if kind.__module__.startswith("pandas") else owner


class _OldInterface:
    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getattr__(self, name: str) -> Any:
        if name not in ATTRIBUTES or hasattr(self._owner, name):
            found = getattr(self._owner, name)
            return callee(found) if name in CALLS else found
        if name in _PROPERTIES:
            return _PROPERTIES[name](self._owner)
        return functools.partial(_METHODS[name], self._owner)
