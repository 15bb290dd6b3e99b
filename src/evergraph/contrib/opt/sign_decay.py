"""Schedules for the `sign_decay_fn` of AddSign and PowerSign."""

import math
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.graph import Tensor

Schedule = Callable[[Any], Tensor]


def _progress(global_step: Any, decay_steps: Any) -> Tensor:
    if global_step is None:
        raise ValueError("global_step is required for a sign decay.")
    return ops.minimum(ops.to_float(global_step) / ops.to_float(decay_steps), 1.0)


def _cosine(half_turns: Tensor, progress: Tensor, zero_after: Any) -> Tensor:
    value = (1 + ops.cos(math.pi * half_turns)) / 2
    return value if zero_after is None else value * ops.to_float(progress < zero_after)


def get_linear_decay_fn(decay_steps: Any) -> Schedule:
    return lambda global_step: 1 - _progress(global_step, decay_steps)


def get_cosine_decay_fn(
    decay_steps: Any, num_periods: float = 0.5, zero_after: Any = None
) -> Schedule:
    def schedule(global_step: Any) -> Tensor:
        periods = num_periods * _progress(global_step, decay_steps)
        return _cosine(2 * periods, periods, zero_after)

    return schedule


def get_restart_decay_fn(
    decay_steps: Any, num_periods: float = 1, zero_after: Any = None
) -> Schedule:
    def schedule(global_step: Any) -> Tensor:
        steps = ops.to_float(ops.minimum(global_step, decay_steps)) * num_periods
        return _cosine(steps % decay_steps / decay_steps, steps / decay_steps, zero_after)

    return schedule
