"""RNNCell: one step of a recurrence, and where its variables live."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest, releases
from evergraph.graph import (
    Graph,
    Operation,
    Tensor,
    TensorShape,
    convert_to_tensor,
    is_tensor,
    name_scope,
)
from evergraph.keras.layers.calls import map_leaves
from evergraph.nn.rnn.naming import named
from evergraph.nn.scoped_layer import Layer
from evergraph.ops.arrays.common import size_along
from evergraph.variables import (
    AUTO_REUSE,
    PartitionedVariable,
    Variable,
    VariableScope,
    get_variable_scope,
    variable_scope,
)


def depth_of(shape: Any) -> int:
    depth = TensorShape(shape)[-1].value
    if depth is None:
        raise ValueError(
            f"Expected inputs.shape[-1] to be known, saw shape: {shape}. A cell needs it to make "
            "its variables; give it with set_shape or tf.reshape."
        )
    return depth


def zero_state_tensors(state_size: Any, batch_size: Any, dtype: Any) -> Any:
    def sizes(value: Any) -> list[Any]:
        if is_tensor(value):
            value = ops.cast(value, dtypes.int32)
            return [value] if value.shape.rank in (0, None) else ops.unstack(value)
        if value is None or None in (known := TensorShape(value).as_list()):
            raise ValueError(
                f"zero_state needs known sizes, but was given {value}. For a batch size that "
                "varies, pass tf.shape(inputs)[0]."
            )
        return known

    return map_leaves(lambda size: ops.zeros(sizes(batch_size) + sizes(size), dtype), state_size)


def assert_like_rnncell(cell_name: str, cell: Any) -> None:
    def has(name: str) -> bool:
        return hasattr(type(cell), name) or hasattr(cell, name)

    faults = [f"'{n}' property is missing" for n in ("output_size", "state_size") if not has(n)]
    if not (has("zero_state") or has("get_initial_state")):
        faults.append("either 'zero_state' or 'get_initial_state' method is required")
    if not callable(cell):
        faults.append("is not callable")
    if faults or isinstance(cell, type):
        why = ", ".join(faults) or "it is a class, not an instance"
        raise TypeError(f"The argument {cell_name!r} ({cell}) is not an RNNCell: {why}.")


def takes_input_size(position: int) -> Callable[[Any], Any]:
    """Lets a constructor take the `input_size` that early releases had at this position."""

    def decorate(constructor: Any) -> Any:
        @functools.wraps(constructor)
        def construct(self: Any, *args: Any, **kwargs: Any) -> None:
            if releases.CELLS_TAKE_INPUT_SIZE.accepted:
                kwargs.pop("input_size", None)
                given = args[position] if len(args) > position else False
                is_size = type(given) is int and given > 1
                if is_size or (releases.CELLS_TAKE_INPUT_SIZE.meant and type(given) is not bool):
                    args = args[:position] + args[position + 1 :]
            constructor(self, *args, **kwargs)

        # Programs check their settings against `getargspec`, which does not look through wraps.
        vars(construct)["__signature__"] = inspect.signature(constructor)
        return construct

    return decorate


class Assignable:
    """A property that an instance may replace: early cells had no attributes to collide with."""

    def __init__(self, getter: Any) -> None:
        self.fget = getter

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else self.fget(instance)


class RNNCell(Layer):
    """Subclasses give `state_size`, `output_size`, and either `call` or `__call__`.

    A cell keeps the variables of its first call. Early releases looked them up in the caller's
    scope at each call, and so does a cell here once it is used as only those releases allowed.
    """

    # Whether the variables' shapes depend on the depth of the input.
    _takes_one_depth = False
    _first_depth: int | None = None
    _follows_scope = False
    _caller_scope: Any = None
    _scopes_used: frozenset[str] = frozenset()
    _tracks_variables = True

    @Assignable
    def state_size(self) -> Any:
        raise NotImplementedError(f"Abstract method: {type(self).__name__} needs a state_size.")

    @Assignable
    def output_size(self) -> Any:
        raise NotImplementedError(f"Abstract method: {type(self).__name__} needs an output_size.")

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with name_scope(f"{type(self).__name__.lstrip('_')}ZeroState", values=[batch_size]):
            return zero_state_tensors(self.state_size, batch_size, dtype)

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        if inputs is not None:
            inputs = convert_to_tensor(nest.flatten(inputs)[0], name="inputs")
            known = inputs.shape[0].value
            if isinstance(batch_size, int) and known not in (None, batch_size):
                raise ValueError(
                    f"batch size from input tensor is different from the input param: {known} and "
                    f"{batch_size}."
                )
            batch_size, dtype = size_along(inputs, 0), dtype or inputs.dtype
        if batch_size is None or dtype is None:
            raise ValueError(
                "batch_size and dtype cannot be None while constructing initial state: "
                f"batch_size={batch_size}, dtype={dtype}"
            )
        return self.zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        if "_calls" not in vars(self):
            Layer.__init__(self)
        self._notice_depth(inputs)
        if self._follows_scope or releases.CELLS_FOLLOW_THE_SCOPE.meant:
            self._move_to(scope)
        elif self._scope is None:
            if self._tracks_variables:
                here = get_variable_scope()
                with variable_scope(here, custom_getter=self._track, auxiliary_name_scope=False):
                    self._set_scope(scope)
            self._set_scope(scope)
            self._scopes_used = frozenset([self.scope_name])
        return super().__call__(inputs, state, **kwargs)

    def _notice_depth(self, inputs: Any) -> None:
        if not (self._takes_one_depth and isinstance(inputs, Tensor)):
            return
        depth = inputs.shape[-1].value
        self._first_depth = self._first_depth or depth
        if depth not in (None, self._first_depth) and releases.CELLS_FOLLOW_THE_SCOPE.accepted:
            for cell in self._family():
                vars(cell)["_follows_scope"] = True

    def _early_scope_name(self) -> str:
        builtin = next(c for c in type(self).__mro__ if c.__module__.startswith("evergraph."))
        return named(self._base_name, builtin.__name__ if type(self) is builtin else None)

    def _move_to(self, scope: Any) -> None:
        self._caller_scope = get_variable_scope()
        with variable_scope(scope or self._early_scope_name()) as opened:
            is_back = opened.name in self._scopes_used and not opened.reuse
            shares = is_back and not releases.CELLS_FOLLOW_THE_SCOPE.enforced
            with variable_scope(opened, reuse=AUTO_REUSE if shares else None) as self._scope:
                pass
        self._scopes_used |= {opened.name}
        self.built = False

    def _track(self, getter: Any, *args: Any, **kwargs: Any) -> Any:
        variable = getter(*args, **kwargs)
        for part in variable if isinstance(variable, PartitionedVariable) else [variable]:
            if isinstance(part, Variable):
                kept = self._trainable_weights if part.trainable else self._non_trainable_weights
                if not any(part is each for each in kept):
                    kept.append(part)
        return variable

    def _weight(self, name: str, shape: Any, initializer: Any = None, **options: Any) -> Any:
        """A variable, under the name that the program's release gave it."""
        return self.add_weight(named(name), shape, initializer=initializer, **options)

    def __deepcopy__(self, memo: dict[int, Any]) -> "RNNCell":
        """A copy that shares the parts of the graph that this cell refers to."""
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update({key: _copied(value, memo) for key, value in vars(self).items()})
        return twin


for _name in ("name", "dtype", "weights", "variables", "input", "output", "input_shape", "losses"):
    setattr(RNNCell, _name, Assignable(getattr(Layer, _name).fget))


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    if isinstance(value, RNNCell):
        return copy.deepcopy(value, memo)
    if type(value) in (list, tuple):
        return type(value)(_copied(each, memo) for each in value)
    if type(value) is dict:
        return {key: _copied(each, memo) for key, each in value.items()}
    shared = is_tensor(value) or isinstance(value, Graph | Operation | VariableScope)
    return value if shared or hasattr(value, "__dict__") else copy.deepcopy(value, memo)


def unused_copy(cell: Any) -> Any:
    """A cell like this one that has yet to choose its variables."""
    twin = copy.deepcopy(cell)
    if isinstance(twin, RNNCell):
        originals = set(map(id, cell._family()))
        for each in twin._family():
            if id(each) not in originals and "_calls" in vars(each):
                vars(each).update(_scope=None, built=False, _first_depth=None)
                vars(each).update(_trainable_weights=[], _non_trainable_weights=[])
    return twin


class LayerRNNCell(RNNCell):
    """A cell that makes its variables in `build`."""

    _tracks_variables = False
