"""Calls written for a release in which a function had fewer parameters before its `name`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def name_was_at(position: int) -> Callable[[Function], Function]:
    """A last argument at this position is the name, if it is a string."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            last = args[position] if len(args) == position + 1 else None
            if isinstance(last, str) and "name" not in kwargs:
                return function(*args[:position], name=last, **kwargs)
            return function(*args, **kwargs)

        return cast(Function, call)

    return decorate
