"""Python 2's builtins and operators, as rewritten modules call them.

Its `str` is Python 3's `str` here, so text and bytes are converted where programs mix them.
"""

import builtins
import decimal
import functools
import importlib
import itertools
import math
import numbers
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from evergraph.legacy.python2 import files


def _is_integer(value: Any) -> bool:
    if isinstance(value, int):
        return True
    is_numpy = type(value).__module__.startswith("numpy")
    return is_numpy and getattr(getattr(value, "dtype", None), "kind", "f") in "iub"


def _holds_integers(value: Any) -> bool:
    return all(map(_holds_integers, value)) if type(value) in (list, tuple) else _is_integer(value)


def are_integers(left: Any, right: Any) -> bool:
    return _holds_integers(left) and _holds_integers(right)


def divide(left: Any, right: Any) -> Any:
    """Classic `/`: integers and arrays of them round down; Tensors have a `__div__`."""
    if type(left) is type(right) is int or are_integers(left, right):
        return left // right
    for owner, name, other in ((left, "__div__", right), (right, "__rdiv__", left)):
        method = getattr(type(owner), name, None)
        if method and (result := method(owner, other)) is not NotImplemented:
            return result
    return left / right


def divide_in_place(left: Any, right: Any) -> Any:
    if are_integers(left, right):
        return operator.ifloordiv(left, right)
    if hasattr(type(left), "__itruediv__"):
        return operator.itruediv(left, right)
    return divide(left, right)


class _Dividend:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __itruediv__(self, divisor: Any) -> Any:
        return divide_in_place(self.value, divisor)


class DividedParts:
    """`DividedParts(a)[i] /= n` is a classic `a[i] /= n` that evaluates `a` and `i` once."""

    def __init__(self, whole: Any) -> None:
        object.__setattr__(self, "whole", whole)

    def __getattribute__(self, name: str) -> _Dividend:
        return _Dividend(getattr(object.__getattribute__(self, "whole"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "whole"), name, value)

    def __getitem__(self, key: Any) -> _Dividend:
        return _Dividend(object.__getattribute__(self, "whole")[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        object.__getattribute__(self, "whole")[key] = value


@functools.total_ordering
class _Least:
    def __lt__(self, other: Any) -> bool:
        return other is not self


_NONE = _Least()


def orderable(value: Any) -> Any:
    return _NONE if value is None else value


_RENAMED_METHODS = {
    "next": "__next__",
    "__nonzero__": "__bool__",
    "__div__": "__truediv__",
    "__rdiv__": "__rtruediv__",
    "__idiv__": "__itruediv__",
}


def complete_class(cls: Any) -> Any:
    """Gives a class the Python 3 names of its special methods."""
    own = dict(getattr(cls, "__dict__", {})) if isinstance(cls, type) else {}
    added = {new: own[old] for old, new in _RENAMED_METHODS.items() if callable(own.get(old))}
    if "__cmp__" in own:
        for name in ("__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__"):
            added[name] = _comparison(getattr(operator, name))
    if "write" in own and not hasattr(cls, "flush") and not hasattr(cls, "__getattr__"):
        added["flush"] = lambda self: None  # Python 3 flushes a replaced sys.stdout, or fails.
    for name in added.keys() - own.keys():
        setattr(cls, name, added[name])
    if "__eq__" in own and own.get("__hash__", True) is None:
        cls.__hash__ = cls.__mro__[1].__hash__
    return cls


def _comparison(holds: Callable[[Any, int], bool]) -> Callable[[Any, Any], bool]:
    return lambda self, other: holds(self.__cmp__(other), 0)


def text_of(value: Any = "", *decoding: str) -> str:
    """`str`: twelve digits of a float, and bytes as the text that they hold."""
    if type(value) is float:
        return format(value, ".12")
    if isinstance(value, bytes) and not decoding:
        return value.decode("utf-8", "surrogateescape")
    return str(value, *decoding)


def _unicode(value: Any = "", encoding: str = "utf-8", errors: str = "strict") -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode(encoding, errors)
    return value.__unicode__() if hasattr(value, "__unicode__") else text_of(value)


_owed_a_space: set[int] = set()  # Files whose last print statement ended in a comma.


def print_statement(*values: Any, file: Any = None, end: str = "\n", **options: Any) -> None:
    file = file or sys.stdout
    if options:  # Not a statement after all.
        return print(*values, file=file, end=end, **options)
    pieces, owed = [], id(file) in _owed_a_space
    for value in values:
        text = text_of(value)
        pieces.append(" " * owed + text)
        owed = not text[-1:].isspace() or text[-1] == " "
    _owed_a_space.discard(id(file))
    if end == " " and owed:
        _owed_a_space.add(id(file))
    line = "".join(pieces) + ("" if end == " " else end)
    try:
        file.write(line)
    except UnicodeEncodeError:
        file.flush()  # Python 2 wrote the bytes, whatever the locale.
        file.buffer.write(files.as_bytes(line))


def cmp(a: Any, b: Any) -> int:
    a, b = orderable(a), orderable(b)
    return int(a > b) - int(a < b)


def sort_key(cmp: Any = None, key: Any = None) -> Any:
    if cmp is None:
        return key
    by_cmp = functools.cmp_to_key(cmp)
    return by_cmp if key is None else lambda item: by_cmp(key(item))


def _sorted(iterable: Iterable[Any], cmp: Any = None, key: Any = None, reverse: Any = False) -> Any:
    items = list(iterable)
    if cmp is None and key is None and any(each is None for each in items):
        key = orderable
    return sorted(items, key=sort_key(cmp, key), reverse=bool(reverse))


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    def chosen(*values: Any, **options: Any) -> Any:
        items = list(values[0]) if len(values) == 1 else values
        has_none = any(each is None for each in items)
        return choose(items, **{"key": orderable} | options if has_none else options)

    return chosen


def _bytes(value: Any = "", *encoding: str) -> bytes:
    """`bytes` was `str`, so `bytes(12)` was two digits."""
    is_text = isinstance(value, str | numbers.Number) and not encoding
    return files.as_bytes(text_of(value)) if is_text else bytes(value, *encoding)


def _bytearray(value: Any = b"", *encoding: str) -> bytearray:
    return bytearray(value, *encoding) if encoding else bytearray(files.as_bytes(value))


def _map(function: Any, *iterables: Iterable[Any]) -> list[Any]:
    function = text_of if function is str else function
    if len(iterables) == 1:
        return list(map(function, iterables[0]) if function is not None else iterables[0])
    rows = itertools.zip_longest(*iterables)
    return list(itertools.starmap(function, rows) if function is not None else rows)


def _filter(function: Any, iterable: Iterable[Any]) -> Any:
    kept = filter(function, iterable)
    if isinstance(iterable, str):
        return "".join(kept)
    return tuple(kept) if isinstance(iterable, tuple) else list(kept)


def _xrange(*bounds: Any) -> range:
    return range(*(int(each) if isinstance(each, float) else each for each in bounds))


def _round(number: Any, ndigits: int = 0) -> float:
    """A float, with halves rounded away from zero."""
    number = float(number)
    if not math.isfinite(number):
        return number
    exact = decimal.Context(prec=decimal.MAX_PREC, rounding=decimal.ROUND_HALF_UP)
    return float(exact.quantize(decimal.Decimal(number), decimal.Decimal(1).scaleb(-ndigits)))


def _ord(character: Any) -> int:
    """Indexing bytes gave a character, and now gives its number."""
    return int(character) if isinstance(character, numbers.Integral) else ord(character)


def _execfile(filename: str, *namespaces: dict[str, Any]) -> None:
    from evergraph.legacy import loader

    caller = sys._getframe(1)
    exec(loader.compile_file(filename), *(namespaces or (caller.f_globals, caller.f_locals)))


def _reload(module: Any) -> Any:
    return module if module is sys else importlib.reload(module)


def _input(prompt: Any = "") -> Any:
    caller = sys._getframe(1)
    return eval(input(prompt), caller.f_globals, caller.f_locals)


_GONE: dict[str, Any] = {
    "StandardError": Exception,
    "apply": lambda function, args=(), kwargs=None: function(*args, **kwargs or {}),
    "basestring": (str, bytes),
    "buffer": memoryview,
    "cmp": cmp,
    "execfile": _execfile,
    "file": files.File,
    "intern": sys.intern,
    "long": int,
    "raw_input": lambda prompt="": input(prompt),
    "reduce": functools.reduce,
    "reload": _reload,
    "unichr": chr,
    "unicode": str,
    "xrange": _xrange,
}
_CHANGED: dict[str, Any] = {
    "filter": _filter,
    "input": _input,
    "map": _map,
    "open": files.open_file,
    "range": lambda *bounds: list(range(*bounds)),
    "round": _round,
    "sorted": _sorted,
    "zip": lambda *iterables: list(zip(*iterables)),
    "ord": _ord,
}
_CALLED: dict[str, Any] = {
    "bytearray": _bytearray,
    "bytes": _bytes,
    "file": files.open_file,
    "max": _extreme(max),
    "min": _extreme(min),
    "str": text_of,
    "unicode": _unicode,
}
_NAMED = _GONE | _CHANGED

GONE = frozenset(_GONE)
ALL = frozenset(_NAMED | _CALLED)
ONLY_WHEN_CALLED = frozenset(_CALLED.keys() - _NAMED.keys())


def named(name: str) -> Any:
    """The module's own global of that name, such as six's `range`, or else Python 2's builtin."""
    return _visible(name, _NAMED[name])


def called(name: str) -> Any:
    """The same, for a name that is being called, where a type may give way to a function."""
    return _visible(name, _CALLED.get(name) or _NAMED[name])


def _visible(name: str, builtin: Any) -> Any:
    caller = sys._getframe(2)
    is_class_body = not caller.f_code.co_flags & _HAS_FAST_LOCALS
    if is_class_body and name in caller.f_locals:
        return caller.f_locals[name]
    if name in _GONE:
        builtin = getattr(builtins, name, builtin)
    return caller.f_globals.get(name, builtin)


_HAS_FAST_LOCALS = 1  # inspect.CO_OPTIMIZED
