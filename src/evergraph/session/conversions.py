"""How a program's own classes, such as Edward's random variables, are fetched and fed."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph.graph import Tensor


class Conversion(NamedTuple):
    fetch: Callable[..., Any]  # Gives the tensors, and what makes the result from their values.
    feed: Callable[..., Any] | None  # Gives (tensor, value) pairs.
    keys: Callable[..., Any] | None  # Gives those tensors alone.


CONVERSIONS: dict[type, Conversion] = {}
_PLAIN_KEYS = frozenset([Tensor, str])


def register_session_run_conversion_functions(
    tensor_type: type, fetch_function: Any, feed_function: Any = None,
    feed_function_for_partial_run: Any = None,
) -> None:  # fmt: skip
    if any(issubclass(known, tensor_type) for known in CONVERSIONS):
        raise ValueError(f"{tensor_type} has already been registered.")
    CONVERSIONS[tensor_type] = Conversion(
        fetch_function, feed_function, feed_function_for_partial_run
    )


def conversion_for(value: Any) -> Conversion | None:
    return next((each for kind, each in CONVERSIONS.items() if isinstance(value, kind)), None)


def plain_feeds(feed_dict: Any) -> Any:
    """The feeds, with those of registered classes spread over their tensors."""
    if _PLAIN_KEYS.issuperset(map(type, feed_dict)):
        return feed_dict
    plain: dict[Any, Any] = {}
    for key, value in feed_dict.items():
        conversion = conversion_for(key)
        plain.update(
            conversion.feed(key, value) if conversion and conversion.feed else [(key, value)]
        )
    return plain


def plain_keys(keys: Any) -> list[Any]:
    """The tensors that a partial run will be fed for these keys."""
    conversions = [conversion_for(key) for key in keys]
    groups = [x.keys(key) if x and x.keys else [key] for key, x in zip(keys, conversions)]
    return [tensor for group in groups for tensor in group]
