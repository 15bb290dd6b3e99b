"""The largest few of each row."""

from typing import Any, NamedTuple

import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.graph import OpDef, Operation, Tensor, TensorLike, attr, merge_sizes, name_scope
from evergraph.ops.static import static_int
from evergraph.ops.values import Value

__all__ = ["in_top_k", "nth_element", "top_k"]

_RESULTS = "values: T, indices: int32"
TOP_K = OpDef(f"TopK(input: T) -> {_RESULTS}", T=attr.REAL, k=attr.INT, sorted=attr.BOOL(True))
TOP_K_V2 = OpDef(f"TopKV2(input: T, #k: int32) -> {_RESULTS}", T=attr.REAL, sorted=attr.BOOL(True))


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


def top_k(input: TensorLike, k: Any = 1, sorted: bool = True, name: str | None = None) -> TopKV2:
    """The `k` largest elements along the last axis, and their places."""
    return TopKV2(*TOP_K_V2(input, k, sorted=sorted, name=name))


def _top_shapes(x: Tensor, k: int | None) -> Any:
    if k is not None and k < 0:
        raise ValueError(
            f"Dimension size, given by scalar input 1, must be non-negative but is {k}"
        )
    if not x.shape.with_rank_at_least(1):
        return [None, None]
    *outer, last = x.shape.as_list()
    if last is not None and k is not None and last < k:
        raise ValueError(f"input must have last dimension >= k = {k} but is {last}")
    return [[*outer, k]] * 2


def _top(x: Value, k: int) -> tuple[Value, Value]:
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise errors.InvalidArgumentError.of(
            f"input must have at least k columns. Had shape {list(x.shape)}, needed {k}"
        )
    if 4 * k < x.shape[-1]:
        # torch's partial sort breaks ties as it likes, so it serves only where there are none.
        values, places = torch.topk(x, k + 1)
        if not (values[..., 1:] == values[..., :-1]).any():
            return values[..., :k], places[..., :k].int()
    values, places = torch.sort(x, descending=True, stable=True)
    return values[..., :k], places[..., :k].int()


TOP_K.shape(lambda x, *, k: _top_shapes(x, k))
TOP_K.kernel(lambda x, *, k: _top(x, k))
TOP_K_V2.shape(lambda x, k: _top_shapes(x, static_int(k)))
TOP_K_V2.kernel(_top)


@TOP_K.gradient
@TOP_K_V2.gradient
def _(op: Operation, grad: Tensor, _: Any) -> list[Any]:
    x, places = op.inputs[0], op.outputs[1]
    sizes, count = ops.shape(x), ops.size(x)
    starts = ops.reshape(ops.range(0, count, sizes[-1]), ops.concat([sizes[:-1], [1]], 0))
    flat = ops.scatter_nd(ops.reshape(places + starts, [-1, 1]), ops.reshape(grad, [-1]), [count])
    return [ops.reshape(flat, sizes), None][: len(op.inputs)]


_INDEX = attr.INDEX(dtypes.int32)
IN_TOP_K = OpDef("InTopK(predictions: float32, targets: T) -> bool", T=_INDEX, k=attr.INT)
IN_TOP_K_V2 = OpDef("InTopKV2(predictions: float32, targets: T, #k: T) -> bool", T=_INDEX)
IN_TOP_K.no_gradient()
IN_TOP_K_V2.no_gradient()


def in_top_k(
    predictions: TensorLike, targets: TensorLike, k: Any, name: str | None = None
) -> Tensor:
    """For each row of predictions, whether its target is among the `k` largest."""
    with name_scope(name, "in_top_k", [predictions, targets]):
        return IN_TOP_K_V2(predictions, targets, k, name=name)


@IN_TOP_K.shape
@IN_TOP_K_V2.shape
def _(scores: Tensor, targets: Tensor, *k: Tensor) -> Any:
    return [merge_sizes(scores.shape.with_rank(2)[0].value, targets.shape.with_rank(1)[0].value)]


@IN_TOP_K_V2.kernel
def _in_top(scores: Value, targets: Value, k: int) -> Value:
    if scores.ndim != 2 or targets.shape != scores.shape[:1]:
        raise errors.InvalidArgumentError.of(
            f"First dimension of predictions {list(scores.shape)} must match length of targets "
            f"{list(targets.shape)}"
        )
    places = targets.long().clamp(0, scores.shape[1] - 1)
    better = (scores > scores.gather(1, places.unsqueeze(1))).sum(1)
    is_finite = scores.amax(1).isfinite() & scores.amin(1).isfinite()
    return (better < k) & (places == targets) & is_finite


IN_TOP_K.kernel(lambda scores, targets, *, k: _in_top(scores, targets, k))

NTH_ELEMENT = OpDef("NthElement(input: T, #n: int32) -> T", T=attr.REAL, reverse=attr.BOOL(False))


@NTH_ELEMENT.shape
def _(x: Tensor, n: Tensor) -> Any:
    n.shape.with_rank(0)
    _check_nth(x.shape.with_rank_at_least(1)[-1].value, static_int(n) or 0)
    return x.shape[:-1]


def _check_nth(size: int | None, n: int) -> None:
    if n < 0:
        raise ValueError(f"n must be non-negative but is {n}")
    if size is not None and n >= size:
        raise ValueError(f"Input must have last dimension > n = {n}")


def nth_element(
    input: TensorLike, n: Any, reverse: bool = False, name: str | None = None
) -> Tensor:
    return NTH_ELEMENT(input, n, reverse=reverse, name=name)


@NTH_ELEMENT.kernel
def _(x: Value, n: int, *, reverse: bool) -> Value:
    if not x.ndim:
        raise errors.InvalidArgumentError.of("Input must be >= 1-D")
    _check_nth(x.shape[-1], n)
    return torch.kthvalue(x, x.shape[-1] - n if reverse else n + 1).values


@NTH_ELEMENT.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    chosen = ops.cast(ops.equal(ops.expand_dims(op.outputs[0], -1), op.inputs[0]), grad.dtype)
    return [chosen / ops.reduce_sum(chosen, -1, keepdims=True) * ops.expand_dims(grad, -1), None]
