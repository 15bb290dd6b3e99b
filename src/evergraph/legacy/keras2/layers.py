"""Keras 2.2's layers: tf.keras's, with its numbering, its plain shapes and Keras 1's arguments."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.base import nest
from evergraph.graph import Tensor, TensorShape, name_scope
from evergraph.keras import state
from evergraph.keras.backend import moving_average_update
from evergraph.keras.layers import old_arguments
from evergraph.keras.layers.calls import LayerCall, map_leaves, masks_of, shapes_of
from evergraph.keras.layers.core import Lambda, _Noise
from evergraph.keras.layers.keras_layer import KerasLayer, initializing, snake_case
from evergraph.keras.layers.normalization import BatchNormalization, or_else
from evergraph.keras.layers.recurrent import RNN
from evergraph.keras.layers.reshaping import UpSampling2D
from evergraph.keras.models import topology
from evergraph.legacy.keras2.initializers import initial_value
from evergraph.legacy.keras2.stand_ins import StandsFor


def _plain_shapes(inputs: Any) -> Any:
    if isinstance(inputs, list | tuple):
        return [_plain_shapes(each) for each in inputs]
    return inputs.shape.sizes


def _sizes(shape: Any) -> Any:
    return shape.sizes if isinstance(shape, TensorShape) else shape


def with_keras_shapes(tensors: Any) -> Any:
    for each in topology.tensors_in(tensors):
        vars(each)["_keras_shape"] = each.shape.sizes
        vars(each).setdefault("_uses_learning_phase", False)
    return tensors


def _phase_reads() -> int:
    phase = state.graph_state().phase
    return len(phase.consumers()) if isinstance(phase, Tensor) else 0


def int_shape(x: Any) -> Any:
    return getattr(x, "_stated_shape", x.shape).sizes


def _as_stated(y: Any, shape: Any) -> Any:
    """`y` with the shape that its layer states. That may be false, so `y` itself keeps its own."""
    is_given = isinstance(y, Tensor) and isinstance(shape, tuple | TensorShape)
    if not is_given or not y.shape.is_compatible_with(shape):
        return y
    if (shape := y.shape.merge_with(shape)).sizes == y.shape.sizes:
        return y
    (stated := ops.identity(y)).set_shape(shape)
    vars(y).update(_stated_shape=shape, _keras_shape=shape.sizes)
    vars(stated)["_unstated"] = y
    return stated


def _all_as_stated(outputs: Any, shapes: Any) -> Any:
    listed = itertools.chain(
        shapes if isinstance(shapes, list) else [shapes], itertools.repeat(None)
    )
    return map_leaves(lambda y: _as_stated(y, next(listed)), outputs)


def Input(*args: Any, **kwargs: Any) -> Any:
    """Keras 2.2 takes `batch_shape` second."""
    given = dict(zip(("shape", "batch_shape", "name", "dtype", "sparse", "tensor"), args))
    return with_keras_shapes(topology.Input(**given, **kwargs))


@contextlib.contextmanager
def _initializing() -> Iterator[None]:
    token = initializing.set(initial_value)
    try:
        yield
    finally:
        initializing.reset(token)


class _Habits(KerasLayer):
    centers_pixels = False
    _zeroes_masked_steps = False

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
        reads, outputs = _phase_reads(), super()._run(inputs, args, kwargs)
        flags = (getattr(x, "_uses_learning_phase", False) for x in topology.tensors_in(inputs))
        if _phase_reads() > reads or any(flags):
            for y in topology.tensors_in(outputs):
                vars(y)["_uses_learning_phase"] = True
        return outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs

    def _distinct_from(self, inputs: Any, outputs: Any) -> Any:
        """Keras 2.2 takes a layer's word for the shapes of its outputs."""
        stated = vars(self).get("output_shape")  # A Lambda's.
        if self._is_programs("compute_output_shape") or callable(stated):
            stated = (stated or self.compute_output_shape)(_plain_shapes(inputs))
        elif stated is not None:
            stated = (None, *stated)
        return _all_as_stated(super()._distinct_from(inputs, outputs), stated)

    def compute_output_shape(self, input_shape: Any) -> Any:
        is_bare = not any("settings" in vars(each) for each in type(self).__mro__)
        if is_bare and self._is_programs("compute_output_shape") and not hasattr(self, "layers"):
            return input_shape  # The program's own method asks, so a trial call would never end.
        found = super().compute_output_shape(input_shape)
        return [_sizes(each) for each in found] if isinstance(found, list) else _sizes(found)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _initializing():  # It reaches the layers inside too, such as an LSTM's cell.
            return super().__call__(*args, **kwargs)

    def _make_variable(self, *args: Any, **options: Any) -> Any:
        with _initializing():
            return super()._make_variable(*args, **options)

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


def _listed_by_hand(name: str) -> property:
    def get(self: Any) -> list[Any]:
        every, own = getattr(KerasLayer, name).fget(self), getattr(self, f"_{name}")
        is_building = not self.built and self.trainable and self._is_programs("build")
        is_all = list(map(id, every)) == list(map(id, own))
        return own if is_building or (is_all and self.trainable) else every

    return property(get, lambda self, value: setattr(self, f"_{name}", list(value)))


class _OwnsWeights(_Habits):
    """A program's layer lists its weights by assigning them, or by editing the lists."""

    _lists_attributes = False
    trainable_weights = _listed_by_hand("trainable_weights")
    non_trainable_weights = _listed_by_hand("non_trainable_weights")

    def add_weight(self, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], tuple | list):  # Keras 1 took the shape first.
            args, kwargs = args[1:], kwargs | {"shape": args[0]}
        return super().add_weight(*args, **kwargs)


class _Lambda(_OwnsWeights, Lambda):  # type: ignore[misc]
    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:
        """The function works on true shapes. A second call finds what the stated ones lead to."""
        unstated = map_leaves(lambda x: getattr(x, "_unstated", x), inputs)
        outputs = super().call(unstated, mask, training)
        if self.output_shape is None and any(hasattr(x, "_unstated") for x in nest.flatten(inputs)):
            with contextlib.suppress(ValueError):
                traced = nest.flatten(super().call(inputs, mask, training))
                return _all_as_stated(outputs, shapes_of(traced))
        return outputs


class _Noisy(_OwnsWeights):
    def _op_seed(self, seed: Any) -> Any:
        return state.seed_or_drawn(seed)

    def call(self, inputs: Any, training: Any = None) -> Any:
        """Dropout of none or all is skipped, and draws no seed."""
        rate = getattr(self, "rate", None)
        is_idle = isinstance(rate, int | float) and not 0 < rate < 1
        return super().call(inputs, False if is_idle else training)


class _RNN(_OwnsWeights, RNN):  # type: ignore[misc]
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        constants = topology.tensors_in(kwargs.get("constants"))
        vars(self)["_constant_shapes"] = _plain_shapes(constants)
        return super().__call__(*args, **kwargs)

    def _cell_shapes(self, step: TensorShape) -> Any:
        """A program's cell is also told the shapes of the constants."""
        if not (isinstance(self.cell, _Habits) and self.cell._is_programs("build")):
            return step
        constants = vars(self).get("_constant_shapes")
        return [step.sizes, *constants] if constants else step.sizes


class _BatchNormalization(_OwnsWeights, BatchNormalization):  # type: ignore[misc]
    def build(self, input_shape: Any) -> None:
        """`axis` stays as it was given."""
        given = self.axis
        super().build(input_shape)
        self.axis = given

    def _track(self, training: Any, x: Tensor, mean: Tensor, variance: Tensor) -> None:
        """The variance is scaled up to a sample's, even where the fused op has done so already."""
        count = ops.cast(ops.size(x) // math.prod(self.moving_mean.shape.sizes), variance.dtype)
        super()._track(training, x, mean, variance * count / (count - (1 + self.epsilon)))

    def _average(self, variable: Any, value: Tensor, momentum: Any, training: Any) -> Tensor:
        if self.renorm:  # It is tf.keras's alone.
            return super()._average(variable, value, momentum, training)
        return moving_average_update(variable, or_else(training, value, variable), momentum)


_OWN_CLASSES = {Lambda: _Lambda, RNN: _RNN, BatchNormalization: _BatchNormalization}


@functools.cache
def stand_in(cls: Any) -> Any:
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        args, kwargs = old_arguments.updated(cls, args, kwargs)
        cls.__init__(self, *args, **kwargs)

    habits: type = _Noisy if issubclass(cls, _Noise) else _OwnsWeights
    habits = _Habits if hasattr(cls, "layers") else habits
    own = habits if cls is KerasLayer else _OWN_CLASSES.get(cls)
    bases = (own,) if own else (habits, cls)
    members = {"__init__": __init__, "_original": cls, "_made_by": (stand_in, (cls,))}
    return StandsFor(cls.__name__, bases, members | {"__module__": __name__})


def resize_images(
    x: Any, height_factor: int, width_factor: int, data_format: str, interpolation: str = "nearest"
) -> Tensor:
    factors = height_factor, width_factor
    return stand_in(UpSampling2D)(factors, data_format, interpolation, name="unnumbered").call(x)
