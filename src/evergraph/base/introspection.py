"""What programs copied out of TensorFlow's source use to look at and to decorate functions."""

import inspect
from collections.abc import Callable
from inspect import getfullargspec
from typing import Any, NamedTuple

__all__ = [
    *("contextmanager", "getargspec", "getcallargs", "getfullargspec", "getmembers", "isclass"),
    *("isfunction", "ismethod"),
]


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
