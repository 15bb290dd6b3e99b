"""Ops that every rank of a job runs together. Each is matched with its fellows by its name."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.graph import (
    Effect,
    IndexedSlices,
    OpDef,
    Operation,
    Tensor,
    attr,
    convert_to_tensor_or_indexed_slices,
    name_scope,
)
from evergraph.ops.context import Context
from evergraph.ops.values import Value

_BUCKET_BYTES = 64 << 20

ALL_REDUCE = OpDef(
    "RanksAllReduce(inputs: N*T) -> N*T",
    effect=Effect.WAITS,
    T=attr.REAL,
    reduction=attr.one_of("SUM", "MIN", "MAX", "PRODUCT")("SUM"),
)
BROADCAST = OpDef("RanksBroadcast(inputs: N*T) -> N*T", effect=Effect.WAITS, root=attr.INT)
ALL_GATHER = OpDef("RanksAllGather(input: T) -> T, starts: int64", effect=Effect.WAITS)
for _definition in (ALL_REDUCE, BROADCAST):
    _definition.shape(lambda inputs: [each.shape for each in inputs])
ALL_GATHER.shape(lambda x: [x.shape.sizes and [None, *x.shape.sizes[1:]], [2]])


def _world() -> Any:
    from evergraph.cluster import world  # Few programs need its sockets and threads.

    if (found := world.joined()) is None:
        raise errors.FailedPreconditionError.of(
            "This op needs the other ranks of a job. Call hvd.init(), or make the strategy, first."
        )
    return found


def _bucket_through(
    transfer: Callable[[Any, Value], Any],
    what: str,
    xs: list[Value],
    op: Operation,
    context: Context,
) -> list[Value]:
    """Sends the tensors as one, which `transfer` changes in place."""
    if (world := _world()).size == 1:
        return xs

    def in_place(group: Any, flat: Value, shapes: Any) -> Value:
        if flat.numel():
            transfer(group, flat).wait()
        return flat

    agreed = f"{what} of {op.attrs['T'].name} with shapes {[list(x.shape) for x in xs]}"
    flat = torch.cat([x.reshape(-1) for x in xs])
    flat = world.exchange(op.name, flat, agreed, in_place, context.check_not_cancelled)
    return [part.view(x.shape) for part, x in zip(flat.split([x.numel() for x in xs]), xs)]


@ALL_REDUCE.kernel
def _(xs: list[Value], *, op: Operation, context: Context, reduction: str) -> list[Value]:
    def transfer(group: Any, flat: Value) -> Any:
        return group.allreduce(flat, getattr(torch.distributed.ReduceOp, reduction))

    return _bucket_through(transfer, f"a {reduction.lower()}", xs, op, context)


@BROADCAST.kernel
def _(xs: list[Value], *, op: Operation, context: Context, root: int) -> list[Value]:
    def transfer(group: Any, flat: Value) -> Any:
        return group.broadcast(flat.view(torch.uint8), root)

    return _bucket_through(transfer, f"a broadcast from rank {root}", xs, op, context)


@ALL_GATHER.kernel
def _(x: Value, *, op: Operation, context: Context) -> tuple[Value, Value]:
    """Also gives where this rank's rows start and stop."""
    if not x.ndim:
        raise errors.InvalidArgumentError.of("An allgather joins rows, and a scalar has none.")
    if (world := _world()).size == 1:
        return x, torch.tensor([0, len(x)])
    edges = [0]

    def transfer(group: Any, own: Value, shapes: list[list[int]]) -> Value:
        lengths = [shape[0] for shape in shapes]
        edges.extend(itertools.accumulate(lengths))
        # The libraries gather equal sizes only.
        rows = own.new_empty(world.size + 1, max(lengths), *own.shape[1:])
        rows[-1, : len(own)] = own
        if rows.numel():
            *parts, padded = rows.view(torch.uint8)
            group.allgather(parts, padded).wait()
        return torch.cat([part[:length] for part, length in zip(rows, lengths)])

    agreed = f"an allgather of {op.attrs['T'].name} with rows of shape {list(x.shape[1:])}"
    whole = world.exchange(op.name, x.clone(), agreed, transfer, context.check_not_cancelled)
    return whole, torch.tensor(edges[world.rank : world.rank + 2])


def _summed(op: Operation, grads: Sequence[Any]) -> list[Tensor]:
    filled = [ops.zeros_like(y) if grad is None else grad for y, grad in zip(op.outputs, grads)]
    return ALL_REDUCE(filled)


@ALL_REDUCE.gradient
def _(op: Operation, *grads: Any) -> list[Tensor]:
    if op.attrs["reduction"] != "SUM":
        raise LookupError(f"{op.name} has no gradient: only a sum or an average over ranks has.")
    return _summed(op, grads)


@BROADCAST.gradient
def _(op: Operation, *grads: Any) -> list[Tensor]:
    return [grad * int(_world().rank == op.attrs["root"]) for grad in _summed(op, grads)]


@ALL_GATHER.gradient
def _(op: Operation, grad: Tensor, _: Any) -> Tensor:
    return _summed(op, [grad])[0][op.outputs[1][0] : op.outputs[1][1]]


def _numeric(value: Any) -> Any:
    tensor = convert_to_tensor_or_indexed_slices(value)
    if tensor.dtype.base_dtype is dtypes.string:
        raise TypeError(f"Ranks exchange numbers and booleans, but {tensor.name} holds strings.")
    return tensor


def _in_buckets(build: Callable[..., list[Tensor]], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Each exchange waits for every rank, so tensors of one type go together."""
    buckets: dict[Any, list[int]] = defaultdict(list)
    filled: dict[Any, int] = defaultdict(int)
    for index, tensor in enumerate(tensors):
        dtype = tensor.dtype.base_dtype
        buckets[dtype, filled[dtype] // _BUCKET_BYTES].append(index)
        filled[dtype] += dtype.size * math.prod(size or 1 for size in tensor.shape.sizes or ())
    results: dict[int, Tensor] = {}
    for indices in buckets.values():
        results.update(zip(indices, build([tensors[index] for index in indices])))
    return [results[index] for index in range(len(tensors))]


def all_reduce(values: Sequence[Any], reduction: str = "SUM") -> list[Any]:
    """None stays None. The sum of IndexedSlices is all their rows."""
    results = [None if each is None else _numeric(each) for each in values]
    if _world().size == 1:
        return results
    dense = {i: each for i, each in enumerate(results) if isinstance(each, Tensor)}
    reduced = _in_buckets(functools.partial(ALL_REDUCE, reduction=reduction), list(dense.values()))
    for index, each in enumerate(results):
        if isinstance(each, IndexedSlices):
            if reduction != "SUM":
                raise NotImplementedError("IndexedSlices can be summed or averaged, no more.")
            rows, indices = all_gather(each.values), all_gather(each.indices)
            results[index] = IndexedSlices(rows, indices, each.dense_shape)
    for index, each in zip(dense, reduced):
        results[index] = each
    return results


def all_gather(value: Any, name: str | None = None) -> Tensor:
    return ALL_GATHER(_numeric(value), name=name)[0]


def broadcast(values: Sequence[Any], root: int) -> list[Tensor]:
    if root not in range(size := _world().size):
        raise ValueError(f"The root must be one of the {size} ranks, not {root!r}.")
    return _in_buckets(functools.partial(BROADCAST, root=root), list(map(_numeric, values)))


def broadcast_variables(variables: Sequence[Any], root: int) -> Operation:
    with name_scope(None, "broadcast_variables", variables := list(variables)):
        return ops.group(*map(ops.assign, variables, broadcast(variables, root)))


def mapped(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """Applies an elementwise function to a gradient of any kind."""
    if isinstance(value, IndexedSlices):
        return IndexedSlices(function(value.values), value.indices, value.dense_shape)
    return None if value is None else function(value)
