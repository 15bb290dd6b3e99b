"""How many threads a kernel may use. As in TensorFlow, there is one count for the process."""

import os
from typing import Any

import torch

from evergraph.base import threads
from evergraph.base.threads import CORES

# torch counts the machine's cores, and under a container's quota that many threads only stall.
if not os.environ.get("OMP_NUM_THREADS") and torch.get_num_threads() > CORES:
    torch.set_num_threads(CORES)


def follow(config: Any) -> None:
    """Takes the counts from a ConfigProto that gives them."""
    if config.inter_op_parallelism_threads > 0:
        threads.most_calls_at_once = min(config.inter_op_parallelism_threads, CORES)
    wanted = min(config.intra_op_parallelism_threads, CORES)
    if 0 < wanted != torch.get_num_threads():
        torch.set_num_threads(wanted)
