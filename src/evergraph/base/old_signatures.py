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


def also_called(function: Function, **parameters: str) -> Function:
    """The function, taking each of these other keywords for the parameter that it maps to."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for other in kwargs.keys() & parameters.keys():
            if parameters[other] in kwargs:
                raise TypeError(f"Cannot specify both '{other}' and '{parameters[other]}'")
            kwargs[parameters[other]] = kwargs.pop(other)
        return function(*args, **kwargs)

    return cast(Function, call)
