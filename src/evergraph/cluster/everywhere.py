"""Requests that a task passes on to the whole cluster: reset, and the search for a variable."""

from typing import Any

from evergraph.base import errors
from evergraph.cluster import addresses
from evergraph.cluster.links import raise_if_failed, reach
from evergraph.cluster.task import Task, local_task
from evergraph.cluster.threads import in_background
from evergraph.cluster.transport import Disconnected, GrpcStream

_SEARCH_SECONDS = 2


def reset(task: Task, containers: list[str], filters: list[str], deadline: float | None) -> None:
    for name in addresses.visible_tasks(task.cluster, filters, task.name):
        if near := local_task(task.cluster[name]):
            near.reset(containers)
        else:
            request = {"do": "reset", "task": name, "containers": containers}
            reach(name, task.cluster[name], task.settings, request, lambda: None, deadline)[
                0
            ].close()


def find_initialized(task: Task, tasks: list[str], names: list[str]) -> dict[str, Any]:
    """For each of the tasks that answers at once, which of the variables it has a value for."""

    def ask(name: str) -> list[str] | None:
        if near := local_task(task.cluster[name]):
            return near.initialized(names)
        stream = GrpcStream(task.cluster[name], task.settings)
        try:
            reply = stream.ask({"do": "initialized", "task": name, "names": names}, _SEARCH_SECONDS)
            raise_if_failed(reply)
            return reply["names"]
        except (Disconnected, errors.OpError):
            return None
        finally:
            stream.close()

    asked = {name: in_background(ask, name) for name in task.cluster if name in tasks}
    return {name: found for name, each in asked.items() if (found := each.result()) is not None}
