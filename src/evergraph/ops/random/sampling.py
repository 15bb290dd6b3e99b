"""Shuffles, crops, and draws from the categorical, gamma and Poisson distributions."""

from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.graph import (
    OpDef,
    Operation,
    ShapeLike,
    Tensor,
    TensorLike,
    attr,
    broadcast_shape,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import invalid, shape_tensor
from evergraph.ops.context import Context
from evergraph.ops.random import numbers
from evergraph.ops.random.basic import STATEFUL, STATELESS, random_uniform
from evergraph.ops.random.streams import (
    BLOCKS_PER_NUMBER,
    Source,
    seed_attrs,
    stateless_source,
    stream_of,
)
from evergraph.ops.static import static_int, static_shape

__all__ = [
    "categorical", "multinomial", "random_crop", "random_gamma", "random_poisson",
    "random_shuffle", "stateless_categorical", "stateless_multinomial",
]  # fmt: skip

RANDOM_SHUFFLE = OpDef("RandomShuffle(value: T) -> T", **STATEFUL)
RANDOM_SHUFFLE.shape(lambda value: value.shape)


def random_shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """The rows of `value` in a random order."""
    return RANDOM_SHUFFLE(value, name=name, **seed_attrs(seed))


@RANDOM_SHUFFLE.kernel
def _(value: np.ndarray, *, op: Operation, context: Context) -> np.ndarray:
    if value.size <= 1 or len(value) <= 1:
        return value
    count, stream = len(value), stream_of(op, context)
    if not (op.attrs["seed"] or op.attrs["seed2"]):
        return value.take(stream.generator().permutation(count), 0)
    words = numbers.words(stream.source((count + 2) // 4), count - 1)
    order = list(range(count))
    for here, step in enumerate((words % np.arange(count, 1, -1)).tolist()):
        order[here], order[here + step] = order[here + step], order[here]
    return value[order]


def random_crop(
    value: TensorLike, size: Any, seed: int | None = None, name: str | None = None
) -> Tensor:
    with name_scope(name, "random_crop", [value, size]) as scope:
        value = convert_to_tensor(value, name="value")
        size = convert_to_tensor(size, dtypes.int32, "size")
        shape = ops.shape(value)
        choices = shape - size + 1
        known = ops.constant_value(choices)
        if known is None or known.min(initial=1) < 1:
            message = ["Need value.shape >= size, got ", shape, size]
            check = ops.Assert(ops.reduce_all(choices > 0), message, summarize=1000)
            choices = ops.with_dependencies([check], choices)
        draws = random_uniform(ops.shape(size), 0, dtypes.int32.max, dtypes.int32, seed)
        return ops.slice(value, draws % choices, size, scope)


_CLASS_TYPES: dict[str, Any] = {"T": attr.REAL, "output_dtype": attr.INDEX(dtypes.int64)}
MULTINOMIAL = OpDef(
    "Multinomial(logits: T, #num_samples: int32) -> output_dtype", **STATEFUL, **_CLASS_TYPES
)
STATELESS_MULTINOMIAL = OpDef(
    "StatelessMultinomial(logits: T, #num_samples: int32, #seed: Tseed) -> output_dtype",
    **_CLASS_TYPES,
    **STATELESS,
)


def multinomial(
    logits: TensorLike,
    num_samples: Any,
    seed: int | None = None,
    name: str | None = None,
    output_dtype: Any = None,
) -> Tensor:
    """For each row of logits, `num_samples` classes drawn by its softmax."""
    with name_scope(name, "multinomial", [logits]):
        logits = convert_to_tensor(logits, name="logits")
        return MULTINOMIAL(logits, num_samples, output_dtype=output_dtype, **seed_attrs(seed))


def categorical(
    logits: TensorLike,
    num_samples: Any,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    return multinomial(logits, num_samples, seed, name or "categorical", dtype)


def stateless_multinomial(
    logits: TensorLike,
    num_samples: Any,
    seed: Any,
    output_dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "stateless_multinomial", [logits, seed]):
        return STATELESS_MULTINOMIAL(logits, num_samples, seed, output_dtype=output_dtype)


def stateless_categorical(
    logits: TensorLike,
    num_samples: Any,
    seed: Any,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    return stateless_multinomial(logits, num_samples, seed, dtype, name or "stateless_categorical")


def _classes(source: Source, logits: np.ndarray, count: int) -> Any:
    if logits.ndim != 2 or count < 0 or not logits.shape[1]:
        raise invalid(
            "logits should be a matrix with at least one class, and num_samples nonnegative, but "
            f"they are of shape {list(logits.shape)} and {count}"
        )
    weights = torch.from_numpy(logits.astype(np.float64)).nan_to_num_(*[-np.inf] * 3)
    largest = weights.amax(1, keepdim=True).nan_to_num_()
    totals = weights.sub_(largest).exp_().cumsum_(1)
    draws = numbers.uniform(source, len(logits) * count, dtypes.float64)
    targets = torch.from_numpy(draws).reshape(len(logits), count) * totals[:, -1:]
    return torch.searchsorted(totals, targets, right=True).numpy()


@MULTINOMIAL.kernel
def _(logits: np.ndarray, count: int, *, T: DType, op: Operation, context: Context) -> Any:
    room = len(logits) * (count + -count % 4) * BLOCKS_PER_NUMBER * (2 if T.size == 8 else 1)
    return _classes(stream_of(op, context).source(max(room, 0)), logits, count)


STATELESS_MULTINOMIAL.kernel(lambda logits, n, seed: _classes(stateless_source(seed), logits, n))
for _definition in (MULTINOMIAL, STATELESS_MULTINOMIAL):
    _definition.shape(
        lambda logits, count, *seed: [logits.shape.with_rank(2)[0], static_int(count)]
    )
    _definition.no_gradient()

RANDOM_GAMMA = OpDef(
    "RandomGamma(#shape: S, alpha: T) -> T", S=attr.INDEX, T=attr.FLOATING, **STATEFUL
)
RANDOM_GAMMA_GRAD = OpDef("RandomGammaGrad(alpha: T, sample: T) -> T")
RANDOM_POISSON = OpDef(
    "RandomPoissonV2(#shape: S, rate: R) -> dtype",
    S=attr.INDEX,
    R=attr.REAL(dtypes.float64),
    **STATEFUL,
    dtype=attr.REAL(dtypes.int64),
)
OLD_RANDOM_POISSON = OpDef("RandomPoisson(#shape: S, rate: dtype) -> dtype", **STATEFUL)
for _definition in (RANDOM_GAMMA, RANDOM_POISSON, OLD_RANDOM_POISSON):
    _definition.shape(lambda shape, parameter: static_shape(shape).concatenate(parameter.shape))


def random_gamma(
    shape: ShapeLike,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "random_gamma", [shape, alpha, beta]):
        alpha = convert_to_tensor(alpha, dtype, "alpha")
        beta = convert_to_tensor(1 if beta is None else beta, dtype, "beta")
        alpha += ops.zeros_like(beta)
        draws = RANDOM_GAMMA(shape_tensor(shape), alpha, **seed_attrs(seed))
        return ops.maximum(np.finfo(alpha.dtype.as_numpy_dtype).tiny, draws / beta)


@RANDOM_GAMMA.kernel
def _(shape: list[int], alpha: np.ndarray, *, op: Operation, context: Context) -> np.ndarray:
    valid = alpha >= 0
    generator = stream_of(op, context).generator()
    draws = generator.standard_gamma(np.where(valid, alpha, 1), (*shape, *alpha.shape))
    return np.where(valid, draws, np.nan)


@RANDOM_GAMMA.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    shape, alpha = op.inputs
    slopes = RANDOM_GAMMA_GRAD(alpha, op.outputs[0])
    return [None, ops.reduce_sum(grad * slopes, ops.range(ops.size(shape)))]


RANDOM_GAMMA_GRAD.shape(lambda alpha, sample: broadcast_shape(alpha.shape, sample.shape))
RANDOM_GAMMA_GRAD.kernel(lambda *pair: torch._standard_gamma_grad(*torch.broadcast_tensors(*pair)))


def random_poisson(
    lam: Any,
    shape: ShapeLike,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "random_poisson", [lam, shape]):
        return RANDOM_POISSON(shape_tensor(shape), lam, dtype=dtype, **seed_attrs(seed))


@OLD_RANDOM_POISSON.kernel
@RANDOM_POISSON.kernel
def _(shape: list[int], rate: np.ndarray, *, op: Operation, context: Context) -> np.ndarray:
    return stream_of(op, context).generator().poisson(rate, (*shape, *rate.shape))
