"""KerasLayer: a callable that makes its variables on first use and owns them."""

import contextvars
import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import (
    Graph,
    Tensor,
    TensorShape,
    colocate_with,
    convert_to_tensor,
    graph_of,
    has_dtype,
    init_scope,
    name_scope,
)
from evergraph.keras import constraints, initializers, lookup, regularizers, state
from evergraph.keras.layers.calls import (
    Called,
    LayerCall,
    downstream,
    give_masks,
    map_leaves,
    masks_of,
    reached_from,
    shapes_of,
)
from evergraph.keras.layers.input_spec import check_inputs
from evergraph.saving.object_checkpoints import is_tracked
from evergraph.variables import PartitionedVariable, Variable, VariableSynchronization

# What the enclosing layer was called with, which the layers inside it inherit.
_training: contextvars.ContextVar[Any] = contextvars.ContextVar("training", default=None)
# How an initializer is asked for a value. Keras 2.2's layers have their own way.
initializing: contextvars.ContextVar[Callable[..., Any]] = contextvars.ContextVar(
    "initializing", default=lambda initializer, shape, dtype: initializer(shape, dtype=dtype)
)
_BOOKKEEPING = {"_carried", "_layers", "_non_trainable_weights", "_trainable_weights"}
_OPTIONS = {
    "activity_regularizer",
    "autocast",
    "batch_input_shape",
    "batch_size",
    "input_dim",
    "input_shape",
}


def snake_case(name: str) -> str:
    words = re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z0-9]+)", r"\1_\2", name))
    return "private" * name.startswith("_") + words.lower()


@functools.lru_cache(1024)
def _parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def parameters_of(function: Callable[..., Any]) -> list[str]:
    method = getattr(function, "__func__", None)
    return _parameters(method)[1:] if method else list(inspect.signature(function).parameters)


def _takes(function: Callable[..., Any], keyword: str) -> bool:
    return keyword in parameters_of(function) or bool(inspect.getfullargspec(function).varkw)


def held_in(value: Any, depth: int = 4) -> Iterator[Any]:
    if isinstance(value, KerasLayer | Variable | PartitionedVariable):
        yield from value if isinstance(value, PartitionedVariable) else [value]
    elif depth and isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from held_in(item, depth - 1)


def _unique(items: Any) -> list[Any]:
    return list({id(each): each for each in items}.values())


class KerasLayer(Called):
    """Subclasses define `build` and `call`. Layers and variables kept as attributes are owned."""

    input_spec: Any = None
    supports_masking = False
    stateful = False
    dynamic = False
    built = False
    _uses_variable_scope = False  # As tf.layers' do.
    _lists_attributes = True  # Whether a variable is a weight just by being an attribute.
    # Keywords that Keras's class inherits and takes, to no effect.
    unused_options: tuple[str, ...] = ()

    def __init__(
        self, trainable: Any = True, name: Any = None, dtype: Any = None, dynamic: Any = False,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        self._initial_weights = kwargs.pop("weights", None)
        if unknown := kwargs.keys() - _OPTIONS - set(self.unused_options):
            raise TypeError("Keyword argument not understood:", min(unknown))
        if dynamic:
            raise ValueError(
                "A dynamic layer needs eager execution, which Evergraph does not have."
            )
        self._trainable = trainable
        self._dtype = None if dtype is None else dtypes.as_dtype(dtype).base_dtype.name
        self._trainable_weights: list[Any] = []
        self._non_trainable_weights: list[Any] = []
        # Each loss or update, with whether it depends on the inputs of a call.
        self._own_losses: list[tuple[Any, bool]] = []
        self._own_updates: list[tuple[Any, bool]] = []
        self._own_metrics: list[tuple[str, Tensor]] = []
        self._calls: list[LayerCall] = []
        self._outbound_nodes: list[LayerCall] = []
        self._in_call: Any = None  # The arguments of the call in progress.
        self._set_name(name)
        self.activity_regularizer = regularizers.get(kwargs.get("activity_regularizer"))
        self._batch_input_shape = kwargs.get("batch_input_shape")
        if "input_dim" in kwargs:
            kwargs.setdefault("input_shape", [kwargs["input_dim"]])
        if kwargs.get("input_shape") is not None and self._batch_input_shape is None:
            self._batch_input_shape = (kwargs.get("batch_size"), *kwargs["input_shape"])

    def _set_name(self, name: Any) -> None:
        self._name = name or state.numbered(snake_case(type(self).__name__))

    name = property(lambda self: self._name)
    dtype = property(lambda self: self._dtype)

    @property
    def trainable(self) -> Any:
        return self._trainable

    @trainable.setter
    def trainable(self, value: Any) -> None:
        for layer in self._family():
            layer._trainable = value

    def build(self, input_shape: Any) -> None:
        self.built = True

    def call(self, *args: Any, **kwargs: Any) -> Any:
        return args[0]

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        return self(inputs, *args, **kwargs)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if "_calls" not in vars(self):
            raise RuntimeError(
                f"{type(self).__name__}.__init__ must call super().__init__() before it is used."
            )
        with graph_of(nest.flatten(inputs)).as_default(), name_scope(self._name_scope()):
            inputs = map_leaves(self._as_input, inputs)
            check_inputs(self.input_spec, inputs, self.name)
            self._build_once(inputs)
            outputs = self._run(inputs, args, dict(kwargs))
            if self.activity_regularizer is not None:
                self._regularize_activity(outputs)
        if not self._calls:
            self._adopt_variables()
        self._calls.append(LayerCall(self, inputs, args, kwargs, outputs))
        if self._initial_weights is not None:
            weights, self._initial_weights = self._initial_weights, None
            self.set_weights(weights)
        return self._record(self._calls[-1])

    def _name_scope(self) -> str:
        return self.name

    def _as_input(self, value: Any) -> Any:
        return convert_to_tensor(value) if isinstance(value, np.ndarray | int | float) else value

    def _build_once(self, inputs: Any) -> None:
        if self.built:
            return
        first = next(filter(has_dtype, nest.flatten(inputs)), None)
        if self._dtype is None and first is not None:
            self._dtype = first.dtype.base_dtype.name
        self.build(self._build_shapes(inputs))
        self.built = True

    def _build_shapes(self, inputs: Any) -> Any:
        return shapes_of(inputs)

    def _run(self, inputs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        names = parameters_of(self.call)
        by_position = dict(zip(names[1:], args))
        training = by_position.get("training", kwargs.get("training"))
        training = _training.get() if training is None else training
        if training is None and isinstance(state.graph_state().phase, int):
            training = bool(state.graph_state().phase)
        if training is not None and "training" in names and "training" not in by_position:
            kwargs["training"] = training
        elif "training" in kwargs and not _takes(self.call, "training"):
            del kwargs["training"]  # It still reaches the layers inside this one.
        mask = by_position.get("mask", kwargs.get("mask"))
        if mask is None and any(hasattr(x, "_keras_mask") for x in nest.flatten(inputs)):
            mask = masks_of(inputs)
            if "mask" in names and "mask" not in by_position:
                kwargs["mask"] = mask
        token, self._in_call = _training.set(training), (inputs, args, kwargs)
        try:
            outputs = self.call(inputs, *args, **kwargs)
        finally:
            _training.reset(token)
            self._in_call = None
        if outputs is None:
            raise ValueError(
                "A layer's `call` method should return a Tensor or a list of Tensors, not None "
                f"(layer: {self.name})."
            )
        outputs = self._distinct_from(inputs, outputs)
        give_masks(outputs, self._output_masks(inputs, mask))
        return outputs

    def _distinct_from(self, inputs: Any, outputs: Any) -> Any:
        """A Keras tensor that is passed through becomes another, to have its own call and mask."""
        given = nest.flatten(inputs)
        if not any(hasattr(x, "_keras_call") for x in given):
            return outputs
        passed = {id(x) for x in given if isinstance(x, Tensor)}
        return map_leaves(
            lambda y: ops.identity(y, f"{self.name}/Identity") if id(y) in passed else y, outputs
        )

    def _output_masks(self, inputs: Any, mask: Any) -> Any:
        return self.compute_mask(inputs, mask)

    def _record(self, call: LayerCall) -> Any:
        """Marks each output with the call that made it."""
        call.mark_outputs()
        return call.outputs

    def _regularize_activity(self, outputs: Any) -> None:
        with name_scope("ActivityRegularizer"):
            for y in nest.flatten(outputs):
                loss = self.activity_regularizer(y)
                self.add_loss(loss / ops.cast(ops.shape(y)[0], loss.dtype), inputs=True)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask if self.supports_masking else None

    def compute_output_shape(self, input_shape: Any) -> Any:
        """Found by calling a copy of the layer in a scratch graph."""

        def holders(shape: Any) -> Any:
            if isinstance(shape, list | tuple) and any(
                isinstance(each, list | tuple | TensorShape) for each in shape
            ):
                return [holders(each) for each in shape]
            return ops.placeholder(self.dtype or state.floatx(), shape)

        # A subclass of a stock layer has that layer's shapes, unless it states its own.
        stock = (x for x in type(self).__mro__ if x.__module__.startswith("evergraph.keras."))
        kind: Any = next((each for each in stock if hasattr(each, "settings")), type(self))
        with Graph().as_default():
            return shapes_of(kind.from_config(kind.get_config(self))(holders(input_shape)))

    def add_weight(
        self, name: Any = None, shape: Any = None, dtype: Any = None, initializer: Any = None,
        regularizer: Any = None, trainable: Any = None, constraint: Any = None,
        partitioner: Any = None, use_resource: Any = None,
        synchronization: Any = VariableSynchronization.AUTO, aggregation: Any = None,
        **kwargs: Any,
    ) -> Any:  # fmt: skip
        if unknown := kwargs.keys() - {"collections"}:
            raise TypeError("Unknown keyword argument:", min(unknown))
        if trainable is None:
            trainable = synchronization != VariableSynchronization.ON_READ
        variable, is_new = self._make_variable(
            name,
            TensorShape(() if shape is None else shape),
            dtypes.as_dtype(dtype or self.dtype or state.floatx()).base_dtype,
            initializers.get(initializer),
            partitioner,
            trainable=bool(trainable and self.trainable),
            constraint=constraints.get(constraint),
            use_resource=use_resource,
            synchronization=synchronization,
            aggregation=aggregation,
            **kwargs,
        )
        if is_new and regularizer is not None:
            for part in variable if isinstance(variable, PartitionedVariable) else [variable]:
                with init_scope(), colocate_with(part), name_scope(f"{name}/Regularizer"):
                    loss = regularizers.get(regularizer)(part)
                self._keep_losses(loss, False)
        # A custom getter may have frozen it.
        is_frozen = self.trainable and getattr(variable, "trainable", True) is False
        kept = (
            self._trainable_weights if trainable and not is_frozen else self._non_trainable_weights
        )
        kept.extend(variable if isinstance(variable, PartitionedVariable) else [variable])
        return variable

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        return self.add_weight(*args, **kwargs)

    def _make_variable(
        self, name: Any, shape: TensorShape, dtype: dtypes.DType, initializer: Any,
        partitioner: Any, **options: Any,
    ) -> tuple[Any, bool]:  # fmt: skip
        """The variable, and whether it did not exist before."""
        if partitioner:
            raise ValueError("A Keras layer cannot partition its variables; a tf.layers one can.")
        if initializer is None:
            initializer = initializers.get("glorot_uniform" if dtype.is_floating else "zeros")
        if isinstance(initializer, type):
            initializer = initializer()
        options["use_resource"] = options["use_resource"] is not False
        variable = Variable(
            lambda: initializing.get()(initializer, shape.as_list(), dtype),
            name=name,
            dtype=dtype,
            **options,
        )
        state.graph_state().unchecked_variables.append(variable)
        return variable, True

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        self._keep_losses(losses, inputs is not None)

    def _keep_losses(self, losses: Any, conditional: bool) -> None:
        for loss in nest.flatten(losses):
            if (loss := loss() if callable(loss) else loss) is not None:
                loss = convert_to_tensor(loss)
                self._own_losses.append((loss, conditional or self._follows_from_call(loss)))

    def _follows_from_call(self, item: Any) -> bool:
        return bool(self._in_call) and getattr(item, "op", item) in downstream(self._in_call)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        for update in updates if isinstance(updates, list | tuple) else [updates]:
            update = update() if callable(update) else update
            update = ops.assign(*update) if isinstance(update, tuple) else update
            conditional = inputs is not None or self._follows_from_call(update)
            self._own_updates.append((update, conditional))

    def add_metric(self, value: Any, aggregation: Any = None, name: Any = None) -> None:
        if not hasattr(value, "_metric_obj") and (aggregation != "mean" or name is None):
            raise ValueError(
                '`add_metric` needs a `name` and aggregation="mean", or a Metric\'s result.'
            )
        self._own_metrics.append((name, convert_to_tensor(value)))

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """A layer owns its attributes."""
        if vars(self).get(name, trackable) is not trackable and not overwrite:
            raise ValueError(f"This layer already tracks another under the name {name!r}.")
        vars(self)[name] = trackable
        return trackable

    def _checkpoint_children(self) -> dict[str, Any]:
        held = {
            key: x for key, x in vars(self).items() if key not in _BOOKKEEPING and is_tracked(x)
        }
        added = self._trainable_weights + self._non_trainable_weights
        return held | {name: x for x in added if (name := x.op.name.rpartition("/")[2]) not in held}

    def _members(self) -> list[Any]:
        return [each for value in list(vars(self).values()) for each in held_in(value)]

    def _family(self, frozen_too: bool = True) -> list["KerasLayer"]:
        """This layer, then those that it holds, depth first."""
        found: dict[int, KerasLayer] = {}
        pending = [self]
        while pending:
            layer = pending.pop()
            if id(layer) not in found and (frozen_too or layer.trainable):
                found[id(layer)] = layer
                pending += reversed([x for x in layer._members() if isinstance(x, KerasLayer)])
        return list(found.values())

    def _adopt_variables(self) -> list[Variable]:
        """Those that are only attributes. Keras initializes them too."""
        added = {id(each) for each in self._trainable_weights + self._non_trainable_weights}
        held = [x for x in self._members() if isinstance(x, Variable) and id(x) not in added]
        for variable in held:
            if not hasattr(variable, "_is_adopted"):
                vars(variable)["_is_adopted"] = True
                state.graph_state(variable.graph).unchecked_variables.append(variable)
        return held

    def _own_weights(self) -> tuple[list[Any], list[Any]]:
        held = self._adopt_variables() if self._lists_attributes else []
        return (
            self._trainable_weights + [each for each in held if each.trainable],
            self._non_trainable_weights + [each for each in held if not each.trainable],
        )

    @property
    def trainable_weights(self) -> list[Any]:
        return _unique(v for layer in self._family(False) for v in layer._own_weights()[0])

    @property
    def non_trainable_weights(self) -> list[Any]:
        trained = set(map(id, self.trainable_weights))
        every = (v for layer in self._family() for group in layer._own_weights() for v in group)
        return _unique(v for v in every if id(v) not in trained)

    @property
    def weights(self) -> list[Any]:
        return self.trainable_weights + self.non_trainable_weights

    variables = property(lambda self: self.weights)
    trainable_variables = property(lambda self: self.trainable_weights)
    non_trainable_variables = property(lambda self: self.non_trainable_weights)
    submodules = property(lambda self: tuple(self._family()[1:]))

    def _loss_entries(self) -> list[tuple[Any, bool]]:
        return [entry for layer in self._family() for entry in layer._own_losses]

    def _update_entries(self, stateful_only: bool = False) -> list[tuple[Any, bool]]:
        training = set() if stateful_only else set(map(id, self._family(frozen_too=False)))
        active = [layer for layer in self._family() if layer.stateful or id(layer) in training]
        return [entry for layer in active for entry in layer._own_updates]

    losses = property(lambda self: [loss for loss, _ in self._loss_entries()])
    updates = property(lambda self: [update for update, _ in self._update_entries()])

    def get_losses_for(self, inputs: Any) -> list[Any]:
        return reached_from(inputs, self._loss_entries())

    def get_updates_for(self, inputs: Any) -> list[Any]:
        return reached_from(inputs, self._update_entries())

    def count_params(self) -> int:
        if not self.built:
            raise ValueError(f"You tried to call `count_params` on {self.name}, which isn't built.")
        return sum(each.shape.num_elements() for each in self.weights)

    def _weights_as_listed(self) -> list[Any]:
        return self.weights

    def get_weights(self) -> list[Any]:
        return state.batch_get_value(self._weights_as_listed())

    def set_weights(self, weights: Any) -> None:
        own = self._weights_as_listed()
        if len(own) != len(weights):
            raise ValueError(
                f'You called `set_weights(weights)` on layer "{self.name}" with a weight list of '
                f"length {len(weights)}, but the layer was expecting {len(own)} weights."
            )
        for variable, value in zip(own, weights):
            if not variable.shape.is_compatible_with(np.shape(value)):
                raise ValueError(
                    f"Layer weight shape {variable.shape} not compatible with provided weight "
                    f"shape {np.shape(value)}"
                )
        state.batch_set_value(zip(own, weights))

    def get_config(self) -> dict[str, Any]:
        config = {"name": self.name, "trainable": self.trainable, "dtype": self.dtype}
        if self._batch_input_shape is not None:
            config["batch_input_shape"] = self._batch_input_shape
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        with lookup.CustomObjectScope(custom_objects):
            return cls(**config)
