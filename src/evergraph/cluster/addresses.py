"""Task names, and the network addresses behind them."""

import ipaddress
import socket
from collections.abc import Iterable

from evergraph.base import errors
from evergraph.cluster.spec import ClusterSpec
from evergraph.graph import DeviceSpec


def task_name(job: str, index: int) -> str:
    return f"/job:{job}/replica:0/task:{index}"


def addresses_by_task(cluster: ClusterSpec) -> dict[str, str]:
    """Jobs come in alphabetical order."""
    return {
        task_name(job, index): cluster.task_address(job, index)
        for job in sorted(cluster.jobs)
        for index in cluster.task_indices(job)
    }


def matches(device: str, task: str) -> bool:
    """Whether a device name, whole or partial, could be one of that task."""
    wanted, found = DeviceSpec.from_string(device), DeviceSpec.from_string(task)
    return all(getattr(wanted, f) in (None, getattr(found, f)) for f in ("job", "replica", "task"))


def visible_tasks(tasks: Iterable[str], filters: Iterable[str], own: str) -> list[str]:
    filters = list(filters) or [""]
    return [task for task in tasks if task == own or any(matches(f, task) for f in filters)]


def split(address: str) -> tuple[str, int]:
    host, colon, port = address.strip().rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise errors.InvalidArgumentError.of(
            f'Could not parse port from "{address}". An address reads like "host:2222".'
        )
    return host.strip("[]") or "localhost", int(port)


def joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_wildcard(host: str) -> bool:
    return host in ("0.0.0.0", "::")


def numeric(host: str) -> str:
    """One IP address of the host, of version 4 if it has one."""
    return min(socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM))[4][0]  # type: ignore[return-value]


def facing(host: str) -> str:
    """This machine's address on the route to the host. Nothing is sent."""
    peer = numeric(host)
    with socket.socket(socket.AF_INET6 if ":" in peer else socket.AF_INET, socket.SOCK_DGRAM) as s:
        s.connect((peer, 9))
        return s.getsockname()[0]
