"""Templates: functions that make their variables at the first call, and share them after."""

import functools
from collections.abc import Callable
from typing import Any

from evergraph.graph import GraphKeys, get_collection, get_collection_ref
from evergraph.variables.scopes import (
    VariableScope,
    pure_variable_scope,
    unique_scope_name,
    variable_scope,
)


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> "Template":
    function = functools.partial(func_, **kwargs) if kwargs else func_
    return Template(name_, function, create_scope_now_, unique_name_, custom_getter_)


class Template:
    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        create_scope_now: bool = False,
        unique_name: str | None = None,
        custom_getter: Any = None,
    ) -> None:
        if name is None:
            raise ValueError("name cannot be None.")
        self.name, self.func = name, func
        self._unique_name, self._custom_getter = unique_name, custom_getter
        self._variables_created = False
        self.variable_scope: VariableScope | None = None
        if create_scope_now:
            label = unique_name or unique_scope_name(name)
            with pure_variable_scope(label, custom_getter=custom_getter) as self.variable_scope:
                pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.variable_scope is None:
            getter = self._custom_getter
            with variable_scope(self._unique_name, self.name, custom_getter=getter) as scope:
                self.variable_scope = scope
                return self._run(args, kwargs)
        with variable_scope(self.variable_scope, reuse=self._variables_created or None):
            return self._run(args, kwargs)

    def _run(self, args: Any, kwargs: Any) -> Any:
        trainable = get_collection_ref(GraphKeys.TRAINABLE_VARIABLES)
        count, is_repeat = len(trainable), self._variables_created
        result = self.func(*args, **kwargs)
        self._variables_created = True
        if is_repeat and (new := trainable[count:]):
            raise ValueError(
                "Trainable variable created when calling a template after the first time: "
                f"{new}. It was made at:\n{new[0].call_site}\nUse tf.get_variable there, since "
                "tf.Variable never shares."
            )
        return result

    @property
    def var_scope(self) -> VariableScope | None:
        return self.variable_scope

    @property
    def variable_scope_name(self) -> str | None:
        if self.variable_scope is None:
            return None
        name = self.variable_scope.name
        return name if not name or name.endswith("/") else name + "/"

    def _collected(self, key: str) -> list[Any]:
        return get_collection(key, self.variable_scope_name) if self._variables_created else []

    trainable_variables = property(lambda self: self._collected(GraphKeys.TRAINABLE_VARIABLES))
    global_variables = property(lambda self: self._collected(GraphKeys.GLOBAL_VARIABLES))
    local_variables = property(lambda self: self._collected(GraphKeys.LOCAL_VARIABLES))
    variables = property(lambda self: self.global_variables + self.local_variables)

    @property
    def non_trainable_variables(self) -> list[Any]:
        trainable = set(self.trainable_variables)
        return [each for each in self.global_variables if each not in trainable]

    weights = variables
    trainable_weights = trainable_variables
    non_trainable_weights = non_trainable_variables
