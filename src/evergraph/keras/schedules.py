"""tf.keras.optimizers.schedules: tf.train's schedules, as functions of the step alone."""

import inspect
from typing import Any

from evergraph import ops
from evergraph.graph import convert_to_tensor
from evergraph.keras import lookup
from evergraph.keras.layers.settings import bound, signature_of
from evergraph.train import schedules


class LearningRateSchedule:
    def __call__(self, step: Any) -> Any:
        raise NotImplementedError("A learning rate schedule must define __call__(step).")

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("A learning rate schedule must define get_config to be saved.")

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**config)


def _class(name: str, function: Any) -> Any:
    parameters = list(inspect.signature(function).parameters.values())
    place = 0 if function is schedules.piecewise_constant else 1
    del parameters[place]
    settings = {
        "initial_learning_rate" if each.name == "learning_rate" else each.name: each.default
        for each in parameters
    }

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        vars(self).update(bound(signature_of(settings), name, args, kwargs))

    def get_config(self: Any) -> dict[str, Any]:
        return {key: getattr(self, key) for key in settings}

    def __call__(self: Any, step: Any) -> Any:
        values = list(get_config(self).values())
        if function is schedules.piecewise_constant:
            step = convert_to_tensor(step)
            values[0] = [ops.cast(boundary, step.dtype.base_dtype) for boundary in values[0]]
        return function(*values[:place], step, *values[place:])

    methods = {each.__name__: each for each in (__init__, get_config, __call__)}
    return type(name, (LearningRateSchedule,), methods | {"__module__": __name__})


CosineDecay = _class("CosineDecay", schedules.cosine_decay)
CosineDecayRestarts = _class("CosineDecayRestarts", schedules.cosine_decay_restarts)
ExponentialDecay = _class("ExponentialDecay", schedules.exponential_decay)
InverseTimeDecay = _class("InverseTimeDecay", schedules.inverse_time_decay)
LinearCosineDecay = _class("LinearCosineDecay", schedules.linear_cosine_decay)
NoisyLinearCosineDecay = _class("NoisyLinearCosineDecay", schedules.noisy_linear_cosine_decay)
PiecewiseConstantDecay = _class("PiecewiseConstantDecay", schedules.piecewise_constant)
PolynomialDecay = _class("PolynomialDecay", schedules.polynomial_decay)


def deserialize(config: Any, custom_objects: Any = None) -> Any:
    known = lookup.subclasses(LearningRateSchedule)
    return lookup.deserialize_keras_object(config, known, custom_objects, "learning rate schedule")
