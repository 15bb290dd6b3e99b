"""Device functions that put variables on parameter servers, and the ways to choose a server."""

import hashlib
import itertools
from collections.abc import Callable
from typing import Any

from evergraph.cluster.spec import ClusterSpec
from evergraph.graph import DeviceSpec, Operation

STANDARD_PS_OPS = (
    "Variable", "VariableV2", "AutoReloadVariable", "VarHandleOp", "MutableHashTable",
    "MutableHashTableV2", "MutableHashTableOfTensors", "MutableHashTableOfTensorsV2",
    "MutableDenseHashTable", "MutableDenseHashTableV2",
)  # fmt: skip


def replica_device_setter(
    ps_tasks: int = 0,
    ps_device: str = "/job:ps",
    worker_device: str = "/job:worker",
    merge_devices: bool = True,
    cluster: Any = None,
    ps_ops: Any = None,
    ps_strategy: Any = None,
) -> Callable[[Any], str] | None:
    """A function for `tf.device`, or None if there is no parameter server."""
    server, worker = (
        DeviceSpec.from_string(ps_device or ""),
        DeviceSpec.from_string(worker_device or ""),
    )
    if cluster is not None:
        cluster = ClusterSpec(cluster)
        ps_tasks = cluster.num_tasks(server.job) if server.job in cluster.jobs else 0
    if ps_tasks == 0:
        return None
    held_types = STANDARD_PS_OPS if ps_ops is None else ps_ops
    choose_task = RoundRobinStrategy(ps_tasks) if ps_strategy is None else ps_strategy
    if not callable(choose_task):
        raise TypeError("ps_strategy must be callable")

    def device_function(op: Any) -> str:
        if op.device and not merge_devices:
            return op.device
        asked, default = DeviceSpec.from_string(op.device), worker
        if ps_device and (op.type if isinstance(op, Operation) else op.op) in held_types:
            takes_a_turn = server.job and asked.job in (None, server.job)
            default = server.replace(task=choose_task(op)) if takes_a_turn else server
        return default.make_merged_spec(asked).to_string()

    return device_function


class RoundRobinStrategy:
    def __init__(self, num_tasks: int) -> None:
        self._tasks = itertools.cycle(range(num_tasks))

    def __call__(self, op: Any) -> int:
        return next(self._tasks)


class RandomStrategy:
    """Scatters by name, so that every worker makes the same choice."""

    def __init__(self, num_ps_tasks: int, seed: int = 0) -> None:
        self._count, self._seed = num_ps_tasks, seed

    def __call__(self, op: Any) -> int:
        digest = hashlib.md5(f"{op.name}_{self._seed}".encode(), usedforsecurity=False)
        return int(digest.hexdigest(), 16) % self._count


class GreedyLoadBalancingStrategy:
    """Gives each op to the task with the least load so far."""

    def __init__(self, num_tasks: int, load_fn: Callable[[Operation], float]) -> None:
        self._loads = [0.0] * num_tasks
        self._load_fn = load_fn

    def __call__(self, op: Operation) -> int:
        task = self._loads.index(min(self._loads))
        self._loads[task] += self._load_fn(op)
        return task


def byte_size_load_fn(op: Operation) -> int:
    if len(op.outputs) != 1:
        raise ValueError(f"Op {op.name} must have a single output")
    (output,) = op.outputs
    output.shape.assert_is_fully_defined()
    return int(output.shape.num_elements() or 0) * output.dtype.size
