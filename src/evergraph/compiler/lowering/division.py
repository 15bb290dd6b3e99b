"""The rule for divisions, whose kernels look for a zero among integer divisors."""

from typing import Any

from evergraph.compiler.arrays import Array, combine
from evergraph.compiler.lowering.registry import Tracer, lowers
from evergraph.runtime.program import Step

_QUOTIENTS = ("FloorDiv", "TruncateDiv", "Div", "RealDiv")
_REMAINDERS = ("FloorMod", "TruncateMod", "Mod")


@lowers(*_QUOTIENTS, *_REMAINDERS)
def _(tracer: Tracer, step: Step, x: Array, y: Array) -> Array:
    definition: Any = step.op.definition
    if x.is_floating_point():
        return definition.kernel_function(x, y)
    if y.view.number in (None, 0, -1):
        tracer.require((y != 0) & (y != -1))
    quotient = combine("quotient", x, y)
    if definition.type.startswith("Floor"):
        rest = x - quotient * y
        quotient = quotient - ((rest != 0) & ((rest < 0) ^ (y < 0))).to(x.dtype)
    return quotient if definition.type in _QUOTIENTS else x - quotient * y
