"""Stand-ins for classes and functions that libraries import or subclass, but seldom call."""

import functools
from typing import Any, NoReturn


@functools.cache
def _refusing(name: str) -> type:
    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"Evergraph does not implement TensorFlow's {name}.")

    return type(name, (), {"__new__": refuse})


def __getattr__(name: str) -> type:
    if name.startswith("__"):
        raise AttributeError(name)
    return _refusing(name)
