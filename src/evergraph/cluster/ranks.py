"""Which of a job's processes this one is, as its launcher says, and where rank 0 listens."""

import datetime
import os
import zlib
from typing import NamedTuple

import torch.distributed

from evergraph.cluster import addresses

# For each launcher, the variables that hold the rank, the size, and the ranks on this host.
_LAUNCHERS = (
    "RANK WORLD_SIZE LOCAL_WORLD_SIZE",  # torchrun and `evergraph launch`
    "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_SIZE",
    "PMI_RANK PMI_SIZE MPI_LOCALNRANKS",  # MPICH and Intel MPI
    "SLURM_PROCID SLURM_STEP_NUM_TASKS SLURM_NTASKS_PER_NODE",
)
_JOB_NAMES = "PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "SLURM_JOB_ID", "SLURM_STEP_ID"
_FIRST_PORT, _PORTS = 20000, 10000  # Below those that systems hand out.


class Place(NamedTuple):
    rank: int = 0
    size: int = 1
    host: str = "127.0.0.1"  # Rank 0's.
    port: int = 0  # 0 if rank 0 picks one and tells torchrun's store.


def _number(name: str, below: int) -> int:
    text = os.environ[name]
    if not (text.isdecimal() and int(text) < below):
        raise ValueError(f"{name} must be a whole number below {below}, not {text!r}.")
    return int(text)


def place_from_environment() -> Place:
    for rank_name, size_name, local_size_name in map(str.split, _LAUNCHERS):
        if os.environ.get(rank_name) and os.environ.get(size_name):
            size = _number(size_name, 2**31)
            rank = _number(rank_name, size)
            is_one_host = size == 1 or os.environ.get(local_size_name) == str(size)
            return Place(rank, size, _first_host(is_one_host), _first_port())
    return Place()


def _first_host(is_one_host: bool) -> str:
    if not (os.environ.get("MASTER_ADDR") or is_one_host):
        raise ValueError(
            "Set MASTER_ADDR to the address of rank 0's machine, and MASTER_PORT to a free port "
            "there, for every rank: `mpirun -x MASTER_ADDR=host -x MASTER_PORT=29500 ...`."
        )
    return os.environ.get("MASTER_ADDR") or "127.0.0.1"


def _first_port() -> int:
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":  # torchrun has MASTER_PORT.
        return 0
    if os.environ.get("MASTER_PORT"):
        return _number("MASTER_PORT", 65536)
    job = "".join(os.environ.get(name, "") for name in _JOB_NAMES) or str(os.getppid())
    return _FIRST_PORT + zlib.crc32(job.encode()) % _PORTS


def port_through_torchrun(place: Place, own: int | None, seconds: float) -> int:
    """Rank 0 gives its `own` port, and every rank gets it."""
    store = torch.distributed.TCPStore(
        addresses.numeric(place.host),
        _number("MASTER_PORT", 65536),
        timeout=datetime.timedelta(seconds=seconds),
    )
    key = f"evergraph/port/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
    if own is not None:
        store.set(key, str(own))
    return int(store.get(key))
