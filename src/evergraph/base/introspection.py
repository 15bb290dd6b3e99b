"""What programs copied out of TensorFlow's source use to look at and to decorate functions."""

import inspect
from collections.abc import Callable
from contextlib import contextmanager as contextmanager
from inspect import (
    currentframe as currentframe,
    getcallargs as getcallargs,
    getdoc as getdoc,
    getfile as getfile,
    getmembers as getmembers,
    getmodule as getmodule,
    getmro as getmro,
    getsource as getsource,
    isbuiltin as isbuiltin,
    isclass as isclass,
    isfunction as isfunction,
    isgenerator as isgenerator,
    ismethod as ismethod,
    ismodule as ismodule,
    isroutine as isroutine,
    stack as stack,
)
from typing import Any, NamedTuple

_inspect = inspect


def getfullargspec(obj: Any) -> inspect.FullArgSpec:
    """Sees through decorators. Libraries compare the result with that of an untyped function."""
    is_plain = inspect.isfunction(obj)
    spec = inspect.getfullargspec(inspect.unwrap(obj) if is_plain else obj)
    is_ours = (getattr(obj, "__module__", None) or "").startswith("evergraph.")
    return spec._replace(annotations={}) if is_ours else spec


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getargspec(func: Callable[..., Any]) -> ArgSpec:
    return ArgSpec(*getfullargspec(func)[:4])


def fn_args(fn: Callable[..., Any]) -> tuple[str, ...]:
    parameters = inspect.signature(fn).parameters.values()
    return tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)


def tf_export(*names: str, **versions: Any) -> Callable[[Any], Any]:
    """It marked names for TensorFlow's build, and did nothing in a user's program."""
    return lambda function: function
