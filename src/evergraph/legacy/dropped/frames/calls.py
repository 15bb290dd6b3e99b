"""Functions and methods that no longer take what they took, or give what they gave."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from evergraph.legacy.dropped.frames.objects import is_frame, pandas

_OFFSETS = {
    "H": "h",
    "T": "min",
    "MIN": "min",
    "Min": "min",
    "S": "s",
    "L": "ms",
    "U": "us",
    "N": "ns",
}
_OFFSETS |= {"AS": "YS", "BH": "bh", "d": "D", "w": "W"}
_ENDS = {
    "M": "ME",
    "m": "ME",
    "Q": "QE",
    "A": "YE",
    "Y": "YE",
    "BM": "BME",
    "BQ": "BQE",
    "SM": "SME",
}
_FREQUENCY_FIRST = {"asfreq", "ceil", "floor", "resample", "rolling", "round", "to_period"}
_REDUCTIONS = {
    "corr",
    "cov",
    "max",
    "mean",
    "median",
    "min",
    "quantile",
    "skew",
    "std",
    "sum",
    "var",
}
_RENAMED = {
    "line_terminator": "lineterminator",
    "null_counts": "show_counts",
    "sheetname": "sheet_name",
}
_IDLE = {"infer_datetime_format", "mangle_dupe_cols"}
_TAKE_AXIS = """all any clip concat drop drop_duplicates dropna groupby pivot read_excel read_table
    reset_index rsplit set_index sort_index sort_values split to_csv to_excel to_hdf"""
CALLS = {
    *_FREQUENCY_FIRST,
    *_REDUCTIONS,
    *_TAKE_AXIS.split(),
    *("Grouper", "date_range", "fillna", "get_dummies", "info", "period_range", "read_csv"),
    *("replace", "shift", "timedelta_range", "to_datetime"),
}


def callee(function: Any) -> Any:
    is_pandas = callable(function) and str(getattr(function, "__module__", "")).startswith("pandas")
    return functools.partial(_call, function) if is_pandas else function


def _call(function: Any, *args: Any, **options: Any) -> Any:
    name, owner = function.__name__, getattr(function, "__self__", None)
    args, options = _by_keyword(function, args, options)
    options = {_RENAMED.get(key, key): value for key, value in options.items() if key not in _IDLE}
    is_period = (
        "period" in name.lower() or type(getattr(owner, "index", owner)).__name__ == "PeriodIndex"
    )
    for key in options.keys() & {"freq", "rule"}:
        options[key] = frequency(options[key], is_period)
    if args and name in _FREQUENCY_FIRST:
        args = (frequency(args[0], is_period), *args[1:])
    if name in ("read_csv", "read_excel", "read_table"):
        return read_as_before(function, *args, **options)
    if name in _REDUCTIONS:
        return _reduce(function, owner, *args, **options)
    return _SPECIAL.get(name, _plain)(function, *args, **options)


def _plain(function: Any, /, *args: Any, **options: Any) -> Any:
    return function(*args, **options)


def _by_keyword(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, Any]:
    """Options that have become keyword-only are still in their old order."""
    if not args:
        return args, options
    parameters = list(inspect.signature(function).parameters.values())
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return args, options
    kept = sum(each.kind < each.VAR_POSITIONAL for each in parameters)
    names = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    names = ["index", "columns", "values"] if function.__name__ == "pivot" else names
    if len(args) - kept > len(names):
        return args, options
    return args[:kept], dict(zip(names, args[kept:])) | options


def frequency(alias: Any, is_period: bool) -> Any:
    if not isinstance(alias, str) or pandas().__version__ < "2.2":
        return alias
    names = _OFFSETS | ({"A": "Y"} if is_period else _ENDS)
    return re.sub(r"(?<![-A-Za-z])[A-Za-z]+", lambda found: names.get(found[0], found[0]), alias)


def _in_nanoseconds(result: Any) -> Any:
    """Programs turn times into numbers, and divide by 10**9."""
    if is_frame(result):
        result.index = _in_nanoseconds(result.index)
    if getattr(result, "ndim", 0) == 2:
        for place, dtype in enumerate(result.dtypes):
            if dtype.kind == "M":
                result.isetitem(place, _in_nanoseconds(result.iloc[:, place]))
    elif getattr(getattr(result, "dtype", None), "kind", "") == "M":
        with contextlib.suppress(ValueError):  # A date outside 1677 to 2262.
            return getattr(result, "dt", result).as_unit("ns")
    return result


def read_as_before(
    read: Any,
    *args: Any,
    squeeze: bool = False,
    date_parser: Any = None,
    delim_whitespace: bool = False,
    error_bad_lines: bool = True,
    warn_bad_lines: bool = True,
    **options: Any,
) -> Any:
    if delim_whitespace:
        options["sep"] = r"\s+"
    if not error_bad_lines:
        options["on_bad_lines"] = "warn" if warn_bad_lines else "skip"
    dates = options.get("parse_dates")
    is_joined = isinstance(dates, dict) or (isinstance(dates, list) and list in map(type, dates))
    if dates and (date_parser or is_joined):
        index = options.pop("index_col", None)
        frame = read(*args, **options | {"parse_dates": False})
        frame = _with_dates(frame, [index] if dates is True else dates, date_parser)
        if index is not None and index is not False:
            keys = index if isinstance(index, list) else [index]
            frame = frame.set_index([frame.columns[k] if isinstance(k, int) else k for k in keys])
    else:
        frame = read(*args, **options)
    if not is_frame(frame):
        return frame
    return _in_nanoseconds(frame.squeeze("columns") if squeeze else frame)


def _with_dates(frame: Any, dates: Any, parser: Any) -> Any:
    """A date may be spread over several columns, which then give way to one at the front."""
    columns, joined = list(frame.columns), {}
    for title, keys in dates.items() if isinstance(dates, dict) else ((None, k) for k in dates):
        names = [
            columns[k] if isinstance(k, int) else k
            for k in (keys if isinstance(keys, list) else [keys])
        ]
        texts = frame[names].astype(str).agg(" ".join, axis=1)
        parsed = pandas().to_datetime(texts.map(parser) if parser else texts, format="mixed")
        if isinstance(keys, list):
            frame, joined[title or "_".join(map(str, names))] = frame.drop(columns=names), parsed
        else:
            frame[names[0]] = parsed
    return pandas().concat([pandas().DataFrame(joined, frame.index), frame], axis=1)


def _reduce(function: Any, owner: Any, *args: Any, level: Any = None, **options: Any) -> Any:
    if level is not None:
        function = getattr(owner.groupby(level=level, sort=False), function.__name__)
    try:
        return function(*args, **options)
    except (TypeError, ValueError):  # Columns that could not be reduced were left out.
        if "numeric_only" in options or getattr(owner, "ndim", 2) != 2:
            raise
    return function(*args, **options, numeric_only=True)


def _inferring(function: Any, /, *args: Any, **options: Any) -> Any:
    """A column of objects that came to hold only numbers became one of numbers."""
    result = function(*args, **options)
    if options.get("inplace"):
        return function.__self__._update_inplace(function.__self__.infer_objects())
    return result.infer_objects() if is_frame(result) else result


def _fill(fillna: Any, *args: Any, method: str | None = None, **options: Any) -> Any:
    if method is None:
        return _inferring(fillna, *args, **options)
    options.pop("value", None)
    direction = {"pad": "ffill", "backfill": "bfill"}.get(method, method)
    return getattr(fillna.__self__, direction)(**options)


def _replace(replace: Any, *args: Any, **options: Any) -> Any:
    if type(replace.__self__).__name__ != "StringMethods":
        return _inferring(replace, *args, **options)
    pattern = args[0] if args else options.get("pat")
    is_regex = not isinstance(pattern, dict) and not (
        isinstance(pattern, str) and len(pattern) == 1
    )
    return replace(*args, **{"regex": is_regex} | options)


def _to_datetime(convert: Any, *args: Any, **options: Any) -> Any:
    """Each text could have a format of its own."""
    is_guessed = "format" not in options and "unit" not in options
    try:
        strictly = {"errors": "raise"} if is_guessed else {}
        return _in_nanoseconds(convert(*args, **options | strictly))
    except ValueError:
        if not is_guessed:
            raise
    return _in_nanoseconds(convert(*args, **options, format="mixed"))


def _resample(resample: Any, *args: Any, how: Any = None, **options: Any) -> Any:
    groups = resample(*args, **options)
    return groups if how is None else groups.agg(how)


def _concat(concat: Any, *args: Any, join_axes: Any = None, **options: Any) -> Any:
    joined = concat(*args, **options)
    other = "index" if options.get("axis") in (1, "columns") else "columns"
    return joined if join_axes is None else joined.reindex(**{other: join_axes[0]})


_SPECIAL: dict[str, Callable[..., Any]] = {
    "concat": _concat,
    "date_range": lambda make, *args, **options: _in_nanoseconds(make(*args, **options)),
    "fillna": _fill,
    "get_dummies": lambda make, *args, **options: make(*args, **{"dtype": "uint8"} | options),
    "replace": _replace,
    "resample": _resample,
    "to_datetime": _to_datetime,
}
