"""`arg_scope`: default keyword arguments for the functions that ask for them."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

Defaults = dict[str, dict[str, Any]]
_stack: list[Defaults] = [{}]
_keywords: dict[str, tuple[str, ...]] = {}


def current_arg_scope() -> Defaults:
    return _stack[-1]


def arg_scope_func_key(op: Any) -> str:
    return getattr(op, "_key_op", str(op))


def has_arg_scope(func: Any) -> bool:
    return arg_scope_func_key(func) in _keywords


def arg_scoped_arguments(func: Any) -> tuple[str, ...]:
    return _keywords[arg_scope_func_key(func)]


def add_arg_scope(func: Callable[..., Any]) -> Callable[..., Any]:
    key = arg_scope_func_key(func)
    parameters = inspect.signature(func).parameters.values()
    _keywords[key] = tuple(each.name for each in parameters if each.default is not each.empty)

    @functools.wraps(func)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **current_arg_scope().get(key, {}) | kwargs)

    vars(with_defaults)["_key_op"] = key
    return with_defaults


@contextlib.contextmanager
def arg_scope(list_ops_or_scope: Any, **kwargs: Any) -> Iterator[Defaults]:
    """Adds defaults for a list of functions, or goes back to a scope that was kept."""
    if isinstance(list_ops_or_scope, dict):
        if kwargs:
            raise ValueError(
                "When attempting to re-use a scope by suppling a dictionary, kwargs must be empty."
            )
        scope = dict(list_ops_or_scope)
    elif isinstance(list_ops_or_scope, list | tuple):
        scope = dict(current_arg_scope())
        for function in list_ops_or_scope:
            if not has_arg_scope(function):
                name = getattr(function, "__name__", function)
                raise ValueError(f"{name} is not decorated with @add_arg_scope")
            key = arg_scope_func_key(function)
            scope[key] = scope.get(key, {}) | kwargs
    else:
        raise TypeError(
            "list_ops_or_scope must either be a list/tuple or reused scope (i.e. dict), not "
            f"{list_ops_or_scope!r}. Put a single function in brackets."
        )
    _stack.append(scope)
    try:
        yield scope
    finally:
        _stack.pop()
