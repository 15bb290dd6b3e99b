"""Fractional pooling: windows of two neighbouring sizes, in a random order."""

from typing import Any, NamedTuple

import numpy as np
import torch

from evergraph import ops
from evergraph.base import errors
from evergraph.graph import Effect, OpDef, Operation, Tensor, TensorLike, attr, get_default_graph
from evergraph.ops.context import Context
from evergraph.ops.static import static_shape
from evergraph.ops.values import Value

__all__ = ["fractional_avg_pool", "fractional_max_pool"]

_ATTRS: dict[str, Any] = {
    "T": attr.REAL, "pooling_ratio": attr.FLOATS, "pseudo_random": attr.BOOL(False),
    "overlapping": attr.BOOL(False), "deterministic": attr.BOOL(False), "seed": attr.INT(0),
    "seed2": attr.INT(0),
}  # fmt: skip
_EDGES = "row_pooling_sequence: int64, col_pooling_sequence: int64"
_GIVEN_EDGES = "#row_pooling_sequence: int64, #col_pooling_sequence: int64"
MAX, AVG = (
    OpDef(f"Fractional{kind}Pool(value: T) -> output: T, {_EDGES}", effect=Effect.STATE, **_ATTRS)
    for kind in ("Max", "Avg")
)
MAX_GRAD, AVG_GRAD = (
    OpDef(f"Fractional{head}, out_backprop: T, {_GIVEN_EDGES}) -> T", overlapping=attr.BOOL(False))
    for head in (
        "MaxPoolGrad(orig_input: T, orig_output: T",
        "AvgPoolGrad(#orig_input_tensor_shape: int64",
    )
)
MAX_GRAD.shape(lambda x, *rest: x.shape)
AVG_GRAD.shape(lambda sizes, *rest: static_shape(sizes).with_rank(4))


class FractionalPool(NamedTuple):
    output: Tensor
    row_pooling_sequence: Tensor
    col_pooling_sequence: Tensor


def _builder(definition: OpDef) -> Any:
    def pool(
        value: TensorLike, pooling_ratio: Any, pseudo_random: bool = False,
        overlapping: bool = False, deterministic: bool = False, seed: int = 0, seed2: int = 0,
        name: str | None = None,
    ) -> FractionalPool:  # fmt: skip
        outputs = definition(
            value, pooling_ratio=pooling_ratio, pseudo_random=pseudo_random, seed=seed, name=name,
            overlapping=overlapping, deterministic=deterministic,
            seed2=seed2 or get_default_graph().seed or 0,
        )  # fmt: skip
        return FractionalPool(*outputs)

    return pool


fractional_max_pool, fractional_avg_pool = _builder(MAX), _builder(AVG)


def _pooled_size(size: int, ratio: float) -> int:
    return int(np.float32(size) / np.float32(ratio))


@MAX.shape
@AVG.shape
def _(x: Tensor, *, pooling_ratio: list[float]) -> Any:
    if len(pooling_ratio) != 4 or min(pooling_ratio) < 1 or pooling_ratio[::3] != [1, 1]:
        raise ValueError(f"pooling_ratio must be [1, at least 1, at least 1, 1]: {pooling_ratio}")
    sizes = [
        n and _pooled_size(n, r) for n, r in zip(x.shape.with_rank(4).as_list(), pooling_ratio)
    ]
    return [sizes, [None], [None]]


def _edges(size: int, ratio: float, pseudo_random: bool, rng: np.random.Generator) -> list[int]:
    count = _pooled_size(size, ratio)
    if count < 1:
        raise errors.InvalidArgumentError.of(f"pooling_ratio {ratio} exceeds the size {size}")
    if pseudo_random:
        return ((np.arange(count + 1) * size + rng.integers(count)) // count).tolist()
    widths = size // count + (rng.permutation(count) < size % count)
    return [0, *np.cumsum(widths).tolist()]


def _places(sizes: Any, edges: Any, overlapping: bool, like: Value) -> tuple[Value, Value]:
    """Each window's places in a flat plane, as [rows, columns, taps], and which of them count."""
    parts = []
    for size, each in zip(sizes[1:3], edges):
        if min(each) < 0 or any(a >= min(b, size) for a, b in zip(each, each[1:])):
            raise errors.InvalidArgumentError.of(f"{each} is no pooling sequence for size {size}")
        bounds = torch.tensor(each, device=like.device).unsqueeze(1)
        ends = (bounds[1:] + overlapping).clamp(max=size)
        places = bounds[:-1] + torch.arange(int((ends - bounds[:-1]).max()), device=like.device)
        parts.append((places.minimum(ends - 1), places < ends))
    (rows, in_rows), (columns, in_columns) = parts
    flat = rows[:, None, :, None] * sizes[2] + columns[None, :, None, :]
    return flat.flatten(2), (in_rows[:, None, :, None] & in_columns[None, :, None, :]).flatten(2)


@MAX.kernel
@AVG.kernel
def _(x: Value, *, op: Operation, context: Context) -> list[Value]:
    attrs = op.attrs
    seeds = [attrs["seed"] % 2**64, attrs["seed2"] % 2**64]
    if attrs["deterministic"]:
        rng = np.random.default_rng(seeds)
    else:
        rng = context.private(op, lambda: np.random.default_rng(seeds if any(seeds) else None))
    pairs = zip(x.shape[1:3], attrs["pooling_ratio"][1:3])
    edges = [_edges(size, ratio, attrs["pseudo_random"], rng) for size, ratio in pairs]
    places, counted = _places(x.shape, edges, attrs["overlapping"], x)
    windows, counted = x.flatten(1, 2)[:, places], counted.unsqueeze(-1)
    y = windows.amax(3) if op.definition is MAX else (windows * counted).sum(3) / counted.sum(2)
    return [y.to(x.dtype), *map(torch.tensor, edges)]


def _spread(sizes: Any, places: Value, shares: Value) -> Value:
    flat = shares.new_zeros(sizes).flatten(1, 2)
    return flat.index_add_(1, places.flatten(), shares.flatten(1, 3)).reshape(sizes)


@MAX_GRAD.kernel
def _(x: Value, y: Value, grad: Value, *edges: list[int], overlapping: bool) -> Value:
    places, _ = _places(x.shape, edges, overlapping, x)
    windows = x.flatten(1, 2)[:, places]
    shares = torch.zeros_like(windows).scatter_(3, windows.argmax(3, True), grad.unsqueeze(3))
    return _spread(x.shape, places, shares)


@AVG_GRAD.kernel
def _(sizes: list[int], grad: Value, *edges: list[int], overlapping: bool) -> Value:
    places, counted = _places(sizes, edges, overlapping, grad)
    counted = counted.unsqueeze(-1)
    shares = grad.unsqueeze(3) * counted / counted.sum(2, keepdim=True)
    return _spread(sizes, places, shares.to(grad.dtype))


@MAX.gradient
@AVG.gradient
def _(op: Operation, grad: Tensor, *_: Any) -> Tensor:
    (x,), (y, *edges), overlapping = op.inputs, op.outputs, op.attrs["overlapping"]
    if op.definition is MAX:
        return MAX_GRAD(x, y, grad, *edges, overlapping=overlapping)
    return AVG_GRAD(ops.shape(x, out_type="int64"), grad, *edges, overlapping=overlapping)
