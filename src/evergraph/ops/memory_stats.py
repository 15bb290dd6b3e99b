"""How much memory is in use: the CUDA device's where there is one, and else the process's."""

import os
import sys
from pathlib import Path

import torch

from evergraph.graph import Effect, OpDef, Tensor

IN_USE, MOST_IN_USE, LIMIT = (
    OpDef(f"{name}() -> int64", effect=Effect.STATE, on_host=True)
    for name in ("BytesInUse", "MaxBytesInUse", "BytesLimit")
)
for _op in (IN_USE, MOST_IN_USE, LIMIT):
    _op.shape(lambda: ())


@MOST_IN_USE.kernel
def _most_in_use() -> int:
    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    import resource  # Windows has none, and must still import this file.

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


@IN_USE.kernel
def _() -> int:
    if torch.cuda.is_available():
        return torch.cuda.memory_allocated()
    pages = Path("/proc/self/statm")
    if not pages.exists():
        return _most_in_use()
    return int(pages.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@LIMIT.kernel
def _() -> int:
    if torch.cuda.is_available():
        return torch.cuda.mem_get_info()[1]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def BytesInUse() -> Tensor:
    return IN_USE()


def MaxBytesInUse() -> Tensor:
    return MOST_IN_USE()


def BytesLimit() -> Tensor:
    return LIMIT()
