"""Rules for the ops that read shapes, or count up to a size, when those may be symbols."""

from typing import Any

from evergraph.compiler.lowering.filling import positions
from evergraph.compiler.lowering.registry import SIZED_RULES, Tracer
from evergraph.compiler.size_values import sizes_tensor
from evergraph.ir.refusals import expect
from evergraph.ir.sizes import ceil_divide
from evergraph.ops.arrays.common import only
from evergraph.ops.values import torch_dtype
from evergraph.runtime.program import Step


def _result(step: Step, sizes: Any) -> Any:
    return sizes_tensor(sizes, torch_dtype(step.op.outputs[0].dtype))


def _range(tracer: Tracer, step: Step, *bounds: Any) -> Any:
    start, limit, delta = (only(each.tolist()) for each in bounds)
    expect(delta != 0 and (start <= limit if delta > 0 else start >= limit), "a range with no end")
    count = ceil_divide(abs(limit - start), abs(delta))
    return positions(tracer.array(bounds[0]), count) * delta + start


SIZED_RULES.update(
    Shape=lambda tracer, step, x: _result(step, x.shape),
    ShapeN=lambda tracer, step, *xs: [_result(step, x.shape) for x in xs],
    Size=lambda tracer, step, x: _result(step, x.numel()),
    Rank=lambda tracer, step, x: _result(step, len(x.shape)),
    Range=_range,
)
