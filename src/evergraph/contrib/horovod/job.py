"""What every Horovod module offers: joining the job, and this process's place in it."""

from typing import Any

import torch.distributed

from evergraph.cluster import ranks, world

__all__ = [
    "ccl_built", "cross_rank", "cross_size", "cuda_built", "ddl_built", "gloo_built",
    "gloo_enabled", "init", "is_homogeneous", "is_initialized", "local_rank", "local_size",
    "mpi_built", "mpi_enabled", "mpi_threads_supported", "nccl_built", "rank", "rocm_built",
    "shutdown", "size",
]  # fmt: skip


def init(comm: Any = None) -> None:
    """Waits for all the ranks that the launcher started. With no launcher, there is one."""
    place = ranks.place_from_environment()
    if comm is not None and comm != list(range(place.size)):
        raise NotImplementedError("hvd.init(comm=...): a job is all the ranks that were started.")
    world.join(place).wait_until_connected()


def shutdown() -> None:
    world.leave()


def is_initialized() -> bool:
    return world.joined() is not None


def _world() -> world.World:
    if (found := world.joined()) is None:
        raise ValueError("Horovod has not been initialized; use hvd.init().")
    return found


def size() -> int:
    return _world().size


def rank() -> int:
    return _world().rank


def local_size() -> int:
    hosts = _world().hosts
    return hosts.count(hosts[rank()])


def local_rank() -> int:
    hosts = _world().hosts
    return hosts[: rank()].count(hosts[rank()])


def _hosts_with_this_local_rank() -> list[str]:
    hosts = _world().hosts
    return [host for host in dict.fromkeys(hosts) if hosts.count(host) > local_rank()]


def cross_size() -> int:
    return len(_hosts_with_this_local_rank())


def cross_rank() -> int:
    return _hosts_with_this_local_rank().index(_world().hosts[rank()])


def is_homogeneous() -> bool:
    hosts = _world().hosts
    return len(set(map(hosts.count, hosts))) == 1


def gloo_built() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_gloo_available()


def nccl_built() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_nccl_available()


def cuda_built() -> bool:
    return torch.backends.cuda.is_built()


def mpi_built() -> bool:
    return False


gloo_enabled = gloo_built
mpi_enabled = ddl_built = ccl_built = rocm_built = mpi_built


def mpi_threads_supported() -> bool:
    """Programs ask before they use mpi4py, which nothing here gets in the way of."""
    return True
