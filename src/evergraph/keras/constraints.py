"""tf.keras.constraints: projections that an optimizer applies after each update."""

from typing import Any

from evergraph import ops
from evergraph.keras import lookup

_EPSILON = 1e-7


class Constraint:
    def __call__(self, w: Any) -> Any:
        return w

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))


def _norms(w: Any, axis: Any) -> Any:
    return ops.sqrt(ops.reduce_sum(ops.square(w), axis, keepdims=True))


class NonNeg(Constraint):
    def __call__(self, w: Any) -> Any:
        return ops.relu(w)


class MaxNorm(Constraint):
    def __init__(self, max_value: float = 2, axis: Any = 0) -> None:
        self.max_value, self.axis = max_value, axis

    def __call__(self, w: Any) -> Any:
        return MinMaxNorm(0.0, self.max_value, 1.0, self.axis)(w)


class UnitNorm(Constraint):
    def __init__(self, axis: Any = 0) -> None:
        self.axis = axis

    def __call__(self, w: Any) -> Any:
        return w / (_EPSILON + _norms(w, self.axis))


class MinMaxNorm(Constraint):
    def __init__(
        self, min_value: float = 0.0, max_value: float = 1.0, rate: float = 1.0, axis: Any = 0
    ) -> None:
        self.min_value, self.max_value, self.rate, self.axis = min_value, max_value, rate, axis

    def __call__(self, w: Any) -> Any:
        norms = _norms(w, self.axis)
        clipped = ops.clip_by_value(norms, self.min_value, self.max_value)
        return w * ((self.rate * clipped + (1 - self.rate) * norms) / (_EPSILON + norms))


_KNOWN = {"non_neg": NonNeg, "max_norm": MaxNorm, "unit_norm": UnitNorm, "min_max_norm": MinMaxNorm}
_KNOWN |= {each.__name__: each for each in _KNOWN.values()}


def get(identifier: Any) -> Any:
    return lookup.resolve(identifier, _KNOWN, "constraint")


deserialize = lookup.deserializer(get)
