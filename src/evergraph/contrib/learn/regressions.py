"""`learn.models`: a linear or logistic regression, as its predictions and its loss."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor
from evergraph.variables import get_variable, random_normal_initializer, variable_scope


def _affine(x: Tensor, y: Tensor, init_mean: float | None, init_stddev: float) -> Tensor:
    width = 1 if len(y.shape) == 1 else y.shape[1]
    start = None if init_mean is None else random_normal_initializer(init_mean, init_stddev)
    weights = get_variable("weights", [x.shape[1], width], x.dtype, start)
    return ops.matmul(x, weights) + get_variable("bias", [width], x.dtype, start)


def linear_regression(
    x: Tensor, y: Tensor, init_mean: float | None = None, init_stddev: float = 1.0
) -> tuple[Tensor, Tensor]:
    with variable_scope("linear_regression"):
        predictions = _affine(x, y, init_mean, init_stddev)
        predictions = predictions[:, 0] if len(y.shape) == 1 else predictions
        return predictions, ops.reduce_mean(ops.square(predictions - ops.cast(y, x.dtype)))


def logistic_regression(
    x: Tensor, y: Tensor, class_weight: Any = None, init_mean: float | None = None,
    init_stddev: float = 1.0,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`y` has one-hot rows."""
    with variable_scope("logistic_regression"):
        logits = _affine(x, y, init_mean, init_stddev)
        logits = logits if class_weight is None else logits * class_weight
        losses = ops.softmax_cross_entropy_with_logits(labels=ops.cast(y, x.dtype), logits=logits)
        return ops.softmax(logits), ops.reduce_mean(losses)


def linear_regression_zero_init(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return linear_regression(x, y, 0.0, 0.0)


def logistic_regression_zero_init(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return logistic_regression(x, y, None, 0.0, 0.0)
