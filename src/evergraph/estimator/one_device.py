"""The TPU helpers that programs name even when they run on one local device."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.cluster.spec import ClusterSpec
from evergraph.train.optimizer import Optimizer
from evergraph.variables import variable_scope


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
