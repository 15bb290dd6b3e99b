"""Variable scopes: a name prefix, whether to reuse, and defaults for `get_variable`."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

from evergraph.base import callsite, dtypes, releases
from evergraph.base.old_signatures import also_called
from evergraph.graph import GraphKeys, get_collection, get_default_graph, graph_of, name_scope
from evergraph.variables.options import AUTO_REUSE
from evergraph.variables.state import variable_store


def _setting(name: str) -> tuple[property, Callable[..., None]]:
    """A read-only property and its `set_` method."""
    field = f"_{name}"
    return (
        property(lambda self: getattr(self, field)),
        also_called(lambda self, value: setattr(self, field, value), **{name: "value"}),
    )


class VariableScope:
    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: Any = None,
        constraint: Any = None,
    ) -> None:
        self._name = name
        self._name_scope = name_scope
        self._initializer = initializer
        self._regularizer = regularizer
        self._caching_device = caching_device
        self._partitioner = partitioner
        self._custom_getter = custom_getter
        self._dtype = dtype
        self._use_resource = use_resource
        self._constraint = constraint
        self._set_reuse(reuse)

    name = property(lambda self: self._name)
    original_name_scope = property(lambda self: self._name_scope)
    reuse = property(lambda self: self._reuse)
    constraint = property(lambda self: self._constraint)
    initializer, set_initializer = _setting("initializer")
    regularizer, set_regularizer = _setting("regularizer")
    caching_device, set_caching_device = _setting("caching_device")
    partitioner, set_partitioner = _setting("partitioner")
    custom_getter, set_custom_getter = _setting("custom_getter")
    dtype, set_dtype = _setting("dtype")
    use_resource, set_use_resource = _setting("use_resource")

    def reuse_variables(self) -> None:
        if self._reuse is not True or self._shares_or_makes:
            self._set_reuse(True)

    def _set_reuse(self, reuse: Any) -> None:
        self._reuse = reuse
        self._shares_or_makes = False
        self.reuse_site = callsite.capture() if reuse else None

    def _ask_for_no_reuse(self) -> None:
        """`reuse=False` on a reusing scope object, which releases disagree about."""
        if releases.REUSE_FALSE_TURNS_REUSE_OFF.meant:
            self._set_reuse(False)
        self._shares_or_makes = releases.pinned() is None

    @property
    def effective_reuse(self) -> Any:
        return AUTO_REUSE if self._shares_or_makes else self._reuse

    def full_name(self, name: str) -> str:
        return f"{self._name}/{name}" if self._name else name

    def get_collection(self, name: Any) -> list[Any]:
        return get_collection(name, self._name and self._name + "/")

    def trainable_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Any]:
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)

    get_variable: Any  # Given by `getters.py`, which builds on scopes.


def get_variable_scope() -> VariableScope:
    """The variable scope that `get_variable` works in now."""
    scopes = variable_store().scopes
    if scopes.current is None:
        scopes.current = VariableScope(False)
    return scopes.current


def unique_scope_name(prefix: str) -> str:
    """`prefix`, numbered if a scope of that name has been opened in the current one."""
    taken, current = variable_store().scopes.taken, get_variable_scope()
    name, number = prefix, 0
    while current.full_name(name) in taken:
        number += 1
        name = f"{prefix}_{number}"
    return name


def _nested_getter(inner: Callable[..., Any], outer: Callable[..., Any] | None) -> Any:
    if outer is None:
        return inner

    def nested(getter: Any, *args: Any, **kwargs: Any) -> Any:
        return inner(functools.partial(outer, getter), *args, **kwargs)

    return nested


@contextlib.contextmanager
def pure_variable_scope(
    name_or_scope: Any,
    reuse: Any = None,
    custom_getter: Any = None,
    old_name_scope: str | None = None,
    **defaults: Any,
) -> Iterator[VariableScope]:
    """A variable scope that leaves the names of ops alone."""
    scopes, outer = variable_store().scopes, get_variable_scope()
    by_object = isinstance(name_or_scope, VariableScope)
    scope = copy.copy(name_or_scope if by_object else outer)
    if not by_object:
        scope._name = outer.full_name(name_or_scope)
        scope._name_scope = name_or_scope if old_name_scope is None else old_name_scope
    if reuse:
        scope._set_reuse(reuse)
    elif reuse is not None and by_object and scope.reuse is True:
        scope._ask_for_no_reuse()
    if custom_getter is not None:
        scope._custom_getter = _nested_getter(custom_getter, scope.custom_getter)
    vars(scope).update({f"_{key}": each for key, each in defaults.items() if each is not None})

    scopes.taken.add(scope.name)
    taken_before = set(scopes.taken) if by_object else None
    scopes.current = scope
    try:
        yield scope
    finally:
        scopes.current = outer
        # Default names below start again at the next entry, which is what lets them be reused.
        if taken_before is None:
            below = scope.name + "/"
            scopes.taken -= {name for name in scopes.taken if name.startswith(below)}
        else:
            scopes.taken = taken_before


class variable_scope(contextlib.ContextDecorator):
    """Opens a scope below the current one, or jumps to the one that an object describes."""

    def __init__(
        self,
        name_or_scope: Any,
        default_name: str | None = None,
        values: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: Any = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: Any = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        if name_or_scope is None and default_name is None:
            raise TypeError("If default_name is None then name_or_scope is required")
        if not isinstance(name_or_scope, VariableScope | str | None):
            raise TypeError(
                "VariableScope: name_or_scope must be a string or VariableScope, "
                f"not {name_or_scope!r}."
            )
        is_plain = reuse is None or reuse is AUTO_REUSE or isinstance(reuse, bool)
        if not (is_plain or releases.REUSE_IS_ANY_TRUTH_VALUE.accepted):
            raise ValueError(
                f"The reuse parameter must be True or False or None or AUTO_REUSE, not {reuse!r}."
            )
        if name_or_scope is None and reuse:
            raise ValueError(
                "reuse=True cannot be used without a name_or_scope: a default name is always a "
                "new one. Give the scope the name that it had when its variables were made."
            )
        if not isinstance(auxiliary_name_scope, bool):
            raise TypeError(
                f"The auxiliary_name_scope must be `True` or `False`, not {auxiliary_name_scope!r}."
            )
        self._name_or_scope = name_or_scope
        self._default_name = default_name
        self._values = values
        self._names_ops = auxiliary_name_scope
        self._settings = {
            "reuse": reuse if is_plain else bool(reuse),
            "initializer": initializer,
            "regularizer": regularizer,
            "caching_device": caching_device,
            "partitioner": partitioner,
            "custom_getter": custom_getter,
            "dtype": dtype,
            "use_resource": use_resource,
            "constraint": constraint,
        }
        self._op_prefix: str | None = None
        self._entered: list[contextlib.ExitStack] = []

    def __enter__(self) -> VariableScope:
        with contextlib.ExitStack() as stack:
            if self._values is not None:
                stack.enter_context(graph_of(self._values).as_default())
            target = self._name_or_scope
            if target is None:
                target = unique_scope_name(str(self._default_name))
            label = self._name_scope_label()
            if label or not self._names_ops:
                self._op_prefix = stack.enter_context(name_scope(label))
            scope = stack.enter_context(
                pure_variable_scope(target, old_name_scope=self._op_prefix, **self._settings)
            )
            self._entered.append(stack.pop_all())
        return scope

    def __exit__(self, *error: Any) -> None:
        self._entered.pop().close()

    def _name_scope_label(self) -> str | None:
        if not self._names_ops:
            current = get_default_graph().get_name_scope()
            return current and current + "/"
        if isinstance(self._name_or_scope, VariableScope):
            return self._name_or_scope.name.split("/")[-1]
        return self._default_name if self._name_or_scope is None else self._name_or_scope


def variable_op_scope(
    values: Any, name_or_scope: Any, default_name: str | None = None, *args: Any, **kwargs: Any
) -> variable_scope:
    return variable_scope(name_or_scope, default_name, values, *args, **kwargs)
