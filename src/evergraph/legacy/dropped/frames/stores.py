"""Assignments, which widened a column's type, and reached a frame through its column."""

from collections.abc import Callable
from typing import Any

from evergraph.legacy.dropped.frames.calls import callee
from evergraph.legacy.dropped.frames.objects import is_frame, is_position


def assign(value: Any, frame: Any, indexer: str, key: Any) -> None:
    """`frame.INDEXER[key] = value`, or with none `frame[key] = value`, widening types to suit."""
    if indexer == "values" or (not indexer and frame.ndim == 1 and is_position(frame, key)):
        indexer = "iloc"

    match key:  # A whole column took the type of its new values.
        case (slice(start=None, stop=None, step=None), str(name)) if (
            indexer == "loc" and frame.ndim == 2
        ):
            indexer, key = "", name
    try:
        _indexed(frame, indexer)[key] = value
        return
    except TypeError as error:
        if "Invalid value" not in str(error):
            raise
    widened = frame.astype(object)
    _indexed(widened, indexer)[key] = value
    if frame.ndim == 1:
        return frame._update_inplace(widened.infer_objects())
    for at in range(frame.shape[1]):
        if not (column := widened.iloc[:, at]).equals(frame.iloc[:, at].astype(object)):
            frame.isetitem(at, column.infer_objects())


class _Place:
    """`write_back` hands a changed part to the frame that it came from."""

    def __init__(self, frame: Any, indexer: str, write_back: Callable[[], None] | None) -> None:
        self._frame, self._indexer, self._write_back = frame, indexer, write_back

    def __getitem__(self, key: Any) -> Any:
        return _indexed(self._frame, self._indexer)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        assign(value, self._frame, self._indexer, key)
        if self._write_back:
            self._write_back()


def _indexed(owner: Any, indexer: str) -> Any:
    return getattr(owner, indexer) if indexer else owner


def place(owner: Any, indexer: str, write_back: Callable[[], None] | None = None) -> Any:
    """For `owner.INDEXER[key] = value`."""
    return _Place(owner, indexer, write_back) if is_frame(owner) else _indexed(owner, indexer)


def _part(frame: Any, by: str, key: Any) -> tuple[Any, Callable[[], None] | None]:
    """A column was a view of its frame, and so was a row of a frame of one type."""
    part = getattr(frame, key) if by == "." else _indexed(frame, by)[key]
    if not (is_frame(frame) and is_frame(part) and (frame.ndim, part.ndim) == (2, 1)):
        return part, None
    if by in ("", "."):
        return part, (lambda: frame.__setitem__(key, part)) if key in frame.columns else None
    is_view = frame.dtypes.nunique() == 1 or isinstance(key, tuple)
    return part, (lambda: assign(part.to_numpy(), frame, by, key)) if is_view else None


def chained(frame: Any, by: str, key: Any, indexer: str) -> Any:
    """For `frame[key][...] = value`. `by` is "" there, "." for an attribute, or an indexer."""
    part, write_back = _part(frame, by, key)
    return place(part, indexer, write_back)


def in_place(frame: Any, by: str, key: Any, method: str) -> Callable[..., Any]:
    """For `frame[key].METHOD(inplace=True)`."""
    part, write_back = _part(frame, by, key)
    if not write_back:
        return callee(getattr(part, method))

    def call(*args: Any, **options: Any) -> None:
        labels = part.index
        changed = callee(getattr(part, method))(*args, **options | {"inplace": False})
        if changed.index.equals(labels):  # Dropping or sorting rows never reached the frame.
            part._update_inplace(changed)
            write_back()

    return call
