"""contrib's weight penalties."""

import numbers
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.graph import (
    GraphKeys,
    Tensor,
    add_to_collection,
    convert_to_tensor,
    get_collection,
    name_scope,
)

Regularizer = Callable[[Any], Tensor | None]


def _scaled(kind: str, size: Callable[[Any], Tensor], scale: Any, scope: Any) -> Regularizer:
    if isinstance(scale, numbers.Integral):
        raise ValueError(f"scale cannot be an integer: {scale}. Write {float(scale)}.")
    if isinstance(scale, numbers.Real):
        if scale < 0:
            raise ValueError(f"Setting a scale less than 0 on a regularizer: {scale:g}")
        if scale == 0:
            return lambda weights: None

    def penalty(weights: Any) -> Tensor:
        with name_scope(scope, f"{kind}_regularizer", [weights]) as name:
            weights = convert_to_tensor(weights)
            factor = convert_to_tensor(scale, weights.dtype, name="scale")
            return ops.multiply(factor, size(weights), name=name)

    return penalty


def l1_regularizer(scale: Any, scope: Any = None) -> Regularizer:
    return _scaled("l1", lambda weights: ops.reduce_sum(ops.abs(weights)), scale, scope)


def l2_regularizer(scale: Any, scope: Any = None) -> Regularizer:
    return _scaled("l2", ops.l2_loss, scale, scope)


def l1_l2_regularizer(scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: Any = None) -> Regularizer:
    both = [l1_regularizer(scale_l1), l2_regularizer(scale_l2)]
    return sum_regularizer(both, scope or "l1_l2_regularizer")


def sum_regularizer(regularizer_list: Any, scope: Any = None) -> Any:
    regularizers = [each for each in regularizer_list if each is not None]

    def penalty(weights: Any) -> Tensor | None:
        with name_scope(scope, "sum_regularizer", [weights]) as name:
            terms = [term for each in regularizers if (term := each(weights)) is not None]
            return ops.add_n(terms, name=name) if terms else None

    return penalty if regularizers else None


def apply_regularization(regularizer: Regularizer, weights_list: Any = None) -> Tensor:
    weights_list = weights_list or get_collection(GraphKeys.WEIGHTS)
    if not weights_list:
        raise ValueError("No weights to regularize. Pass them, or add them to GraphKeys.WEIGHTS.")
    with name_scope("get_regularization_penalty", values=weights_list) as scope:
        terms = [regularizer(each) for each in weights_list]
        penalties = [ops.constant(0.0) if each is None else each for each in terms]
        if any(each.shape.rank != 0 for each in penalties):
            raise ValueError("regularizer must return a scalar Tensor.")
        total = ops.add_n(penalties, name=scope)
    add_to_collection(GraphKeys.REGULARIZATION_LOSSES, total)
    return total
