"""Python 2's versions of methods and of functions of the standard library."""

import codecs
import functools
import hashlib
import io
import math
import pickle
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any

from evergraph.legacy.python2 import builtins, files, strings

_DICTIONARY_VIEWS = ("keys", "values", "items")
_BYTE_CODECS = ("hex", "base64", "zlib", "bz2")
_RENAMED = {
    "next": "__next__",
    "has_key": "__contains__",
    "func_name": "__name__",
    "func_code": "__code__",
    "func_defaults": "__defaults__",
    "func_globals": "__globals__",
    "im_func": "__func__",
    "im_self": "__self__",
    "xreadlines": "__iter__",
    **{f"view{view}": view for view in _DICTIONARY_VIEWS},
}

GONE_METHODS = frozenset({*_RENAMED, *(f"iter{view}" for view in _DICTIONARY_VIEWS)})
METHODS = GONE_METHODS | {*_DICTIONARY_VIEWS, "decode", "encode", "message", "sort"}
_PATTERN_METHODS = {"findall", "finditer", "match", "search", "split", "sub"}
METHODS |= strings.METHODS | _PATTERN_METHODS


def method(owner: Any, name: str) -> Any:
    """`owner.name`, for a name in METHODS."""
    if isinstance(owner, str | bytes) and name in strings.METHODS:
        return strings.method(owner, name)
    if isinstance(owner, re.Pattern) and name in _PATTERN_METHODS:
        return strings.pattern_method(owner, name)
    if owner is re and name in _PATTERN_METHODS:
        return functools.partial(strings.with_either_subject, getattr(re, name))
    if isinstance(owner, dict) and name in _DICTIONARY_VIEWS:
        view = getattr(owner, name)
        return (lambda: list(view())) if callable(view) else view
    if isinstance(owner, list) and name == "sort":
        return functools.partial(_sort, owner)
    if isinstance(owner, str | bytes) and name in ("encode", "decode"):
        return functools.partial(_encode if name == "encode" else _decode, owner)
    try:
        return getattr(owner, name)
    except AttributeError:
        if name.startswith("iter") and (isinstance(owner, Mapping) or owner is dict):
            return lambda *mapping: iter(getattr(owner, name.removeprefix("iter"))(*mapping))
        if name == "message" and isinstance(owner, BaseException):
            return owner.args[0] if len(owner.args) == 1 else ""
        if name in _RENAMED and hasattr(owner, _RENAMED[name]):
            return getattr(owner, _RENAMED[name])
        raise


def _sort(items: list[Any], cmp: Any = None, key: Any = None, reverse: Any = False) -> None:
    items.sort(key=builtins.sort_key(cmp, key), reverse=bool(reverse))


def _encode(text: Any, encoding: str = "utf-8", errors: str = "strict") -> Any:
    """What is still legible stays text, since programs go on to join it to their literals."""
    if encoding in _BYTE_CODECS:
        return files.as_text(codecs.encode(files.as_bytes(text), encoding))
    data = builtins.text_of(text).encode(encoding, errors)
    return (
        files.as_text(data) if data.isascii() or codecs.lookup(encoding).name == "utf-8" else data
    )


def _decode(data: Any, encoding: str = "utf-8", errors: str = "strict") -> Any:
    if encoding in _BYTE_CODECS:
        return files.as_text(codecs.decode(files.as_bytes(data), encoding))
    if encoding.replace("-", "_") == "string_escape":
        return files.as_text(codecs.escape_decode(files.as_bytes(data))[0])
    return files.as_bytes(data).decode(encoding, errors)


def ceil(number: Any) -> float:
    return float(math.ceil(number)) if math.isfinite(number) else float(number)


def floor(number: Any) -> float:
    return float(math.floor(number)) if math.isfinite(number) else float(number)


def _taking_text(function: Any) -> Callable[..., Any]:
    return lambda *data: function(*map(files.as_bytes, data))


md5, sha1, sha256 = map(_taking_text, (hashlib.md5, hashlib.sha1, hashlib.sha256))
pack, unpack = map(_taking_text, (struct.pack, struct.unpack))


def load_pickle(file: Any, **options: Any) -> Any:
    """Python 2's pickles hold strings and arrays alike as bytes, which Latin-1 keeps intact."""
    options.setdefault("encoding", "latin-1")
    return pickle.load(getattr(file, "buffer", file), **options)


def load_pickled_string(data: Any, **options: Any) -> Any:
    return load_pickle(io.BytesIO(files.as_bytes(data)), **options)


def set_default_encoding(name: str) -> None:
    """Text and bytes are converted as UTF-8 already, which is what programs asked for."""
    if codecs.lookup(name).name not in ("utf-8", "ascii"):
        from evergraph.base.messages import notice

        notice(f"sys.setdefaultencoding({name!r}) has no effect: text is converted as UTF-8")
