"""ClusterSpec: the jobs of a cluster, and the address of each task."""

from collections.abc import Mapping
from typing import Any

from evergraph.base.messages import did_you_mean
from evergraph.formats import protos


def _tasks(job: str, tasks: Any) -> dict[int, str]:
    if not isinstance(tasks, list | tuple | Mapping):
        raise TypeError(
            f"The tasks for job {job!r} must be a list or a dictionary from integers to strings, "
            f"not {tasks!r}. Split a comma-separated flag first."
        )
    pairs = sorted(tasks.items()) if isinstance(tasks, Mapping) else enumerate(tasks)
    addresses = {
        int(index): each.decode() if isinstance(each, bytes) else each for index, each in pairs
    }
    if not all(isinstance(each, str) for each in addresses.values()):
        raise TypeError(f"The addresses of job {job!r} must be 'host:port' strings, not {tasks!r}.")
    return addresses


class ClusterSpec:
    def __init__(self, cluster: Any) -> None:
        if isinstance(cluster, ClusterSpec):
            cluster = cluster._jobs
        elif isinstance(cluster, protos.ClusterDef):
            cluster = {job.name: dict(job.tasks) for job in cluster.job}
        elif not isinstance(cluster, Mapping):
            raise TypeError(
                "`cluster` must be a dictionary mapping one or more job names to lists of network "
                f"addresses, or a `ClusterDef` protocol buffer, not {cluster!r}."
            )
        self._jobs: dict[str, dict[int, str]] = {
            job: _tasks(job, tasks) for job, tasks in cluster.items()
        }

    @property
    def jobs(self) -> list[str]:
        return list(self._jobs)

    def _job(self, name: str) -> dict[int, str]:
        if name not in self._jobs:
            raise ValueError(
                f"No such job in cluster: {name!r}.{did_you_mean(str(name), self._jobs)}"
            )
        return self._jobs[name]

    def num_tasks(self, job_name: str) -> int:
        return len(self._job(job_name))

    def task_indices(self, job_name: str) -> list[int]:
        return list(self._job(job_name))

    def task_address(self, job_name: str, task_index: int) -> str:
        tasks = self._job(job_name)
        if task_index not in tasks:
            raise ValueError(
                f"No task with index {task_index!r} in job {job_name!r}, which has {list(tasks)}."
            )
        return tasks[task_index]

    def job_tasks(self, job_name: str) -> list[Any]:
        """The addresses by index, with None for an index that has no task."""
        tasks = self._job(job_name)
        return [tasks.get(index) for index in range(max(tasks, default=-1) + 1)]

    def as_dict(self) -> dict[str, Any]:
        return {
            job: list(tasks.values()) if max(tasks, default=0) + 1 == len(tasks) else dict(tasks)
            for job, tasks in self._jobs.items()
        }

    def as_cluster_def(self) -> Any:
        proto = protos.ClusterDef()
        for job in sorted(self._jobs):
            proto.job.add(name=job, tasks=self._jobs[job])
        return proto

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClusterSpec) and self._jobs == other._jobs

    def __repr__(self) -> str:
        return f"ClusterSpec({dict(sorted(self.as_dict().items()))})"
