"""Lets a layer above say what a builder does with a value that is no tensor: a ragged one."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

Builder = TypeVar("Builder", bound=Callable[..., Any])

# By the builder's name. "elementwise" serves the others, and is given the builder first.
OVERLOADS: dict[str, Callable[..., Any]] = {}
# The elementwise op types that are no formulas.
ELEMENTWISE_TYPES: set[str] = set()


class Overloading:
    """The base of such values."""


def is_overloaded(arguments: Iterable[Any]) -> bool:
    for each in arguments:
        if isinstance(each, Overloading):
            return True
        if type(each) in (list, tuple) and any(isinstance(x, Overloading) for x in each[:64]):
            return True
    return False


def overloadable(builder: Builder) -> Builder:
    @functools.wraps(builder)
    def build(*args: Any, **kwargs: Any) -> Any:
        if not (is_overloaded(args) or (kwargs and is_overloaded(kwargs.values()))):
            return builder(*args, **kwargs)
        elementwise = functools.partial(OVERLOADS["elementwise"], builder)
        return OVERLOADS.get(builder.__name__, elementwise)(*args, **kwargs)

    return cast(Builder, build)
