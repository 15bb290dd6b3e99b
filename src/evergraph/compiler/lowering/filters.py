"""Tells a filter that was learned from one that was made by hand, such as ones or a mask.

A program may count on the exact zeros and whole numbers that the second kind gives.
"""

import numpy as np

from evergraph.compiler.lowering.registry import Tracer
from evergraph.ir.tasks import Map
from evergraph.ir.views import Buffer

_SAMPLED = 512
_SCALING = ("copy", "multiply", "divide", "bfloat16")


def is_learned(tracer: Tracer, buffer: Buffer) -> bool:
    return _verdict(tracer, buffer) is True


def _verdict(tracer: Tracer, buffer: Buffer) -> bool | None:
    """None for a factor that has no say: a scalar, or a norm."""
    if buffer.holds is not None or buffer.contents is not None and buffer.contents.size == 1:
        return None
    if buffer.contents is not None:
        return _look_random(buffer.contents.reshape(-1)[: 16 * _SAMPLED])
    if buffer in tracer.samples:
        values = tracer.samples[buffer].reshape(-1)[: 16 * _SAMPLED].numpy(force=True)
        return _look_random(values) or (None if values.min(initial=1) > 0 else False)
    if not buffer.writers:
        return False
    if not all(isinstance(task, Map) and task.operation in _SCALING for task in buffer.writers):
        return False if buffer.writers[0].operation in ("convert", "select") else None
    verdicts = {_verdict(tracer, view.buffer) for task in buffer.writers for view in task.inputs}
    return False if False in verdicts else True if True in verdicts else None


def _look_random(values: np.ndarray) -> bool:
    distinct = len(np.unique(values[:: max(1, len(values) // _SAMPLED)]))
    return distinct > min(len(values), _SAMPLED) // 8 and bool(np.mean(values == 0) < 0.02)
