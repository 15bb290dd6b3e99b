"""Rules for random ops. A seeded one gives the numbers that its own kernel does."""

import math
from typing import Any

import numpy as np
import torch

from evergraph.base import dtypes
from evergraph.compiler import functions
from evergraph.compiler.arrays import Array, combine
from evergraph.compiler.lowering.registry import Tracer, lowers
from evergraph.compiler.lowering.sequences import scanned
from evergraph.graph import Operation
from evergraph.ir.primitives import UNIFORM_MULTIPLE
from evergraph.ir.refusals import expect
from evergraph.ir.sizes import round_up
from evergraph.ir.views import is_shape
from evergraph.ops.arrays.common import as_list
from evergraph.ops.random.streams import BLOCKS_PER_NUMBER, stream_of
from evergraph.ops.static import static_int
from evergraph.runtime.program import Step

_MOST_SAMPLES = 64  # Each is compared with every class.


def _state(tracer: Tracer, step: Step, room: Any) -> Any:
    return tracer.draw(stream_of(step.op, tracer.context), room * BLOCKS_PER_NUMBER)


def _words(tracer: Tracer, step: Step, count: Any, room: Any) -> Array:
    """At least so many unsigned words, as int64. The stream moves on as for `room` numbers."""
    result = (round_up(count, UNIFORM_MULTIPLE),), np.dtype(np.int32)
    (words,) = tracer.extra("random_words", _state(tracer, step, room), [result])
    return Array(tracer.flow, words).to(torch.int64) & 2**32 - 1


def _doubles(tracer: Tracer, step: Step, count: Any, room: Any) -> Array:
    words = _words(tracer, step, 2 * count, room)
    high, low = (words[0::2] & 2**20 - 1).to(torch.float64), words[1::2].to(torch.float64)
    return high * 2.0**-20 + low * 2.0**-52


def _uniform(tracer: Tracer, step: Step, sizes: list[int]) -> Array:
    """At least as many numbers as the sizes ask for, as a vector."""
    expect(is_shape(sizes), "a negative size")
    count = math.prod(sizes)
    if step.op.outputs[0].dtype is dtypes.float64:
        return _doubles(tracer, step, count, count)
    result = (round_up(count, UNIFORM_MULTIPLE),), np.dtype(np.float32)
    return Array(
        tracer.flow, tracer.flow.routine("uniform", _state(tracer, step, count), [result])[0]
    )


@lowers("RandomUniform")
def _(tracer: Tracer, step: Step, shape: Any) -> Array:
    sizes = as_list(shape)
    return _uniform(tracer, step, sizes)[: math.prod(sizes)].reshape(sizes)


@lowers("RandomStandardNormal")
def _(tracer: Tracer, step: Step, shape: Any) -> Array:
    sizes = as_list(shape)
    numbers = _uniform(tracer, step, sizes)
    radius = (functions.clamp(numbers[0::2], min=1e-7).log() * -2).sqrt()
    angle = numbers[1::2] * (2 * math.pi)
    pairs = functions.stack([angle.sin() * radius, angle.cos() * radius], 1)
    return pairs.reshape(-1)[: math.prod(sizes)].reshape(sizes)


def _has_fixed_bounds(op: Operation) -> bool:
    is_narrow = op.outputs[0].dtype is dtypes.int32
    return is_narrow and all(static_int(each) is not None for each in op.inputs[1:])


@lowers("RandomUniformInt", when=_has_fixed_bounds)
def _(tracer: Tracer, step: Step, shape: Any, low: int, high: int) -> Array:
    sizes = as_list(shape)
    expect(is_shape(sizes) and low < high)
    words = _words(tracer, step, count := math.prod(sizes), count)[:count]
    steps = words - combine("quotient", words, high - low) * (high - low)
    return (steps + low).to(torch.int32).reshape(sizes)


@lowers("Multinomial", when=lambda op: 0 < (static_int(op.inputs[1]) or 0) <= _MOST_SAMPLES)
def _(tracer: Tracer, step: Step, logits: Array, count: int) -> Array:
    expect(logits.ndim == 2 and logits.numel() > 0)
    rows, wide = logits.shape[0], logits.to(torch.float64)
    room = rows * round_up(count, 4) * (2 if logits.view.dtype.itemsize == 8 else 1)
    draws = _doubles(tracer, step, rows * count, room)[: rows * count].reshape(rows, count, 1)
    wide = functions.where(wide.isfinite(), wide, -math.inf)
    largest = wide.reduce("maximum", 1, keep=True)
    tracer.require(largest.isfinite())
    totals = scanned(tracer, (wide - largest).exp(), 1, "add").unsqueeze(1)
    passed = (totals <= draws * totals[:, :, -1:]).to(torch.int32).reduce("add", 2)
    return passed.to(torch.int64 if step.op.outputs[0].dtype is dtypes.int64 else torch.int32)
