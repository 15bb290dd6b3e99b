"""`tensorflow.python.client.device_lib`."""

from typing import Any

from evergraph.graph import Graph
from evergraph.session.session import Session


def list_local_devices(session_config: Any = None) -> list[Any]:
    """This machine's devices, named without a job or task: "/device:CPU:0"."""
    with Session(graph=Graph(), config=session_config) as session:
        devices = session.list_devices()
    for device in devices:
        device.name = device.name[device.name.index("/device:") :]
    return devices
