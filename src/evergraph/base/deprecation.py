"""`tensorflow.python.util.deprecation`: silencing TensorFlow's warnings, and giving one's own."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from evergraph.base import logging


@contextlib.contextmanager
def silence() -> Iterator[None]:
    """Evergraph deprecates nothing, so there is nothing to silence."""
    yield


def deprecated(date: Any, instructions: str, warn_once: bool = True) -> Callable[[Any], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        warned = False

        @functools.wraps(function)
        def warning_first(*args: Any, **kwargs: Any) -> Any:
            nonlocal warned
            if not (warned and warn_once):
                logging.warning("%s is deprecated. %s", function.__name__, instructions)
            warned = True
            return function(*args, **kwargs)

        return warning_first

    return decorate


def deprecated_args(
    date: Any, instructions: str, *names: Any, warn_once: bool = True
) -> Callable[[Any], Any]:
    """Each of `names` is a parameter, or a pair of one and the value that is still welcome."""
    welcome: dict[str, Any] = dict(
        each if isinstance(each, tuple) else (each, inspect.Parameter.empty) for each in names
    )

    def is_old(given: dict[str, Any]) -> bool:
        return any(given.get(name, value) is not value for name, value in welcome.items())

    return _warning_if(is_old, date, instructions, warn_once)


def deprecated_arg_values(
    date: Any, instructions: str, warn_once: bool = True, **deprecated_kwargs: Any
) -> Callable[[Any], Any]:
    def is_old(given: dict[str, Any]) -> bool:
        pairs = ((given[key], old) for key, old in deprecated_kwargs.items() if key in given)
        return any(type(value) is type(old) and value == old for value, old in pairs)

    return _warning_if(is_old, date, instructions, warn_once)


def _warning_if(
    is_old: Callable[[dict[str, Any]], bool], date: Any, instructions: str, warn_once: bool
) -> Callable[[Any], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        signature, warning = (
            inspect.signature(function),
            deprecated(date, instructions, warn_once)(function),
        )

        @functools.wraps(function)
        def checking_first(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            return (warning if is_old(given) else function)(*args, **kwargs)

        return checking_first

    return decorate
