"""Evergraph runs TensorFlow 0.12-1.15 programs without TensorFlow."""

import os
import sys
from typing import Any

from evergraph.base.moved import MovedModules

__all__ = ["install", "to_torch"]

# OpenMP reads this when torch loads. By default an idle thread spins for milliseconds, so one busy
# neighbour, such as an input thread or another task of a cluster, slows small steps a hundredfold.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
# Large tensors then ask Linux for huge pages, which are read faster and fault in at less cost.
if os.path.exists("/sys/kernel/mm/transparent_hugepage"):
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

sys.meta_path.insert(0, MovedModules())


def install(release: str | None = None, adapt: bool = True) -> None:
    """Makes `import tensorflow` give Evergraph, here and in Python processes started from here.

    `release`, such as "1.0", behaves as that release did, its errors included. With `adapt`, your
    own modules and notebook cells get the names that NumPy and others have dropped, and your
    modules may be Python 2.
    """
    from evergraph.legacy import activation

    activation.activate(release=release, adapt=None if adapt else "off")


def to_torch(
    inputs: Any, outputs: Any, session: Any = None, train_constants: bool | None = None
) -> Any:
    """A `torch.nn.Module` that computes `outputs` from `inputs`, which are tensors or their names.

    It copies the variables out of `session`, or the default one: those that train become its
    parameters, and the others its buffers. With `train_constants`, which is the default for a
    frozen graph, floating-point constant arrays become parameters too.
    """
    from evergraph import v1
    from evergraph.export import torch_module

    return torch_module.to_torch(inputs, outputs, session, train_constants)
