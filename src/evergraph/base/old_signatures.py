"""Calls written for a release in which a function's parameters had other names or places."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


def renamed(new_name: str, new_value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that goes by two names."""
    if old_value is not None and new_value is not None:
        raise ValueError(f"Cannot specify both '{old_name}' and '{new_name}'")
    return new_value if old_value is None else old_value


def name_was_at(position: int) -> Callable[[Decorated], Decorated]:
    """A last argument at this position is the name, if it is a string."""

    def decorate(function: Decorated) -> Decorated:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            last = args[position] if len(args) == position + 1 else None
            if isinstance(last, str) and "name" not in kwargs:
                return function(*args[:position], name=last, **kwargs)
            return function(*args, **kwargs)

        return cast(Decorated, call)

    return decorate


def also_called(function: Decorated, **parameters: str) -> Decorated:
    """The function, taking each of these other keywords for the parameter that it maps to."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for other in kwargs.keys() & parameters.keys():
            if parameters[other] in kwargs:
                raise TypeError(f"Cannot specify both '{other}' and '{parameters[other]}'")
            kwargs[parameters[other]] = kwargs.pop(other)
        return function(*args, **kwargs)

    return cast(Decorated, call)
