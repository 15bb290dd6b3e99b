"""How many cores this process may keep busy, which in a container is not all that it can see."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def _quotas(root: Path) -> Iterator[float]:
    """The CPU limits of this process's control group and of those around it, in cores."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        inner = PurePosixPath(group.lstrip("/"))
        for each in (inner, *inner.parents):
            folder = root / "sys/fs/cgroup" / controllers / each
            with contextlib.suppress(OSError, ValueError):  # "max" means no limit, as does -1.
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if int(quota) > 0:
                    yield int(quota) / int(period)


def usable_cores(root: Path = Path("/")) -> int:
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    limits: list[float] = [len(os.sched_getaffinity(0))]
    with contextlib.suppress(OSError):
        limits += _quotas(root)
    return math.ceil(min(limits))
