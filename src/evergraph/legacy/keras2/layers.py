"""Keras 2.2's layers: tf.keras's, with its numbering, its plain shapes and Keras 1's arguments."""

import functools
from typing import Any

from evergraph.base import nest
from evergraph.graph import Tensor, TensorShape
from evergraph.nn.keras import state
from evergraph.nn.layers.calls import Call
from evergraph.nn.layers.keras_layer import KerasLayer, snake_case
from evergraph.nn.models import topology

_RENAMED = {
    "W_constraint": "kernel_constraint", "W_regularizer": "kernel_regularizer",
    "U_regularizer": "recurrent_regularizer", "atrous_rate": "dilation_rate",
    "b_constraint": "bias_constraint", "b_regularizer": "bias_regularizer", "bias": "use_bias",
    "beta_init": "beta_initializer", "border_mode": "padding", "dim_ordering": "data_format",
    "dropout_U": "recurrent_dropout", "dropout_W": "dropout", "filter_length": "kernel_size",
    "gamma_init": "gamma_initializer", "init": "kernel_initializer",
    "inner_activation": "recurrent_activation", "inner_init": "recurrent_initializer",
    "length": "size", "nb_filter": "filters", "output_dim": "units", "p": "rate",
    "pool_length": "pool_size", "sigma": "stddev", "stride": "strides", "subsample": "strides",
    "subsample_length": "strides",
}  # fmt: skip
DATA_FORMATS = {"tf": "channels_last", "th": "channels_first", "default": None}


def _updated(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """The arguments, with Keras 1's replaced."""
    settings, given = getattr(cls, "settings", {}), {}
    for name, value in kwargs.items():
        new = _RENAMED.get(name, name)
        new = new.replace("kernel", "embeddings") if "embeddings_initializer" in settings else new
        if new in settings and name not in settings:
            name, value = new, DATA_FORMATS[value] if new == "data_format" else value
        given[name] = value
    if given.get("mode") == 0 and "momentum" in settings:
        del given["mode"]
    if "return_sequences" in settings and "input_dim" in given:
        given["input_shape"] = given.pop("input_length", None), given.pop("input_dim")
    if "nb_row" in given:
        given["kernel_size"] = given.pop("nb_row"), given.pop("nb_col")
    rank = getattr(cls, "rank", 0)
    if "filters" in settings and rank > 1 and len(args) == rank + 1:
        # `Conv2D(32, 3, 3)` gives a height and a width, and no stride.
        is_old = all(isinstance(each, int) for each in args[1:])
        if is_old and not kwargs.keys() & {"padding", "strides", "data_format"}:
            args = args[0], args[1:]
    return args, given


def _plain_shapes(inputs: Any) -> Any:
    if isinstance(inputs, list | tuple):
        return [_plain_shapes(each) for each in inputs]
    return inputs.shape.sizes


def with_keras_shapes(tensors: Any) -> Any:
    for each in topology.tensors_in(tensors):
        vars(each)["_keras_shape"] = each.shape.sizes
    return tensors


def Input(*args: Any, **kwargs: Any) -> Any:
    """Keras 2.2 takes `batch_shape` second."""
    given = dict(zip(("shape", "batch_shape", "name", "dtype", "sparse", "tensor"), args))
    return with_keras_shapes(topology.Input(**given, **kwargs))


class StandsFor(type):
    """Whatever is an instance of the tf.keras class is one of its stand-in too."""

    def __instancecheck__(cls, instance: Any) -> bool:
        original = vars(cls).get("_original")
        return isinstance(instance, original) if original else super().__instancecheck__(instance)


class _Habits(KerasLayer):
    def _set_name(self, name: Any) -> None:
        kind = snake_case(type(self).__name__)
        self._name = name or f"{kind}_{state.get_uid(kind)}"

    name = KerasLayer.name.setter(lambda self, value: setattr(self, "_name", value))  # type: ignore[attr-defined]

    def _is_programs(self, method: str) -> bool:
        return not getattr(type(self), method).__module__.startswith("evergraph.")

    def _build_shapes(self, inputs: Any) -> Any:
        return (
            _plain_shapes(inputs) if self._is_programs("build") else super()._build_shapes(inputs)
        )

    def _run(self, inputs: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Keras 2.2 takes a layer's word for the shapes of its outputs."""
        outputs = super()._run(inputs, args, kwargs)
        stated = vars(self).get("output_shape")  # A Lambda's.
        if self._is_programs("compute_output_shape") or callable(stated):
            stated = (stated or self.compute_output_shape)(_plain_shapes(inputs))
        elif stated is not None:
            stated = (None, *stated)
        for y, shape in zip(
            nest.flatten(outputs), stated if isinstance(stated, list) else [stated]
        ):
            if (
                isinstance(y, Tensor)
                and isinstance(shape, tuple | TensorShape)
                and y.shape.is_compatible_with(shape)
            ):
                y.set_shape(shape)
        return outputs

    def _record(self, call: Call) -> Any:
        return with_keras_shapes(super()._record(call))


class _OwnsWeights(_Habits):
    """A program's layer lists its weights by assigning them."""

    trainable_weights = KerasLayer.trainable_weights.setter(  # type: ignore[attr-defined]
        lambda self, value: setattr(self, "_trainable_weights", value)
    )
    non_trainable_weights = KerasLayer.non_trainable_weights.setter(  # type: ignore[attr-defined]
        lambda self, value: setattr(self, "_non_trainable_weights", value)
    )

    def add_weight(self, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], tuple | list):  # Keras 1 took the shape first.
            args, kwargs = args[1:], kwargs | {"shape": args[0]}
        return super().add_weight(*args, **kwargs)


@functools.cache
def stand_in(cls: Any) -> Any:
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        args, kwargs = _updated(cls, args, kwargs)
        cls.__init__(self, *args, **kwargs)

    habits = _Habits if hasattr(cls, "layers") else _OwnsWeights
    bases = (habits,) if cls is KerasLayer else (habits, cls)
    return StandsFor(
        cls.__name__, bases, {"__init__": __init__, "_original": cls, "__module__": __name__}
    )
