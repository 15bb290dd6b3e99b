"""What the ways of training on several workers have in common."""

from typing import Any

from evergraph import ops
from evergraph.cluster.collectives import broadcast_variables
from evergraph.graph import GraphKeys, device, init_scope
from evergraph.train.hooks import SessionRunHook
from evergraph.variables import Variable, global_variables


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


class BroadcastHook(SessionRunHook):
    """Gives every rank the variables that `root_rank` has initialized or restored."""

    def __init__(self, root_rank: int, device: str = "") -> None:
        self.root_rank, self.device = root_rank, device

    def begin(self) -> None:
        with device(self.device):
            self.bcast_op = broadcast_variables(global_variables(), self.root_rank)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self.bcast_op)
