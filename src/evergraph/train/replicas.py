"""What the optimizers that join several workers have in common."""

from typing import Any

from evergraph import ops
from evergraph.graph import GraphKeys, device, init_scope
from evergraph.variables import Variable


def worker_device() -> str:
    """Where the device settings in force put an ordinary op."""
    with init_scope():
        return ops.no_op().device


def local_counter(name: str, dtype: Any, worker: str) -> Variable:
    """A local variable that no device setter moves, and that no two workers share."""
    with init_scope(), device(None), device(worker):
        counter = Variable(0, False, [GraphKeys.LOCAL_VARIABLES], name=name, dtype=dtype)
    counter.op.attrs["_per_worker"] = True
    return counter


def token_queue(name: str, dtype: Any) -> Any:
    return ops.FIFOQueue(-1, dtype, shapes=[()], shared_name=name, name=name)
