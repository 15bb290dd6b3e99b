"""horovod.tensorflow"""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.cluster import collectives
from evergraph.cluster.collectives import mapped
from evergraph.contrib.horovod.job import *  # noqa: F403
from evergraph.contrib.horovod.job import local_rank, local_size, rank, size
from evergraph.contrib.horovod.keras_optimizers import distribute
from evergraph.graph import (
    Graph,
    Operation,
    Tensor,
    convert_to_tensor,
    convert_to_tensor_or_indexed_slices,
    device as placed_on,
    name_scope,
)
from evergraph.keras.optimizer import Optimizer as KerasOptimizer, TFOptimizer
from evergraph.session import Session
from evergraph.train.replicas import BroadcastHook
from evergraph.train.wrapping import WrappingOptimizer
from evergraph.variables import global_variables

Average, Sum, Adasum, Min, Max, Product = range(6)
_REDUCTIONS = {Average: "SUM", Sum: "SUM", Min: "MIN", Max: "MAX", Product: "PRODUCT"}


class NoneCompressor:
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, Any]:
        return tensor, None

    @staticmethod
    def decompress(tensor: Tensor, ctx: Any) -> Tensor:
        return tensor


class FP16Compressor:
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, Any]:
        narrow = ops.cast(tensor, dtypes.float16) if tensor.dtype.is_floating else tensor
        return narrow, tensor.dtype.base_dtype

    @staticmethod
    def decompress(tensor: Tensor, ctx: Any) -> Tensor:
        return ops.cast(tensor, ctx)


class Compression:
    none, fp16 = NoneCompressor, FP16Compressor


def _scaled(values: Sequence[Any], factor: float) -> list[Any]:
    if factor == 1:
        return list(values)

    def scale(x: Tensor) -> Tensor:
        if x.dtype.is_floating:
            return x * factor
        return ops.cast(ops.cast(x, dtypes.float64) * factor, x.dtype)

    return [mapped(scale, each) for each in values]


def grouped_allreduce(
    tensors: Sequence[Any], average: bool | None = None, device_dense: str = "",
    device_sparse: str = "", compression: Any = NoneCompressor, op: int | None = None,
    prescale_factor: float = 1.0, postscale_factor: float = 1.0, name: str | None = None,
) -> list[Any]:  # fmt: skip
    if op is not None and average is not None:
        raise ValueError("The op parameter supersedes average. Please provide only one of them.")
    op = (Average if average in (None, True) else Sum) if op is None else op
    if op not in _REDUCTIONS:
        raise NotImplementedError("Evergraph has no Adasum. Use hvd.Average or hvd.Sum.")
    with name_scope(name, "HorovodAllreduce", [each for each in tensors if each is not None]):
        given = [None if x is None else convert_to_tensor_or_indexed_slices(x) for x in tensors]
        results = _scaled(given, prescale_factor)
        dense = {i: compression.compress(x) for i, x in enumerate(results) if isinstance(x, Tensor)}
        sparse = [None if index in dense else each for index, each in enumerate(results)]
        with placed_on(device_sparse):
            results = collectives.all_reduce(sparse, _REDUCTIONS[op])
        with placed_on(device_dense):
            totals = collectives.all_reduce([x for x, _ in dense.values()], _REDUCTIONS[op])
        for (index, (_, note)), total in zip(dense.items(), totals):
            results[index] = compression.decompress(total, note)
        if op == Average:
            results = [mapped(lambda x: x / size(), each) for each in results]
        return _scaled(results, postscale_factor)


def allreduce(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """The average over all ranks, unless `average` or `op` says otherwise."""
    return grouped_allreduce([tensor], *args, **kwargs)[0]


def allgather(tensor: Any, name: str | None = None) -> Tensor:
    """Every rank's rows, in the order of the ranks. Their numbers may differ."""
    size()
    return collectives.all_gather(tensor, name or "HorovodAllgather")


def broadcast(tensor: Any, root_rank: int, name: str | None = None) -> Tensor:
    size()
    with name_scope(name, "HorovodBroadcast", [tensor]):
        return collectives.broadcast([tensor], root_rank)[0]


def broadcast_variables(variables: Any, root_rank: int) -> Operation:
    size()
    return collectives.broadcast_variables(variables, root_rank)


def broadcast_global_variables(root_rank: int) -> Operation:
    return broadcast_variables(global_variables(), root_rank)


def _as_op(number: Callable[[], int]) -> Callable[..., Tensor]:
    return lambda name=None: ops.constant(number(), name=name)


size_op, rank_op, local_size_op, local_rank_op = map(_as_op, (size, rank, local_size, local_rank))


def evaluated(build: Callable[[], Any]) -> Any:
    """Runs collectives on plain values, and leaves the program's graph as it is."""
    with Graph().as_default(), Session() as session:
        return session.run(build())


def allgather_object(obj: Any, session: Any = None, name: str | None = None) -> list[Any]:
    data = np.frombuffer(pickle.dumps(obj), np.uint8)
    whole, lengths = evaluated(lambda: [allgather(data, name), allgather([len(data)], name)])
    return [pickle.loads(part.tobytes()) for part in np.split(whole, np.cumsum(lengths)[:-1])]


def broadcast_object(
    obj: Any, root_rank: int = 0, session: Any = None, name: str | None = None
) -> Any:
    return allgather_object(obj if rank() == root_rank else None, session, name)[root_rank]


BroadcastGlobalVariablesHook = BroadcastHook


def gradient_averager(
    device_dense: str = "", device_sparse: str = "", compression: Any = NoneCompressor,
    sparse_as_dense: bool = False, backward_passes_per_step: int = 1, op: int = Average,
    gradient_predivide_factor: float = 1.0, average_aggregated_gradients: bool = False,
    num_groups: int = 0, groups: Any = None,
) -> Callable[[Sequence[Any]], list[Any]]:  # fmt: skip
    """The groups only say which gradients travel together, and all do."""
    if backward_passes_per_step != 1:
        raise NotImplementedError("backward_passes_per_step must be 1. Use a larger batch.")
    if gradient_predivide_factor != 1 and op != Average:
        raise ValueError("gradient_predivide_factor not supported with op != Average")

    def averaged(grads: Sequence[Any]) -> list[Any]:
        if size() == 1:
            return list(grads)
        if sparse_as_dense:
            grads = [None if grad is None else convert_to_tensor(grad) for grad in grads]
        factors = 1 / gradient_predivide_factor, gradient_predivide_factor
        return grouped_allreduce(
            grads, None, device_dense, device_sparse, compression, op, *factors
        )

    return averaged


class _DistributedOptimizer(WrappingOptimizer):
    def __init__(self, optimizer: Any, name: str, use_locking: bool, averaged: Any) -> None:
        super().__init__(optimizer, use_locking, name)
        self._optimizer, self._averaged = optimizer, averaged

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Any]]:
        grads, variables = zip(*self._opt.compute_gradients(*args, **kwargs))
        return list(zip(self._averaged(grads), variables))

    def apply_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._opt.apply_gradients(*args, **kwargs)


def DistributedOptimizer(
    optimizer: Any, name: str | None = None, use_locking: bool = False, *args: Any, **kwargs: Any
) -> Any:
    """Its `compute_gradients` averages over the ranks. It takes `gradient_averager`'s options."""
    if isinstance(optimizer, TFOptimizer):
        return TFOptimizer(DistributedOptimizer(optimizer.optimizer, name, False, *args, **kwargs))
    if isinstance(optimizer, KerasOptimizer):
        copy = type(optimizer).from_config(optimizer.get_config())
        return distribute(copy, gradient_averager(*args, **kwargs))
    if not hasattr(optimizer, "compute_gradients"):
        raise ValueError(f"Expected an optimizer of tf.train or tf.keras, not {optimizer!r}.")
    name = name or f"Distributed{type(optimizer).__name__}"
    return _DistributedOptimizer(optimizer, name, use_locking, gradient_averager(*args, **kwargs))


class DistributedGradientTape:
    def __init__(self, gradtape: Any, *args: Any, **kwargs: Any) -> None:
        self._tape, self._averaged = gradtape, gradient_averager(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tape, name)

    def gradient(self, *args: Any, **kwargs: Any) -> Any:
        grads = self._tape.gradient(*args, **kwargs)
        if not nest.is_sequence(grads):
            return self._averaged([grads])[0]
        return nest.pack_sequence_as(grads, self._averaged(nest.flatten(grads)))
