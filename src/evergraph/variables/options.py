"""The enumerations and switches that say what kind of variable to make."""

import contextlib
import enum
import threading
from collections.abc import Callable, Iterator
from typing import Any


class VariableSynchronization(enum.Enum):
    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3
    ONLY_FIRST_TOWER = 3


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


def is_trainable(trainable: Any, synchronization: Any) -> bool:
    if trainable is None:
        return synchronization is not VariableSynchronization.ON_READ
    return bool(trainable)


_resources_by_default = False


def enable_resource_variables() -> None:
    global _resources_by_default
    _resources_by_default = True


def disable_resource_variables() -> None:
    global _resources_by_default
    _resources_by_default = False


def resource_variables_enabled() -> bool:
    return _resources_by_default


class _Creators(threading.local):
    outermost_first: tuple[Callable[..., Any], ...] = ()


CREATORS = _Creators()


@contextlib.contextmanager
def variable_creator_scope(variable_creator: Callable[..., Any]) -> Iterator[None]:
    """Sends each new variable's arguments through `variable_creator(next_creator, **kwargs)`."""
    outer = CREATORS.outermost_first
    CREATORS.outermost_first = (*outer, variable_creator)
    try:
        yield
    finally:
        CREATORS.outermost_first = outer
