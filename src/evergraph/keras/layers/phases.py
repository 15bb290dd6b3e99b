"""Choosing between training and inference, while the graph is built if that can be known."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import convert_to_tensor, is_tensor
from evergraph.keras import state


def known_truth(flag: Any) -> bool | None:
    """The flag as a bool, or None if only a run can tell."""
    if is_tensor(flag):
        value = ops.constant_value(flag)
        return None if value is None else bool(value)
    if flag not in (0, 1):
        raise TypeError(f"`pred` must be a Tensor, a Variable, or a Python bool, not {flag!r}.")
    return bool(flag)


def phase(training: Any) -> Any:
    """A bool, or a boolean tensor. None stands for Keras's learning phase."""
    training = state.learning_phase() if training is None else training
    known = known_truth(training)
    return ops.cast(convert_to_tensor(training), dtypes.bool) if known is None else known


def by_phase(training: Any, train: Callable[[], Any], infer: Callable[[], Any]) -> Any:
    training = phase(training)
    if isinstance(training, bool):
        return train() if training else infer()
    return ops.cond(training, train, infer)
