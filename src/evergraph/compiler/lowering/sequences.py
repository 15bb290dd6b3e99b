"""Rules for running totals and for the largest few."""

import math
from typing import Any

import numpy as np

from evergraph.compiler.arrays import Array
from evergraph.compiler.lowering.indexing import matrix
from evergraph.compiler.lowering.registry import Tracer, in_float32, lowers
from evergraph.graph import Operation
from evergraph.ir.refusals import expect
from evergraph.ops.arrays.common import only
from evergraph.ops.static import static_int
from evergraph.runtime.program import Step

_MOST_RANKED = 16  # Each takes its place by insertion.


def scanned(
    tracer: Tracer,
    x: Array,
    axis: int,
    how: str,
    exclusive: bool = False,
    reverse: bool = False,
) -> Array:
    if not x.numel():
        return x
    shape = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    options = {"how": how, "exclusive": exclusive, "reverse": reverse}
    lines = x.reshape(shape).contiguous().view
    return x.viewing(tracer.extra("scan", [lines], [(x.shape, lines.dtype)], **options)[0])


@lowers("Cumsum", "Cumprod")
def _(tracer: Tracer, step: Step, x: Array, axis: Any) -> Array:
    how, attrs = "add" if step.op.type == "Cumsum" else "multiply", step.op.attrs
    axis = range(x.ndim)[only(axis)]
    return scanned(tracer, x, axis, how, attrs["exclusive"], attrs["reverse"])


def _ranks_few(op: Operation) -> bool:
    return in_float32(op) and 0 < (static_int(op.inputs[1]) or 0) <= _MOST_RANKED


@lowers("TopKV2", when=_ranks_few)
def _(tracer: Tracer, step: Step, x: Array, k: int) -> list[Array]:
    expect(x.ndim > 0 and 0 < k <= x.shape[-1] and x.numel() > 0)
    tracer.require(x == x)
    results = [((*x.shape[:-1], k), dtype) for dtype in (x.view.dtype, np.dtype(np.int32))]
    return list(map(x.viewing, tracer.extra("top_k", [matrix(x, x.ndim - 1)], results)))
