"""The strategies: which devices and workers there are, and how their values are added up."""

import contextlib
import enum
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from evergraph import ops
from evergraph.cluster import addresses, collectives
from evergraph.cluster.spec import ClusterSpec
from evergraph.data.dataset import Dataset
from evergraph.graph import GraphKeys, convert_to_tensor, device as placed_on, get_default_graph
from evergraph.graph.devices import canonical_name
from evergraph.runtime.hardware import visible_accelerators
from evergraph.train.strategies import inputs
from evergraph.train.strategies.replicas import (
    PerReplica,
    ReduceOp,
    ReplicaContext,
    Team,
    local_sum,
    regrouped,
)
from evergraph.variables import variable_creator_scope


class _Entered(threading.local):
    strategy: "Strategy | None" = None


_ENTERED = _Entered()


class Strategy:
    """By itself, the default: one replica, placed as the program says."""

    devices: tuple[str, ...] = ("",)
    rank, workers = 0, 1

    extended = property(lambda self: _Extended(self))
    num_replicas_in_sync = num_towers = property(lambda self: len(self.devices) * self.workers)

    @contextlib.contextmanager
    def scope(self) -> Iterator["Strategy"]:
        if _ENTERED.strategy not in (None, self):
            raise RuntimeError("Mixing different tf.distribute.Strategy objects: one is in force.")
        with contextlib.ExitStack() as stack:
            if _ENTERED.strategy is None:
                stack.enter_context(placed_on(self.devices[0]))
                stack.enter_context(variable_creator_scope(self._make_variable))
                stack.callback(setattr, _ENTERED, "strategy", None)
                _ENTERED.strategy = self
            yield self

    def _make_variable(self, create: Callable[..., Any], **kwargs: Any) -> Any:
        """Every worker starts from the first one's values."""
        source = kwargs["initial_value"]
        is_saved = (
            kwargs["collections"] is None or GraphKeys.GLOBAL_VARIABLES in kwargs["collections"]
        )
        if self.workers > 1 and source is not None and is_saved:

            def shared() -> Any:
                value = convert_to_tensor(source() if callable(source) else source, kwargs["dtype"])
                return collectives.broadcast([value], 0)[0]

            kwargs["initial_value"] = shared
        variable = create(**kwargs)
        variable._distribute_strategy = self
        return variable

    def experimental_run_v2(self, fn: Any, args: Any = (), kwargs: Any = None) -> Any:
        with self.scope():
            return regrouped(Team(self).run(fn, *args, **kwargs or {}))

    def experimental_run(self, fn: Any, input_iterator: Any = None) -> Any:
        args = () if input_iterator is None else (input_iterator.get_next(),)
        return self.experimental_run_v2(fn, args)

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        return value.values if isinstance(value, PerReplica) else (value,)

    unwrap = experimental_local_results

    def group(self, value: Any, name: str | None = None) -> Any:
        return ops.group(*self.unwrap(value), name=name)

    def reduce(self, reduce_op: Any, value: Any, axis: Any = None) -> Any:
        """Over the replicas, and also along `axis` of each one's value if that is given."""
        if axis is None:
            return self.extended.reduce_to(reduce_op, value)
        parts = self._parts(value)
        sums = [ops.reduce_sum(each, axis) for each in parts]
        counts = [ops.cast(ops.size(x) // ops.size(y), y.dtype) for x, y in zip(parts, sums)]
        total = self.extended.reduce_to(ReduceOp.SUM, PerReplica(sums))
        if _is_mean(reduce_op):
            return total / self.extended.reduce_to(ReduceOp.SUM, PerReplica(counts))
        return total

    def _parts(self, value: Any) -> tuple[Any, ...]:
        return value.values if isinstance(value, PerReplica) else (value,) * len(self.devices)

    def experimental_distribute_dataset(self, dataset: Any) -> inputs.DistributedDataset:
        inputs.check_sharded_here(self, dataset)
        return inputs.DistributedDataset(self, dataset, splits=True)

    def experimental_distribute_datasets_from_function(self, dataset_fn: Any) -> Any:
        return inputs.DistributedDataset(self, dataset_fn(self.input_context), splits=False)

    def make_dataset_iterator(self, dataset: Any) -> inputs.DistributedIterator:
        return self.experimental_distribute_dataset(dataset).make_initializable_iterator()

    def make_input_fn_iterator(self, input_fn: Any) -> inputs.DistributedIterator:
        return inputs.DistributedIterator(self, input_fn(self.input_context), splits=False)

    def experimental_make_numpy_dataset(self, numpy_input: Any, session: Any = None) -> Dataset:
        return Dataset.from_tensor_slices(numpy_input)

    @property
    def input_context(self) -> inputs.InputContext:
        return inputs.InputContext(self.workers, self.rank, self.num_replicas_in_sync)

    def update_config_proto(self, config_proto: Any) -> Any:
        return config_proto


def _is_mean(reduce_op: Any) -> bool:
    return ReduceOp(getattr(reduce_op, "name", reduce_op).upper()) is ReduceOp.MEAN


class _Extended:
    """`strategy.extended`. One tensor serves all devices, so destinations change nothing."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self.worker_devices, self.parameter_devices = strategy.devices, strategy.devices[:1]
        self.should_checkpoint = self.should_save_summary = strategy.rank == 0
        self.call_for_each_replica = strategy.experimental_run_v2

    def reduce_to(self, reduce_op: Any, value: Any, destinations: Any = None) -> Any:
        return self.batch_reduce_to(reduce_op, [(value, destinations)])[0]

    def batch_reduce_to(self, reduce_op: Any, value_destination_pairs: Iterable[Any]) -> list[Any]:
        strategy = self._strategy
        with placed_on(strategy.devices[0]):
            totals = [local_sum(strategy._parts(value)) for value, _ in value_destination_pairs]
            totals = collectives.all_reduce(totals) if strategy.workers > 1 else totals
            if (count := strategy.num_replicas_in_sync) == 1 or not _is_mean(reduce_op):
                return totals
            return [collectives.mapped(lambda x: x / count, each) for each in totals]

    def update(
        self, var: Any, fn: Any, args: Any = (), kwargs: Any = None, group: bool = True
    ) -> Any:
        result = fn(var, *args, **kwargs or {})
        return result if group else [result]

    def colocate_vars_with(self, colocate_with_variable: Any) -> Any:
        return get_default_graph().colocate_vars_with(colocate_with_variable)


def _local_devices(gpus: int | None = None) -> tuple[str, ...]:
    count = len(visible_accelerators()) if gpus is None else gpus
    return tuple(f"/device:GPU:{index}" for index in range(count)) or ("/device:CPU:0",)


class OneDeviceStrategy(Strategy):
    def __init__(self, device: str | None) -> None:
        self.devices = (canonical_name(device or ""),)


class MirroredStrategy(Strategy):
    """One replica on each device: by default each GPU, or the CPU if there is none."""

    def __init__(
        self, devices: Any = None, num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None, cross_device_ops: Any = None,
        auto_shard_dataset: bool = False, cross_tower_ops: Any = None,
    ) -> None:  # fmt: skip
        gpus = num_gpus_per_worker if num_gpus is None else num_gpus
        self.devices = tuple(map(canonical_name, devices)) if devices else _local_devices(gpus)
        if len(set(self.devices)) < len(self.devices):
            raise ValueError(f"No duplicates allowed in `devices` argument: {devices}")


class CentralStorageStrategy(MirroredStrategy):
    def __init__(self, compute_devices: Any = None, parameter_device: Any = None) -> None:
        super().__init__(compute_devices)


class CrossDeviceOps:
    """These chose how replicas' values were added up. The sum is the same, so there is one way."""

    def __init__(self, *how: Any, **more: Any) -> None:
        pass


class CollectiveCommunication(enum.Enum):
    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


class MultiWorkerMirroredStrategy(Strategy):
    """The workers are those of TF_CONFIG or, without it, the ranks that a launcher started."""

    def __init__(self, communication: Any = CollectiveCommunication.AUTO) -> None:
        from evergraph.cluster import ranks, world

        self.devices, config = _local_devices(), json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, task = ClusterSpec(config.get("cluster", {})), config.get("task", {})
        if "ps" in cluster.jobs:
            raise ValueError("MultiWorkerMirroredStrategy has no use for the cluster's ps tasks.")
        jobs = [job for job in ("chief", "master", "worker") if job in cluster.jobs]
        tasks = [(job, index) for job in jobs for index in cluster.task_indices(job)]
        own = task.get("type"), int(task.get("index", 0))
        if own in tasks:
            first = addresses.split(cluster.task_address(*tasks[0]))
            place = ranks.Place(tasks.index(own), len(tasks), *first)
        elif tasks and own[0] != "evaluator":
            raise ValueError(f"TF_CONFIG's task, {task}, is not one of its workers: {tasks}")
        else:
            place = ranks.Place() if tasks else ranks.place_from_environment()
            if place.size > 1:  # Launchers start a rank for each GPU.
                self.devices = (self.devices[place.rank % len(self.devices)],)
        self.rank, self.workers = place.rank, place.size
        if self.workers > 1:
            world.join(place)


class CollectiveAllReduceStrategy(MultiWorkerMirroredStrategy):
    def __init__(
        self, num_gpus_per_worker: int = 0, communication: Any = CollectiveCommunication.AUTO
    ) -> None:
        super().__init__(communication)
        self.devices = _local_devices(num_gpus_per_worker)


_DEFAULT = Strategy()


def get_strategy() -> Strategy:
    replica = get_default_graph().state.replica
    return replica.strategy if replica else _ENTERED.strategy or _DEFAULT


def has_strategy() -> bool:
    return get_strategy() is not _DEFAULT


def get_replica_context() -> ReplicaContext | None:
    """None inside a strategy's scope but outside its replicas."""
    replica = get_default_graph().state.replica
    return replica or (None if has_strategy() else ReplicaContext.alone(_DEFAULT))


def in_cross_replica_context() -> bool:
    return get_replica_context() is None
