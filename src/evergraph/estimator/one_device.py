"""Distribution strategies, replication and TPU helpers, in the case of one local device.

Programs name these even when they run on one device. More than one is refused.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.cluster.spec import ClusterSpec
from evergraph.graph import device as placed_on
from evergraph.train.optimizer import Optimizer
from evergraph.variables import variable_scope


def _check_single(count: int, what: str) -> None:
    if count > 1:
        raise NotImplementedError(
            f"Evergraph's {what} uses one device, not {count}. Use one, or build towers with "
            "tf.device, or a cluster through TF_CONFIG."
        )


class OneDeviceStrategy:
    num_replicas_in_sync = num_towers = 1

    def __init__(self, device: str | None) -> None:
        self._device = device

    def scope(self) -> Any:
        return placed_on(self._device) if self._device else contextlib.nullcontext()


class MirroredStrategy(OneDeviceStrategy):
    def __init__(
        self, devices: Any = None, num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None, cross_device_ops: Any = None,
        auto_shard_dataset: bool = False, cross_tower_ops: Any = None,
    ) -> None:  # fmt: skip
        count = len(devices) if devices else num_gpus or num_gpus_per_worker or 1
        _check_single(count, "MirroredStrategy")
        super().__init__(devices[0] if devices else None)


def has_strategy() -> bool:
    """With one device, a model function always runs as it would without a strategy."""
    return False


def replicate_model_fn(
    model_fn: Callable[..., Any], loss_reduction: Any = None, devices: Any = None
) -> Callable[..., Any]:
    """With one tower, no reduction changes the loss."""
    _check_single(len(devices or ()), "replicate_model_fn")
    return model_fn


def TowerOptimizer(optimizer_or_optimizer_fn: Any) -> Optimizer:
    given = optimizer_or_optimizer_fn
    return given() if callable(given) else given


def CrossShardOptimizer(
    opt: Optimizer, reduction: Any = None, name: Any = None, group_assignment: Any = None
) -> Optimizer:
    return opt


class TPUClusterResolver:
    """With no TPU named, it stands for this machine."""

    def __init__(
        self, tpu: Any = None, zone: Any = None, project: Any = None, job_name: str = "worker"
    ) -> None:
        if tpu not in (None, "", b"", "local"):
            raise NotImplementedError(f"Evergraph cannot use the TPU {tpu!r}. Leave it unnamed.")

    def master(self, task_type: Any = None, task_id: Any = None, rpc_layer: Any = None) -> str:
        return ""

    get_master = master

    def cluster_spec(self) -> ClusterSpec:
        return ClusterSpec({})


@contextlib.contextmanager
def bfloat16_scope() -> Iterator[Any]:
    """Variables asked for as bfloat16 are kept as float32, and cast when read."""

    def getter(get: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if kwargs["dtype"] != dtypes.bfloat16:
            return get(*args, **kwargs)
        return ops.cast(get(*args, **kwargs | {"dtype": dtypes.float32}), dtypes.bfloat16)

    with variable_scope("", custom_getter=getter) as scope:
        yield scope
