"""Keras 2.2's layers: tf.keras's, with its numbering, its plain shapes and Keras 1's arguments."""

import functools
from typing import Any

from evergraph.base import nest
from evergraph.graph import Tensor, TensorShape, name_scope
from evergraph.keras import state
from evergraph.keras.layers import old_arguments
from evergraph.keras.layers.calls import LayerCall, masks_of
from evergraph.keras.layers.keras_layer import KerasLayer, snake_case
from evergraph.keras.models import topology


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
    centers_pixels = False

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
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs

    def _output_masks(self, inputs: Any, mask: Any) -> Any:
        """Several inputs always come with as many masks, though each may be None."""
        is_spelled_out = mask is None and self._is_programs("compute_mask")
        return self.compute_mask(inputs, masks_of(inputs) if is_spelled_out else mask)

    def _regularize_activity(self, outputs: Any) -> None:
        """The penalty is the whole batch's."""
        with name_scope("activity_regularizer"):
            self.add_loss([self.activity_regularizer(y) for y in nest.flatten(outputs)], True)

    def _record(self, call: LayerCall) -> Any:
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
        args, kwargs = old_arguments.updated(cls, args, kwargs)
        cls.__init__(self, *args, **kwargs)

    habits = _Habits if hasattr(cls, "layers") else _OwnsWeights
    bases = (habits,) if cls is KerasLayer else (habits, cls)
    return StandsFor(
        cls.__name__, bases, {"__init__": __init__, "_original": cls, "__module__": __name__}
    )
