"""horovod.keras and horovod.tensorflow.keras"""

from typing import Any

from evergraph.contrib.horovod import callbacks, tensorflow as hvd  # noqa: F401
from evergraph.contrib.horovod.job import *  # noqa: F403
from evergraph.contrib.horovod.keras_optimizers import distribute
from evergraph.contrib.horovod.tensorflow import (  # noqa: F401
    Adasum,
    Average,
    Compression,
    Max,
    Min,
    Product,
    Sum,
    allgather_object,
    broadcast_object,
)
from evergraph.keras import state
from evergraph.keras.models import hdf5
from evergraph.keras.optimizer import Optimizer, TFOptimizer


def DistributedOptimizer(optimizer: Any, name: str | None = None, *args: Any, **kwargs: Any) -> Any:
    optimizer = optimizer if isinstance(optimizer, Optimizer) else TFOptimizer(optimizer)
    return hvd.DistributedOptimizer(optimizer, name, False, *args, **kwargs)


def load_model(
    filepath: Any, custom_optimizers: Any = None, custom_objects: Any = None,
    compression: Any = Compression.none,
) -> Any:  # fmt: skip
    """A saved model, with its optimizer's state, that trains across the ranks."""
    objects = {kind.__name__: kind for kind in custom_optimizers or ()} | dict(custom_objects or {})
    model = hdf5.load_model(filepath, objects)
    if model.optimizer is not None:
        distribute(model.optimizer, hvd.gradient_averager(compression=compression))
        model._build_objectives()
    return model


def broadcast_global_variables(root_rank: int) -> None:
    state.get_session().run(hvd.broadcast_global_variables(root_rank))


def allreduce(value: Any, name: str | None = None, average: Any = None, **kwargs: Any) -> Any:
    return hvd.evaluated(lambda: hvd.allreduce(value, average, name=name, **kwargs))


def allgather(value: Any, name: str | None = None) -> Any:
    return hvd.evaluated(lambda: hvd.allgather(value, name))


def broadcast(value: Any, root_rank: int, name: str | None = None) -> Any:
    return hvd.evaluated(lambda: hvd.broadcast(value, root_rank, name))
