"""Python 2 had one type for text and bytes. Where a program mixes the two, legible bytes are text.

Bytes reach such a program from tensors, messages, pipes and compressed files.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evergraph.legacy.python2.files import as_bytes, as_text

METHODS = frozenset(
    [
        "count",
        "endswith",
        "find",
        "format",
        "index",
        "join",
        "lstrip",
        "partition",
        "replace",
        "rfind",
        "rindex",
        "rpartition",
        "rsplit",
        "rstrip",
        "split",
        "splitlines",
        "startswith",
        "translate",
        "strip",
    ]
)
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")


def _converted(convert: Callable[[Any], Any], values: Iterable[Any]) -> list[Any]:
    return [tuple(map(convert, each)) if type(each) is tuple else convert(each) for each in values]


def method(owner: Any, name: str) -> Any:
    """A method of `str` or `bytes` that takes either."""
    if name == "join":
        return functools.partial(_join, owner)
    owner = as_text(owner)
    if isinstance(owner, str) and name in _OF_TEXT:
        return functools.partial(_OF_TEXT[name], owner)
    bound = getattr(owner, name)
    convert = as_text if isinstance(owner, str) else as_bytes
    return lambda *args, **options: bound(*_converted(convert, args), **options)


def _join(separator: Any, items: Iterable[Any]) -> Any:
    items = list(items)
    try:
        return separator.join(items)
    except TypeError:
        parts = [as_text(each) for each in (separator, *items)]
    if any(isinstance(each, bytes) for each in parts):
        parts = list(map(as_bytes, parts))
    return parts[0].join(parts[1:])


def _translate(text: str, table: Any, deletions: Any = "") -> str:
    text = text.translate(dict.fromkeys(map(ord, as_text(deletions))))
    return text if table is None else text.translate(table)


class _Float(float):
    """Shows twelve digits, unless a format asks otherwise."""

    def __str__(self) -> str:
        return format(float(self), ".12")


def shown(value: Any) -> Any:
    """`value`, for `%` or `format` to show as Python 2 did."""
    return _Float(value) if type(value) is float else as_text(value)


def _format(template: str, /, *args: Any, **named: Any) -> str:
    """Any object took a width or an alignment, which applied to its `str`."""

    def padded(value: Any) -> Any:
        return str(value) if type(value).__format__ is object.__format__ else shown(value)

    def filled(convert: Callable[[Any], Any]) -> str:
        return template.format(*map(convert, args), **{k: convert(v) for k, v in named.items()})

    try:
        return filled(shown)
    except TypeError:
        return filled(padded)


_OF_TEXT: dict[str, Callable[..., str]] = {"format": _format, "translate": _translate}


def add(left: Any, right: Any) -> Any:
    """`left + right`, where one of them is a literal."""
    if isinstance(left, bytes) == isinstance(right, bytes):
        return left + right
    is_mixed = isinstance(left, str) or isinstance(right, str)
    return _join("", (left, right)) if is_mixed else left + right


def like(literal: Any, value: Any) -> Any:
    """`value`, in the type of the literal that it is compared with."""
    return as_bytes(value) if isinstance(literal, bytes) else as_text(value)


def with_either_subject(function: Any, pattern: Any, *args: Any, **options: Any) -> Any:
    """A function of `re`."""
    source = getattr(pattern, "pattern", pattern)
    legible = _converted(as_text, (source, *args))
    if any(isinstance(each, bytes) for each in legible) and isinstance(source, bytes):
        return function(pattern, *map(as_bytes, args), **options)
    if isinstance(source, bytes):
        is_compiled = isinstance(pattern, re.Pattern)
        pattern = re.compile(legible[0], pattern.flags | re.ASCII) if is_compiled else legible[0]
    return function(pattern, *legible[1:], **options)


def pattern_method(pattern: re.Pattern[Any], name: str) -> Any:
    return functools.partial(with_either_subject, getattr(type(pattern), name), pattern)


def _as_text_if_printable(value: Any) -> Any:
    """The raw bytes of a dark image or of small numbers are valid UTF-8 too."""
    return value if isinstance(value, bytes) and _CONTROL.search(value) else as_text(value)


class _Values:
    """The `value` of a BytesList."""

    def __init__(self, values: Any) -> None:
        self._values = values

    def __getattr__(self, name: str) -> Any:
        return getattr(self._values, name)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return map(_as_text_if_printable, self._values)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return list(self)[key]
        return _as_text_if_printable(self._values[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._values[key] = map(as_bytes, value) if isinstance(key, slice) else as_bytes(value)

    def __eq__(self, other: Any) -> bool:
        return list(self) == list(map(_as_text_if_printable, other))

    def __repr__(self) -> str:
        return repr(list(self))

    def append(self, value: Any) -> None:
        self._values.append(as_bytes(value))

    def extend(self, values: Iterable[Any]) -> None:
        self._values.extend(map(as_bytes, values))


def bytes_values(values: Any) -> _Values:
    """Stands for `feature.bytes_list.value`."""
    return _Values(values)


def bytes_list(make: Any) -> Any:
    """Stands for `BytesList`, where it is called."""
    return lambda value=(): make(value=[as_bytes(each) for each in value])
