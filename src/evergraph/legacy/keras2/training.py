"""Keras 2.2's models and optimizers, where they differ from tf.keras's."""

from typing import Any

from evergraph import ops
from evergraph.graph import convert_to_tensor
from evergraph.legacy.keras2.layers import stand_in
from evergraph.nn.keras import optimizers as builtin, state
from evergraph.nn.layers.calls import downstream
from evergraph.nn.layers.settings import bound, signature_of
from evergraph.nn.models import hdf5, model, sequential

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
            kwargs["lr"] = kwargs.pop("learning_rate")
        others = {key: kwargs.pop(key) for key in kwargs.keys() - arguments.keys()}
        cls.__init__(self, **bound(signature_of(arguments), cls.__name__, args, kwargs), **others)

    def _clipped(self: Any, grads: list[Any]) -> list[Any]:
        """`clipnorm` bounds all the gradients together. All are dense, so every row moves."""
        grads = [each if each is None else convert_to_tensor(each) for each in grads]
        if norm := vars(self).get("clipnorm"):
            grads = ops.clip_by_global_norm(grads, norm)[0]
        return cls._clipped(self, grads)

    return type(
        cls.__name__, (cls,), {"__init__": __init__, "_clipped": _clipped, "__module__": __name__}
    )


OPTIMIZERS = {cls.__name__: _optimizer(cls, arguments) for cls, arguments in _ARGUMENTS.items()}
OPTIMIZERS |= {name.lower(): cls for name, cls in OPTIMIZERS.items()}


def get_optimizer(identifier: Any) -> Any:
    is_named = isinstance(identifier, str) and identifier.lower() in OPTIMIZERS
    return OPTIMIZERS[identifier.lower()]() if is_named else builtin.get(identifier)


class _Trains:
    metrics_tensors = property(lambda self: self._objective.metrics_tensors)

    @property
    def uses_learning_phase(self: Any) -> bool:
        phase = state.graph_state(self.outputs[0].graph).phase
        return any(each.op in downstream(phase) for each in self.outputs)

    def compile(self, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        super().compile(get_optimizer(optimizer), *args, **kwargs)  # type: ignore[misc]

    def _run_fit(self, loop: Any, epochs: range, validation: Any, frequency: Any) -> Any:
        """Callbacks read the validation arrays from an attribute."""
        for callback in loop.callbacks:
            callback.validation_data = (
                list(validation.feed.values()) if hasattr(validation, "feed") else None
            )
        return super()._run_fit(loop, epochs, validation, frequency)  # type: ignore[misc]

    def fit_generator(self, *args: Any, **kwargs: Any) -> Any:
        renamed = {
            "max_q_size": "max_queue_size", "nb_epoch": "epochs",
            "nb_val_samples": "validation_steps", "nb_worker": "workers",
            "pickle_safe": "use_multiprocessing",
        }  # fmt: skip
        given = {renamed.get(name, name): value for name, value in kwargs.items()}
        if "samples_per_epoch" in given:
            source = args[0] if args else given["generator"]
            given["steps_per_epoch"] = given.pop("samples_per_epoch") // getattr(
                source, "batch_size", 1
            )
        return super().fit_generator(*args, **given)  # type: ignore[misc]

    def load_weights(
        self, filepath: Any, by_name: bool = False, skip_mismatch: bool = False
    ) -> None:
        hdf5.load_weights(self, filepath, by_name, skip_mismatch)

    def save_weights(self, filepath: Any, overwrite: bool = True) -> None:
        super().save_weights(filepath, overwrite, "h5")  # type: ignore[misc]


class Model(_Trains, stand_in(model.Model)):  # type: ignore[misc]
    _original = model.Model

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        plural = {"input": "inputs", "output": "outputs"}
        super().__init__(*args, **{plural.get(name, name): x for name, x in kwargs.items()})


class Sequential(_Trains, stand_in(sequential.Sequential)):  # type: ignore[misc]
    _original = sequential.Sequential
