"""Fake quantization over a range that variables keep: the last one seen, or a moving average."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import GraphKeys, Tensor, get_default_graph, name_scope
from evergraph.train.moving_averages import assign_moving_average
from evergraph.variables import constant_initializer, get_variable, variable_scope

_STEP = "fake_quantization_step"


def steps_taken() -> Tensor:
    """Counts the runs that ask for it."""
    graph = get_default_graph()
    if f"{_STEP}/Identity" not in graph._nodes_by_name:
        with name_scope(None):
            count = get_variable(_STEP, [], dtypes.int64, constant_initializer(), trainable=False)
            ops.identity(count.assign_add(1), f"{_STEP}/Identity/")
    return graph.get_tensor_by_name(f"{_STEP}/Identity:0")


def _quantized(
    x: Tensor, keep: Callable[[Any, Tensor], Tensor], per_channel: bool, start: tuple[float, float],
    collection: Any, scope: str, reuse: Any, is_training: bool, bits: int, narrow: bool,
    symmetric: bool,
) -> Tensor:  # fmt: skip
    with variable_scope(None, scope, [x], reuse=reuse) as current:
        current.set_partitioner(None)
        collections = [GraphKeys.GLOBAL_VARIABLES, *filter(None, [collection])]
        low, high = (
            get_variable(
                name, x.shape[-1:] if per_channel else [], initializer=constant_initializer(value),
                trainable=False, collections=list(dict.fromkeys(collections)),
            )
            for name, value in zip(("min", "max"), start)
        )  # fmt: skip
        if is_training:
            axes = list(range(len(x.shape) - 1)) if per_channel else None
            least, most = ops.reduce_min(x, axes), ops.reduce_max(x, axes)
            # A range holds zero. A symmetric one has zero at its middle code.
            ratio = -1.0 if narrow else 2.0 ** (1 - bits) - 1
            floor, ceiling = (most / ratio, least * ratio) if symmetric else (0.0, 0.0)
            low, high = keep(low, ops.minimum(least, floor)), keep(high, ops.maximum(most, ceiling))
        if per_channel:
            return ops.fake_quant_with_min_max_vars_per_channel(x, low, high, bits, narrow)
        return ops.fake_quant_with_min_max_vars(x, low, high, bits, narrow)


def LastValueQuantize(
    inputs: Tensor, per_channel: bool = False, init_min: float = -6.0, init_max: float = 6.0,
    vars_collection: Any = None, name_prefix: str = "LastValueQuant", reuse: Any = None,
    is_training: bool = True, num_bits: int = 8, narrow_range: bool = False,
    symmetric: bool = False,
) -> Tensor:  # fmt: skip
    return _quantized(
        inputs, ops.assign, per_channel, (init_min, init_max), vars_collection, name_prefix, reuse,
        is_training, num_bits, narrow_range, symmetric,
    )  # fmt: skip


def MovingAvgQuantize(
    inputs: Tensor, per_channel: bool = False, init_min: float = -6.0, init_max: float = 6.0,
    ema_decay: float = 0.999, vars_collection: Any = GraphKeys.MOVING_AVERAGE_VARIABLES,
    name_prefix: str = "MovingAvgQuantize", reuse: Any = None, is_training: bool = True,
    num_bits: int = 8, narrow_range: bool = False, symmetric: bool = False,
) -> Tensor:  # fmt: skip
    return _quantized(
        inputs, lambda end, value: assign_moving_average(end, value, ema_decay), per_channel,
        (init_min, init_max), vars_collection, name_prefix, reuse, is_training, num_bits,
        narrow_range, symmetric,
    )  # fmt: skip
