"""Layer: the base of tf.layers and of RNN cells. Its variables live in a variable scope."""

from typing import Any

from evergraph.base import dtypes, nest
from evergraph.graph import GraphKeys, TensorShape, add_to_collection, graph_of, name_scope
from evergraph.keras import state
from evergraph.keras.layers.calls import LayerCall
from evergraph.keras.layers.keras_layer import KerasLayer, parameters_of, snake_case
from evergraph.variables import (
    PartitionedVariable,
    VariableScope,
    VariableSynchronization,
    get_variable,
    get_variable_scope,
    variable_scope,
)
from evergraph.variables.state import variable_store


class Layer(KerasLayer):
    """Takes its scope at the first call, and adds its losses and updates to the collections.

    `_scope` names the scope outright, where `name` is only a default that may get a number.
    `_reuse` is the scope's `reuse`.
    """

    _uses_variable_scope = True

    def __init__(
        self, trainable: Any = True, name: Any = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        scope, self._reuse = kwargs.pop("_scope", None), kwargs.pop("_reuse", None)
        super().__init__(trainable, name, dtype, **kwargs)
        self._scope: Any = None
        self._current_scope: Any = None
        if scope:
            with variable_scope(scope) as self._scope:
                pass

    def _set_name(self, name: Any) -> None:
        name = name.name if isinstance(name, VariableScope) else name
        self._base_name = name or snake_case(type(self).__name__)
        self._name = name or state.numbered(self._base_name, get_variable_scope().name)

    def _set_scope(self, scope: Any = None) -> None:
        if self._scope is None:
            named = self._base_name if scope is None and self._reuse else scope
            with variable_scope(named, self._base_name) as self._scope:
                pass

    def _reentered(self) -> variable_scope:
        reuse = self.built or self._reuse or None
        return variable_scope(self._scope, reuse=reuse, auxiliary_name_scope=False)

    def _name_scope(self) -> str:
        return self._scope.original_name_scope

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError(
                f'No name available for layer scope because the layer "{self.name}" has not been '
                "used yet. It is settled by the first call."
            )
        return self._scope.name

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        with graph_of(nest.flatten(inputs)).as_default():
            self._set_scope(kwargs.pop("scope", None))
            with self._reentered() as self._current_scope:
                if "scope" in parameters_of(self.call)[1 + len(args) :]:
                    kwargs["scope"] = self._current_scope
                return super().__call__(inputs, *args, **kwargs)

    def _record(self, call: LayerCall) -> Any:
        # An unrolled cell is called thousands of times, and only the first call is asked about.
        del self._calls[2:]
        return call.outputs

    def add_weight(  # type: ignore[override]
        self, name: Any, shape: Any, dtype: Any = None, initializer: Any = None,
        regularizer: Any = None, trainable: Any = None, constraint: Any = None,
        use_resource: Any = None, synchronization: Any = VariableSynchronization.AUTO,
        aggregation: Any = None, partitioner: Any = None, **kwargs: Any,
    ) -> Any:  # fmt: skip
        self._set_scope()
        with self._reentered(), name_scope(self._name_scope()):
            return super().add_weight(
                name, shape, dtype, initializer, regularizer, trainable, constraint, partitioner,
                use_resource, synchronization, aggregation, **kwargs,
            )  # fmt: skip

    def _make_variable(
        self, name: Any, shape: TensorShape, dtype: dtypes.DType, initializer: Any,
        partitioner: Any, **options: Any,
    ) -> tuple[Any, bool]:  # fmt: skip
        before = len(variable_store().by_op)
        variable = get_variable(name, shape, dtype, initializer, partitioner=partitioner, **options)
        is_new = len(variable_store().by_op) > before
        parts = variable if isinstance(variable, PartitionedVariable) else [variable]
        if is_new:
            state.graph_state().unchecked_variables += [
                x for x in parts if hasattr(x, "initializer")
            ]
        return variable, is_new

    def _keep_losses(self, losses: Any, conditional: bool) -> None:
        count = len(self._own_losses)
        super()._keep_losses(losses, conditional)
        for loss, _ in self._own_losses[count:]:
            add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        count = len(self._own_updates)
        super().add_update(updates, inputs)
        for update, _ in self._own_updates[count:] if self.trainable or self.stateful else ():
            add_to_collection(GraphKeys.UPDATE_OPS, update)
