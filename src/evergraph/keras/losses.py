"""tf.keras.losses: functions that give a value an example, and classes that reduce those."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.keras import backend, lookup
from evergraph.keras.layers.calls import is_symbolic
from evergraph.keras.layers.settings import bound, signature_of
from evergraph.keras.state import epsilon


def _pair(y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    y_pred = convert_to_tensor(y_pred)
    return ops.cast(y_true, y_pred.dtype.base_dtype), y_pred


def _mean_of(name: str, term: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def loss(y_true: Any, y_pred: Any) -> Tensor:
        return ops.reduce_mean(term(*_pair(y_true, y_pred)), -1)

    loss.__name__ = loss.__qualname__ = name
    return loss


def _log_of_next(x: Tensor) -> Tensor:
    return ops.log(ops.maximum(x, epsilon()) + 1)


def _margin(truth: Tensor, guess: Tensor) -> Tensor:
    """Labels that are all 0 or 1 are read as -1 or 1."""
    binary = ops.reduce_all(ops.equal(truth, 0) | ops.equal(truth, 1))
    return ops.relu(1 - ops.where(binary, 2 * truth - 1, truth) * guess)


mean_squared_error = _mean_of("mean_squared_error", lambda t, p: ops.squared_difference(p, t))
mean_absolute_error = _mean_of("mean_absolute_error", lambda t, p: ops.abs(p - t))
mean_absolute_percentage_error = _mean_of(
    "mean_absolute_percentage_error",
    lambda t, p: 100 * ops.abs((t - p) / ops.maximum(ops.abs(t), epsilon())),
)
mean_squared_logarithmic_error = _mean_of(
    "mean_squared_logarithmic_error", lambda t, p: ops.square(_log_of_next(p) - _log_of_next(t))
)
hinge = _mean_of("hinge", _margin)
squared_hinge = _mean_of("squared_hinge", lambda t, p: ops.square(_margin(t, p)))
logcosh = _mean_of("logcosh", lambda t, p: p - t + ops.softplus(2 * (t - p)) - math.log(2))
poisson = _mean_of("poisson", lambda t, p: p - t * ops.log(p + epsilon()))


def kullback_leibler_divergence(y_true: Any, y_pred: Any) -> Tensor:
    truth, guess = (ops.clip_by_value(each, epsilon(), 1) for each in _pair(y_true, y_pred))
    return ops.reduce_sum(truth * ops.log(truth / guess), -1)


def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: Any = 0
) -> Tensor:
    truth, guess = _pair(y_true, y_pred)
    classes = ops.cast(ops.shape(truth)[-1], truth.dtype)
    truth = truth * (1 - label_smoothing) + label_smoothing / classes
    return backend.categorical_crossentropy(truth, guess, from_logits)


def sparse_categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, axis: int = -1
) -> Tensor:
    return backend.sparse_categorical_crossentropy(y_true, y_pred, from_logits, axis)


def binary_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: Any = 0
) -> Tensor:
    truth, guess = _pair(y_true, y_pred)
    truth = truth * (1 - label_smoothing) + 0.5 * label_smoothing
    return ops.reduce_mean(backend.binary_crossentropy(truth, guess, from_logits), -1)


def categorical_hinge(y_true: Any, y_pred: Any) -> Tensor:
    truth, guess = _pair(y_true, y_pred)
    return ops.relu(ops.reduce_max((1 - truth) * guess, -1) - ops.reduce_sum(truth * guess, -1) + 1)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    truth, guess = (ops.l2_normalize(each, axis) for each in _pair(y_true, y_pred))
    return ops.reduce_sum(truth * guess, axis)


def huber_loss(y_true: Any, y_pred: Any, delta: Any = 1.0) -> Tensor:
    distance = ops.abs(ops.subtract(*_pair(y_true, y_pred)))
    near = ops.minimum(distance, delta)
    return 0.5 * near * near + delta * (distance - near)


mse = MSE = mean_squared_error
mae = MAE = mean_absolute_error
mape = MAPE = mean_absolute_percentage_error
msle = MSLE = mean_squared_logarithmic_error
kld = KLD = kullback_leibler_divergence
cosine = cosine_proximity = cosine_similarity


def same_rank(y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    """Drops a last axis of size 1 that only one of the two has."""
    truth, guess = convert_to_tensor(y_true), convert_to_tensor(y_pred)

    def trimmed(x: Tensor, other: Tensor) -> Tensor:
        is_longer = x.shape.rank and x.shape.rank - 1 == other.shape.rank
        return ops.squeeze(x, [-1]) if is_longer and x.shape[-1].value == 1 else x

    return trimmed(truth, guess), trimmed(guess, truth)


def weights_for(values: Tensor, sample_weight: Any) -> Tensor:
    """The weights, shaped so that their first axes line up with those of `values`."""
    weights = ops.cast(convert_to_tensor(sample_weight), values.dtype.base_dtype)
    if 0 in (weights.shape.rank, values.shape.rank):
        return weights
    if weights.shape.rank is None or values.shape.rank is None:
        sizes = ops.concat([ops.shape(weights), ops.ones_like(ops.shape(values))], 0)
        return ops.reshape(weights, sizes[: ops.rank(values)])
    extra = values.shape.rank - weights.shape.rank
    if extra == -1:
        return ops.squeeze(weights, [-1])
    return weights[(..., *[None] * extra)] if extra > 0 else weights


class Reduction:
    AUTO = "auto"
    NONE = "none"
    SUM = "sum"
    SUM_OVER_BATCH_SIZE = "sum_over_batch_size"


class Loss:
    """Subclasses define `call(y_true, y_pred)`."""

    def __init__(self, reduction: str = Reduction.AUTO, name: str | None = None) -> None:
        if reduction not in ("auto", "none", "sum", "sum_over_batch_size"):
            raise ValueError(f"Invalid Reduction Key {reduction}.")
        self.reduction, self.name = reduction, name

    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define call(y_true, y_pred).")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        with name_scope((self.name or type(self).__name__).strip("<_>")):
            values = convert_to_tensor(self.call(y_true, y_pred))
            if sample_weight is not None:
                values *= weights_for(values, sample_weight)
            if self.reduction == Reduction.NONE:
                return values
            total = ops.reduce_sum(values)
            if self.reduction == Reduction.SUM:
                return total
            count = ops.cast(ops.size(values), total.dtype)
            return total // count if total.dtype.is_integer else ops.div_no_nan(total, count)

    def get_config(self) -> dict[str, Any]:
        return {"reduction": self.reduction, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**config)


class LossFunctionWrapper(Loss):
    def __init__(
        self, fn: Any, reduction: str = Reduction.AUTO, name: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(reduction, name)
        self.fn, self._fn_kwargs = fn, kwargs

    def call(self, y_true: Any, y_pred: Any) -> Tensor:
        is_own_kind = is_symbolic(y_pred) and not isinstance(y_pred, Tensor)  # A distribution.
        return self.fn(
            *(y_true, y_pred) if is_own_kind else same_rank(y_true, y_pred), **self._fn_kwargs
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._fn_kwargs


def wrapping_class(base: Any, name: str, function: Any, settings: dict[str, Any]) -> Any:
    """A subclass of `base` that passes it `function`, and takes these settings in this order."""
    signature = signature_of(settings)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        base.__init__(self, function, **bound(signature, name, args, kwargs))

    return type(name, (base,), {"__init__": __init__, "__module__": base.__module__})


def options_of(function: Any) -> dict[str, Any]:
    """The defaults of the parameters that follow `y_true` and `y_pred`."""
    parameters = list(inspect.signature(function).parameters.values())
    return {each.name: each.default for each in parameters[2:]}


def _class(name: str, function: Any, *without: str) -> Any:
    options = {key: value for key, value in options_of(function).items() if key not in without}
    settings = options | {"reduction": Reduction.AUTO, "name": function.__name__}
    return wrapping_class(LossFunctionWrapper, name, function, settings)


BinaryCrossentropy = _class("BinaryCrossentropy", binary_crossentropy)
CategoricalCrossentropy = _class("CategoricalCrossentropy", categorical_crossentropy)
CategoricalHinge = _class("CategoricalHinge", categorical_hinge)
CosineSimilarity = _class("CosineSimilarity", cosine_similarity)
Hinge = _class("Hinge", hinge)
Huber = _class("Huber", huber_loss)
KLDivergence = _class("KLDivergence", kullback_leibler_divergence)
LogCosh = _class("LogCosh", logcosh)
MeanAbsoluteError = _class("MeanAbsoluteError", mae)
MeanAbsolutePercentageError = _class("MeanAbsolutePercentageError", mape)
MeanSquaredError = _class("MeanSquaredError", mse)
MeanSquaredLogarithmicError = _class("MeanSquaredLogarithmicError", msle)
Poisson = _class("Poisson", poisson)
SparseCategoricalCrossentropy = _class(
    "SparseCategoricalCrossentropy", sparse_categorical_crossentropy, "axis"
)
SquaredHinge = _class("SquaredHinge", squared_hinge)


def get(identifier: Any) -> Any:
    return lookup.resolve(identifier, lookup.public_names(globals()), "loss function", makes=False)


deserialize = lookup.deserializer(get)
