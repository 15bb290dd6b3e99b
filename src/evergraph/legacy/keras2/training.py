"""Keras 2.2's models and optimizers, where they differ from tf.keras's."""

import importlib
import inspect
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.graph import control_dependencies, convert_to_tensor
from evergraph.keras import optimizers as builtin, renamed, state
from evergraph.keras.layers.calls import downstream
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.settings import bound, signature_of
from evergraph.keras.metrics import (
    MeanMetricWrapper,
    Metric,
    binary_accuracy as thresholded_accuracy,
)
from evergraph.keras.models import hdf5, model, sequential
from evergraph.legacy.keras2.layers import stand_in
from evergraph.legacy.keras2.metrics import (
    FunctionOfBatches,
    MeanOfBatches,
    StatefulLayer,
    binary_accuracy,
    over_nonzeros,
    with_own_losses,
)

_MOMENTS = {"beta_1": 0.9, "beta_2": 0.999, "epsilon": None}
_ARGUMENTS: dict[Any, dict[str, Any]] = {
    builtin.SGD: {"lr": 0.01, "momentum": 0.0, "decay": 0.0, "nesterov": False},
    builtin.RMSprop: {"lr": 0.001, "rho": 0.9, "epsilon": None, "decay": 0.0},
    builtin.Adagrad: {"lr": 0.01, "epsilon": None, "decay": 0.0, "initial_accumulator_value": 0.0},
    builtin.Adadelta: {"lr": 1.0, "rho": 0.95, "epsilon": None, "decay": 0.0},
    builtin.Adam: {"lr": 0.001, **_MOMENTS, "decay": 0.0, "amsgrad": False},
    builtin.Adamax: {"lr": 0.002, **_MOMENTS, "decay": 0.0},
    builtin.Nadam: {"lr": 0.002, **_MOMENTS, "schedule_decay": 0.004},
}


def _optimizer(cls: Any, arguments: dict[str, Any]) -> Any:
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if "learning_rate" in kwargs:
            kwargs.setdefault("lr", kwargs.pop("learning_rate"))
        others = {key: kwargs.pop(key) for key in kwargs.keys() - arguments.keys()}
        cls.__init__(self, **bound(signature_of(arguments), cls.__name__, args, kwargs), **others)
        self.initial_decay = self._initial_decay
        if _is_before_2_0_7(self):
            self.iterations = self.add_weight("iterations", [])  # A float, in those releases.

    def _clipped(self: Any, grads: list[Any]) -> list[Any]:
        """`clipnorm` bounds all the gradients together. All are dense, so every row moves."""
        grads = [each if each is None else convert_to_tensor(each) for each in grads]
        if norm := vars(self).get("clipnorm"):
            grads = ops.clip_by_global_norm(grads, norm)[0]
        return cls._clipped(self, grads)

    def _steps_taken(self: Any, dtype: Any) -> Any:
        """Reading the count raced with adding to it, and usually lost, except in SGD."""
        return cls._steps_taken(self, dtype) + int(cls is not builtin.SGD)

    def get_updates(self: Any, *args: Any, **kwargs: Any) -> list[Any]:
        """Add-ons replace `K.update` meanwhile, to change or hold back what a step writes."""
        loss, params = _loss_and_params(args, kwargs)
        update = importlib.import_module("evergraph.legacy.keras2.modules").find("backend").update
        if update is renamed.update:
            self.updates = cls.get_updates(self, loss, params)
        else:
            self.updates = _written_through(update, self, loss, params)
        return self.updates

    def get_config(self: Any) -> dict[str, Any]:
        config = cls.get_config(self)
        return config | {"lr": config["learning_rate"]}

    members: dict[str, Any] = {
        each.__name__: each for each in (__init__, _clipped, _steps_taken, get_updates, get_config)
    }
    return type(cls.__name__, (cls,), members | {"__module__": __name__})


def _is_before_2_0_7(optimizer: Any) -> bool:
    """Until then `get_updates` took `params, constraints, loss`."""
    method = getattr(optimizer, "get_updates", None)
    return method is not None and "constraints" in inspect.signature(method).parameters


def _loss_and_params(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    is_old = len(args) + len(kwargs) == 3
    given = dict(zip(("params", "constraints", "loss") if is_old else ("loss", "params"), args))
    constraints = (given := given | kwargs).pop("constraints", None) or {}
    if any(weight.constraint is not each for weight, each in constraints.items()):
        raise ValueError("Give each constraint to its layer, not to `get_updates`.")
    if given.keys() != {"loss", "params"}:
        raise TypeError(f"get_updates() takes `loss` and `params`, not {sorted(given)}")
    return given["loss"], given["params"]


def _written_through(update: Any, optimizer: Any, loss: Any, params: Any) -> list[Any]:
    """Takes the step, puts the old values back, and leaves it to `update` to write the new."""
    grads = optimizer.get_gradients(loss, params)
    optimizer._create_slots(params)
    written = [*params, *(each for each in optimizer.weights if each is not optimizer.iterations)]
    old = [each.read_value() for each in written]
    with control_dependencies(old):
        step = optimizer.apply_gradients(zip(grads, params))
    with control_dependencies([step]):
        new = [each.read_value() for each in written]
    with control_dependencies(new):
        undone = list(map(ops.assign, written, old))
    with control_dependencies(undone):
        return list(map(update, written, new))


OPTIMIZERS = {cls.__name__: _optimizer(cls, arguments) for cls, arguments in _ARGUMENTS.items()}
globals().update(OPTIMIZERS)  # Where pickle looks for them.
OPTIMIZERS |= {name.lower(): cls for name, cls in OPTIMIZERS.items()}


def get_optimizer(identifier: Any) -> Any:
    is_named = isinstance(identifier, str) and identifier.lower() in OPTIMIZERS
    return OPTIMIZERS[identifier.lower()]() if is_named else builtin.get(identifier)


def _unpickled(saved: bytes) -> Any:
    models = importlib.import_module("evergraph.legacy.keras2.modules").find("models")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.h5")).write_bytes(saved)
        return models.load_model(path)


class _Trains:
    _modes_by_size: tuple[str, ...] = ("train", "test")
    _multiplies_weights = False
    _build_objectives = with_own_losses(model.Model._build_objectives)
    # A frozen model leaves its layers' own flags as they are.
    trainable = KerasLayer.trainable.setter(lambda self, value: setattr(self, "_trainable", value))  # type: ignore[attr-defined]
    metrics = property(lambda self: (self._settings and self._settings.metrics) or [])
    metrics_tensors = property(lambda self: self._objective.metrics_tensors)

    weights = KerasLayer.weights  # Those that train come first.

    @property
    def non_trainable_weights(self: Any) -> list[Any]:
        thawed = [] if self.trainable else [w for x in self.layers for w in x.trainable_weights]
        listed = thawed + [w for layer in self.layers for w in layer.non_trainable_weights]
        rest = super().non_trainable_weights  # type: ignore[misc]
        return list(dict.fromkeys(listed + rest))

    def _weights_as_listed(self) -> list[Any]:
        """`get_weights` and `set_weights` go layer by layer."""
        return super().weights  # type: ignore[misc]

    @property
    def uses_learning_phase(self: Any) -> bool:
        phase = state.graph_state(self.outputs[0].graph).phase
        return any(each.op in downstream(phase) for each in self.outputs)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        """A model is pickled, and so copied, as its HDF5 file."""
        if not self._is_graph_network:
            return super().__reduce_ex__(protocol)
        with tempfile.TemporaryDirectory() as folder:
            hdf5.save_model(self, path := Path(folder, "model.h5"))
            return _unpickled, (path.read_bytes(),)

    def __copy__(self) -> Any:
        vars(twin := object.__new__(type(self))).update(vars(self))
        return twin

    def compile(self, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        super().compile(get_optimizer(optimizer), *args, **kwargs)  # type: ignore[misc]

    def _loss_weights_of(self, target: Any) -> Any:
        """The loss is a mean over the steps and samples that count, not over all."""
        return over_nonzeros(target.weights, target.mask, target.sample_weights)

    def _running_mean(self, batch: Any) -> Any:
        return MeanOfBatches().sized_as(batch)

    def _metric_of(self, target: Any, given: Any, is_weighted: bool) -> tuple[Any, Any]:
        if isinstance(given, KerasLayer) and given.stateful and not isinstance(given, Metric):
            return StatefulLayer(given), None
        metric, weights = super()._metric_of(target, given, is_weighted)  # type: ignore[misc]
        if metric is given or type(metric) is not MeanMetricWrapper:
            return metric, weights
        if is_weighted:
            weights = self._loss_weights_of(target)
        elif weights is not None:
            weights = over_nonzeros(ops.cast(weights, metric.dtype), weights)
        function = binary_accuracy if metric._fn is thresholded_accuracy else metric._fn
        return FunctionOfBatches(function, metric.name).sized_as(target.output), weights

    def _optimizer_steps(self: Any, loss: Any, params: list[Any]) -> list[Any]:
        if not _is_before_2_0_7(self.optimizer):
            return super()._optimizer_steps(loss, params)  # type: ignore[misc]
        constraints = {each: each.constraint for each in params if each.constraint}
        return self.optimizer.get_updates(params, constraints, loss)

    def _training_updates(self: Any, view: Any, loss: Any) -> list[Any]:
        """An optimizer that counts the step and then reads the count gets the new one.

        Keras 2.2 leaves the two unordered, and in TensorFlow the count usually came first.
        """
        view.updates = self._updates_of(view, False)  # `compile` settles only the weights.
        first = loss.graph.version
        updates = super()._training_updates(view, loss)  # type: ignore[misc]
        counted: dict[Any, Any] = {}
        for op in loss.graph.all_operations()[first:]:
            if op.block is None and (counts := [counted[x] for x in op.inputs if x in counted]):
                op._add_control_inputs(counts)
            if op.type == "AssignAdd" and op.block is None and op.inputs[0].shape.rank == 0:
                reads = (each for each in op.inputs[0].consumers() if "_alias" in each.attrs)
                counted |= {each.outputs[0]: op for each in reads}
        return updates

    def _run_fit(self: Any, loop: Any, epochs: range, validation: Any, frequency: Any) -> Any:
        """Callbacks read the validation arrays from an attribute."""
        loop.batches.order = np.arange(loop.batches.samples or 0)
        arrays: Any = [] if loop.batches.samples else None
        if hasattr(validation, "feed"):
            feeds = self._feed_inputs, self._feed_targets, self._feed_sample_weights
            given = (list(map(validation.feed.get, each)) for each in feeds)
            x, y, weights = self._standardize_user_data(*given)
            arrays = x + y + weights + [0.0] * self.uses_learning_phase
        for callback in loop.callbacks:
            callback.validation_data = arrays
        return super()._run_fit(loop, epochs, validation, frequency)  # type: ignore[misc]

    def fit_generator(self, *args: Any, **kwargs: Any) -> Any:
        spellings = {
            "max_q_size": "max_queue_size", "nb_epoch": "epochs",
            "nb_val_samples": "validation_steps", "nb_worker": "workers",
            "pickle_safe": "use_multiprocessing",
        }  # fmt: skip
        given = {spellings.get(name, name): value for name, value in kwargs.items()}
        if "samples_per_epoch" in given:
            source = args[0] if args else given["generator"]
            given["steps_per_epoch"] = given.pop("samples_per_epoch") // getattr(
                source, "batch_size", 1
            )
        return super().fit_generator(*args, **given)  # type: ignore[misc]

    def load_weights(
        self,
        filepath: Any,
        by_name: bool = False,
        skip_mismatch: bool = False,
        reshape: bool = False,
    ) -> None:
        hdf5.load_weights(self, filepath, by_name, skip_mismatch=skip_mismatch, reshape=reshape)

    def save_weights(self, filepath: Any, overwrite: bool = True) -> None:
        super().save_weights(filepath, overwrite, "h5")  # type: ignore[misc]


class Model(_Trains, stand_in(model.Model)):  # type: ignore[misc]
    _original: type = model.Model
    _shown_as = "keras.engine.training.Model"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        plural = {"input": "inputs", "output": "outputs"}
        super().__init__(*args, **{plural.get(name, name): x for name, x in kwargs.items()})


class Sequential(Model, stand_in(sequential.Sequential)):  # type: ignore[misc]
    __init__ = stand_in(sequential.Sequential).__init__
    _original, _shown_as = sequential.Sequential, "keras.engine.sequential.Sequential"
