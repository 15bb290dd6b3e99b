"""Rules for ops that move elements by a pattern: blocks, bands and reversals."""

import functools
from typing import Any

import numpy as np
import torch

from evergraph.compiler import functions
from evergraph.compiler.arrays import Array
from evergraph.compiler.lowering.filling import padded, positions
from evergraph.compiler.lowering.indexing import take
from evergraph.compiler.lowering.registry import Tracer, lowers
from evergraph.ir.refusals import Misfit
from evergraph.ops.arrays import blocks
from evergraph.runtime.program import Step


@lowers("SpaceToBatchND")
def _(tracer: Tracer, step: Step, x: Any, block: list[int], pairs: list[list[int]]) -> Any:
    x = padded(x, [[0, 0], *pairs] + [[0, 0]] * (x.ndim - len(block) - 1))
    return blocks.to_batch(x, block, [[0, 0]] * len(block))


@lowers("MatrixBandPart")
def _(tracer: Tracer, step: Step, x: Array, lower: int, upper: int) -> Array:
    if x.ndim < 2 or lower > x.shape[-2] or upper > x.shape[-1]:
        raise Misfit("the band does not fit")
    like = x.to(torch.int32)
    above = positions(like, x.shape[-1]) - positions(like, x.shape[-2], 1)
    bounds = [side <= most for side, most in ((-above, lower), (above, upper)) if most >= 0]
    if not bounds:
        return x
    return functions.where(functools.reduce(Array.__and__, bounds), x, x.full((), 0))


@lowers("ReverseSequence")
def _(tracer: Tracer, step: Step, x: Array, lengths: Array) -> Array:
    batch_axis, time_axis = (range(x.ndim)[step.op.attrs[n]] for n in ("batch_dim", "seq_dim"))
    if lengths.shape != (x.shape[batch_axis],) or batch_axis == time_axis:
        raise Misfit("the lengths do not fit")
    # The two axes keep their order, so that the usual layouts need no copy.
    leading = sorted((batch_axis, time_axis))
    order = leading + [axis for axis in range(x.ndim) if axis not in leading]
    x, by_batch = x.permute(order), batch_axis < time_axis
    batch, steps = x.shape[:2] if by_batch else x.shape[1::-1]
    ends = lengths.to(torch.int64).unsqueeze(1)
    tracer.require((ends >= 0) & (ends <= steps))
    times, members = positions(ends, steps), positions(ends, batch, 1)
    times = functions.where(times < ends, ends - 1 - times, times)
    sources = members * steps + times if by_batch else (times * batch + members).permute([1, 0])
    picked = take(tracer, x.reshape(batch * steps, *x.shape[2:]), sources)
    return picked.permute(np.argsort(order).tolist())
