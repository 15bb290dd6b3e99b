"""Uniform, normal and truncated normal tensors, with a stream or from a seed alone."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.graph import (
    Effect,
    OpDef,
    Operation,
    ShapeLike,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import INDEX32, as_list, shape_tensor
from evergraph.ops.context import Context
from evergraph.ops.random import numbers
from evergraph.ops.random.streams import (
    BLOCKS_PER_NUMBER,
    SEED_ATTRS,
    seed_attrs,
    stateless_source,
    stream_of,
)
from evergraph.ops.static import static_shape

__all__ = [
    "random_normal", "random_uniform", "stateless_random_normal", "stateless_random_uniform",
    "stateless_truncated_normal", "truncated_normal",
]  # fmt: skip

STATEFUL: dict[str, Any] = {"effect": Effect.STATE, "on_host": True, **SEED_ATTRS}
STATELESS: dict[str, Any] = {"on_host": True, "Tseed": attr.INDEX(dtypes.int64)}

RANDOM_UNIFORM, RANDOM_STANDARD_NORMAL, TRUNCATED_NORMAL = (
    OpDef(f"{op_type}(#shape: T) -> dtype", T=attr.INDEX, dtype=attr.FLOATING, **STATEFUL)
    for op_type in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")
)
RANDOM_UNIFORM_INT = OpDef(
    "RandomUniformInt(#shape: T, #minval: Tout, #maxval: Tout) -> Tout",
    T=attr.INDEX,
    Tout=attr.INDEX,
    **STATEFUL,
)
STATELESS_UNIFORM, STATELESS_NORMAL, STATELESS_TRUNCATED_NORMAL = (
    OpDef(
        f"Stateless{kind}(#shape: T, #seed: Tseed) -> dtype",
        T=INDEX32,
        dtype=attr.FLOATING(dtypes.float32),
        **STATELESS,
    )
    for kind in ("RandomUniform", "RandomNormal", "TruncatedNormal")
)
STATELESS_UNIFORM_INT = OpDef(
    "StatelessRandomUniformInt(#shape: T, #seed: Tseed, #minval: dtype, #maxval: dtype) -> dtype",
    T=attr.INDEX,
    dtype=attr.INDEX,
    **STATELESS,
)


def element_count(shape: Any) -> int:
    sizes = as_list(shape)
    if min(sizes, default=0) < 0:
        raise ValueError(f"Dimension {min(sizes)} must be >= 0")
    return math.prod(sizes)


def _asked_shape(shape: Tensor, *others: Tensor) -> Any:
    shape.shape.with_rank(1)
    return static_shape(shape)


_DRAWS: dict[OpDef, Callable[..., np.ndarray]] = {}


def _define(stateful: OpDef, stateless: OpDef, draw: Callable[..., np.ndarray]) -> None:
    _DRAWS[stateful] = draw

    @stateful.kernel
    def _(shape: Any, *bounds: int, op: Operation, context: Context) -> np.ndarray:
        count, stream, dtype = element_count(shape), stream_of(op, context), op.outputs[0].dtype

        def drawn(times: int) -> np.ndarray:
            source = stream.source(times * count * BLOCKS_PER_NUMBER)
            return draw(source, times * count, dtype, *bounds).reshape(times, count)

        return stream.next_row(count, bounds, drawn).reshape(shape)

    @stateless.kernel
    def _(shape: Any, seed: list[int], *bounds: int, dtype: DType) -> np.ndarray:
        return draw(stateless_source(seed), element_count(shape), dtype, *bounds).reshape(shape)

    for definition in (stateful, stateless):
        definition.shape(_asked_shape)
        definition.no_gradient()


_define(RANDOM_UNIFORM, STATELESS_UNIFORM, numbers.uniform)
_define(RANDOM_UNIFORM_INT, STATELESS_UNIFORM_INT, numbers.integers)
_define(RANDOM_STANDARD_NORMAL, STATELESS_NORMAL, numbers.normal)
_define(TRUNCATED_NORMAL, STATELESS_TRUNCATED_NORMAL, numbers.truncated_normal)


def draw_for_runs(op: Operation, context: Context, runs: int, shape: Any, *bounds: int) -> Any:
    """What so many runs of a uniform or normal op would give, stacked."""
    count, dtype = element_count(shape), op.outputs[0].dtype
    width, apart = numbers.per_block(dtype), count * BLOCKS_PER_NUMBER
    blocks = -(-count // width)
    source = stream_of(op, context).source(runs * apart, (blocks, apart))
    drawn = _DRAWS[op.definition](source, runs * blocks * width, dtype, *bounds)
    return drawn.reshape(runs, blocks * width)[:, :count].reshape(runs, *as_list(shape))


def _uniform_bounds(minval: Any, maxval: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    dtype = dtypes.as_dtype(dtype).base_dtype
    if not (dtype.is_floating or dtype in (dtypes.int32, dtypes.int64)):
        raise ValueError(f"Invalid dtype {dtype!r}: use a floating type, int32 or int64")
    if maxval is None and dtype.is_integer:
        raise ValueError(f"Must specify maxval for integer dtype {dtype!r}")
    low = convert_to_tensor(minval, dtype, "min")
    high = convert_to_tensor(1 if maxval is None else maxval, dtype, "max")
    for bound in (low, high) if dtype.is_integer else ():
        bound.shape.with_rank(0)
    return low, high


def random_uniform(
    shape: ShapeLike,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Numbers from `minval` up to but not including `maxval`, drawn afresh in each run."""
    with name_scope(name, "random_uniform", [shape, minval, maxval]) as scope:
        shape = shape_tensor(shape)
        low, high = _uniform_bounds(minval, maxval, dtype)
        if low.dtype.is_integer:
            return RANDOM_UNIFORM_INT(shape, low, high, name=scope, **seed_attrs(seed))
        fractions = RANDOM_UNIFORM(shape, dtype=dtype, **seed_attrs(seed))
        return ops.add(fractions * (high - low), low, scope)


def stateless_random_uniform(
    shape: ShapeLike,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "stateless_random_uniform", [shape, seed, minval, maxval]) as scope:
        shape = shape_tensor(shape)
        low, high = _uniform_bounds(minval, maxval, dtype)
        if low.dtype.is_integer:
            return STATELESS_UNIFORM_INT(shape, seed, low, high, name=scope)
        return ops.add(STATELESS_UNIFORM(shape, seed, dtype=dtype) * (high - low), low, scope)


def _scaled(
    definition: OpDef, shape: Any, mean: Any, stddev: Any, dtype: Any, seed: Any, scope: str
) -> Tensor:
    shape = shape_tensor(shape)
    mean = convert_to_tensor(mean, dtype, "mean")
    stddev = convert_to_tensor(stddev, dtype, "stddev")
    if definition.effect is Effect.STATE:
        standard = definition(shape, dtype=dtype, **seed_attrs(seed))
    else:
        standard = definition(shape, seed, dtype=dtype)
    return ops.add(standard * stddev, mean, scope)


def random_normal(
    shape: ShapeLike,
    mean: TensorLike = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers, drawn afresh in each run."""
    with name_scope(name, "random_normal", [shape, mean, stddev]) as scope:
        return _scaled(RANDOM_STANDARD_NORMAL, shape, mean, stddev, dtype, seed, scope)


def truncated_normal(
    shape: ShapeLike,
    mean: TensorLike = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Normally distributed numbers, none more than two deviations from the mean."""
    with name_scope(name, "truncated_normal", [shape, mean, stddev]) as scope:
        return _scaled(TRUNCATED_NORMAL, shape, mean, stddev, dtype, seed, scope)


def stateless_random_normal(
    shape: ShapeLike,
    seed: Any,
    mean: TensorLike = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "stateless_random_normal", [shape, seed, mean, stddev]) as scope:
        return _scaled(STATELESS_NORMAL, shape, mean, stddev, dtype, seed, scope)


def stateless_truncated_normal(
    shape: ShapeLike,
    seed: Any,
    mean: TensorLike = 0.0,
    stddev: Any = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "stateless_truncated_normal", [shape, seed, mean, stddev]) as scope:
        return _scaled(STATELESS_TRUNCATED_NORMAL, shape, mean, stddev, dtype, seed, scope)
