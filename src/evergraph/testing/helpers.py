"""Questions about this machine, and fixtures for tests."""

import atexit
import functools
import os
import shutil
import socket
import sys
import tempfile
from typing import Any

import torch
from absl.testing import absltest

from evergraph.base import flags
from evergraph.cluster.server import Server
from evergraph.formats import protos
from evergraph.runtime.hardware import accelerators


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    least = tuple(min_cuda_compute_capability or ())
    return any(
        torch.cuda.get_device_capability(each) >= least if each.type == "cuda" else not cuda_only
        for each in accelerators()
    )


def gpu_device_name() -> str:
    return "/device:GPU:0" if accelerators() else ""


def is_built_with_cuda() -> bool:
    return torch.version.cuda is not None


def is_built_with_rocm() -> bool:
    return torch.version.hip is not None


def is_built_with_gpu_support() -> bool:
    return is_built_with_cuda() or is_built_with_rocm() or torch.backends.mps.is_built()


@functools.cache
def get_temp_dir() -> str:
    """A folder that is deleted when the process ends."""
    folder = tempfile.mkdtemp(dir=os.environ.get("TEST_TMPDIR"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def main(argv: list[str] | None = None) -> None:
    absltest.main(argv=flags.parse(argv or sys.argv))


def assert_equal_graph_def(actual: Any, expected: Any) -> None:
    """The order of nodes, and the graphs' versions, do not count."""
    for graph_def in (actual, expected):
        if not isinstance(graph_def, protos.GraphDef):
            raise TypeError(f"Expected tf.GraphDef, got {type(graph_def).__name__}")
    found, wanted = ({node.name: node for node in each.node} for each in (actual, expected))
    for name in sorted(found.keys() | wanted.keys()):
        if found.get(name) != wanted.get(name):
            raise AssertionError(
                f"Node '{name}' differs. Found:\n{found.get(name)}\nExpected:\n{wanted.get(name)}"
            )


def _free_addresses(count: int) -> list[str]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"localhost:{each.getsockname()[1]}" for each in sockets]
    for each in sockets:
        each.close()
    return addresses


def create_local_cluster(
    num_workers: int,
    num_ps: int,
    protocol: str = "grpc",
    worker_config: Any = None,
    ps_config: Any = None,
) -> tuple[list[Server], list[Server]]:
    """Workers and parameter servers, all started in this process."""
    addresses = _free_addresses(num_workers + num_ps)
    jobs = {"worker": addresses[:num_workers], "ps": addresses[num_workers:]}
    cluster = {job: tasks for job, tasks in jobs.items() if tasks}

    def start(job: str, config: Any) -> list[Server]:
        return [Server(cluster, job, index, protocol, config) for index in range(len(jobs[job]))]

    return start("worker", worker_config), start("ps", ps_config)
