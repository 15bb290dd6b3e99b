"""Learning rates as functions of the global step."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, convert_to_tensor, name_scope


@contextlib.contextmanager
def _schedule(
    name: str | None, default_name: str, learning_rate: Any, global_step: Any, *settings: Any
) -> Iterator[list[Any]]:
    """Gives the scope's name, then the rate, the step and the settings in the rate's dtype."""
    if global_step is None:
        raise ValueError(
            f"global_step is required for {default_name}. Make one with "
            "tf.train.get_or_create_global_step(), and pass it to minimize() too."
        )
    with name_scope(name, default_name, [learning_rate, global_step, *settings]) as scope:
        rate = convert_to_tensor(learning_rate, name="learning_rate")
        dtype = rate.dtype.base_dtype
        yield [scope, rate, *(ops.cast(each, dtype) for each in (global_step, *settings))]


def _periods(step: Tensor, length: Tensor, staircase: bool) -> Tensor:
    return ops.floor(step / length) if staircase else step / length


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """`learning_rate * decay_rate ** (global_step / decay_steps)`; `staircase` rounds the power
    down.
    """
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name, "ExponentialDecay", *given) as (scope, rate, step, length, factor):
        return ops.multiply(rate, ops.pow(factor, _periods(step, length, staircase)), name=scope)


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name, "ExponentialDecay", *given) as (scope, rate, step, length, speed):
        return ops.multiply(rate, ops.exp(-speed * _periods(step, length, staircase)), name=scope)


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    given = learning_rate, global_step, decay_steps, decay_rate
    with _schedule(name, "InverseTimeDecay", *given) as (scope, rate, step, length, speed):
        return ops.div(rate, 1 + speed * _periods(step, length, staircase), name=scope)


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    given = learning_rate, global_step, decay_steps, end_learning_rate, power
    with _schedule(name, "PolynomialDecay", *given) as (scope, rate, step, length, end, power):
        if cycle:
            length *= ops.maximum(ops.ceil(step / length), 1)
        remaining = 1 - ops.minimum(step, length) / length
        return ops.add((rate - end) * ops.pow(remaining, power), end, name=scope)


def piecewise_constant(x: Any, boundaries: Any, values: Any, name: str | None = None) -> Tensor:
    """`values[i]` for x above `boundaries[i - 1]` and up to `boundaries[i]`."""
    boundaries, values = list(boundaries), list(values)
    if len(boundaries) != len(values) - 1:
        raise ValueError(
            "The length of boundaries should be 1 less than the length of values, not "
            f"{len(boundaries)} and {len(values)}."
        )
    with name_scope(name, "PiecewiseConstant", [x, boundaries, values]) as scope:
        x, levels = convert_to_tensor(x), [convert_to_tensor(each) for each in values]
        if len(found := {each.dtype.base_dtype.name for each in levels}) > 1:
            raise ValueError(
                f"Values must have elements all with the same dtype ({sorted(found)})."
            )
        result = levels[-1]
        for boundary, level in zip(boundaries[::-1], levels[-2::-1]):
            result = ops.select(x <= _boundary(boundary, x.dtype.base_dtype), level, result)
        return ops.identity(result, name=scope)


def _boundary(value: Any, dtype: dtypes.DType) -> Tensor:
    boundary = convert_to_tensor(value)
    found = boundary.dtype.base_dtype
    if found is not dtype and (found, dtype) != (dtypes.int32, dtypes.int64):
        raise ValueError(f"Boundaries ({found.name}) must have the same dtype as x ({dtype.name}).")
    return ops.cast(boundary, dtype)


def _half_wave(fraction: Tensor) -> Tensor:
    """Falls from 1 to 0 as the fraction goes from 0 to 1."""
    return 0.5 * (1 + ops.cos(math.pi * fraction))


def cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    given = learning_rate, global_step, decay_steps, alpha
    with _schedule(name, "CosineDecay", *given) as (_, rate, step, length, floor):
        return rate * ((1 - floor) * _half_wave(ops.minimum(step, length) / length) + floor)


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    given = learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
    with _schedule(name, "SGDRDecay", *given) as (scope, rate, step, length, longer, lower, floor):
        elapsed, is_even = step / length, ops.equal(longer, 1)
        # Periods grow geometrically, unless they all have one length.
        geometric = ops.floor(ops.log(1 - elapsed * (1 - longer)) / ops.log(longer))
        restarts = ops.select(is_even, ops.floor(elapsed), geometric)
        period = ops.pow(longer, restarts)
        start = ops.select(is_even, restarts, (1 - period) / (1 - longer))
        wave = ops.pow(lower, restarts) * _half_wave((elapsed - start) / period)
        return ops.multiply(rate, (1 - floor) * wave + floor, name=scope)


def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    given = learning_rate, global_step, decay_steps, num_periods, alpha, beta
    with _schedule(name, "LinearCosineDecay", *given) as (scope, rate, step, length, *shape):
        return ops.multiply(rate, _linear_cosine(step, length, *shape), name=scope)


def _linear_cosine(step: Tensor, length: Tensor, periods: Any, alpha: Any, beta: Any) -> Tensor:
    elapsed = ops.minimum(step, length) / length
    return (alpha + 1 - elapsed) * _half_wave(2 * periods * elapsed) + beta


def noisy_linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    initial_variance: Any = 1.0,
    variance_decay: Any = 0.55,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    given = decay_steps, initial_variance, variance_decay, num_periods, alpha, beta
    with _schedule(name, "NoisyLinearCosineDecay", learning_rate, global_step, *given) as cast:
        scope, rate, step, length, variance, fading, periods, alpha, beta = cast
        stddev = ops.sqrt(variance / ops.pow(1 + ops.minimum(step, length), fading))
        alpha += ops.random_normal(ops.shape(step), stddev=stddev, dtype=rate.dtype.base_dtype)
        return ops.multiply(rate, _linear_cosine(step, length, periods, alpha, beta), name=scope)
