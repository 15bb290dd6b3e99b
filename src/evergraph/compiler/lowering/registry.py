"""The table of lowering rules, and which steps the compiler accepts."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from evergraph.base import dtypes
from evergraph.compiler.arrays import TORCH_TYPES
from evergraph.graph import Operation
from evergraph.runtime.program import Kind, Program, Step

if TYPE_CHECKING:
    from evergraph.compiler.tracing import Tracer as Tracer
else:
    Tracer = Any

# `rule(tracer, step, *operands)` gets Arrays, or Python numbers for `#` inputs.
Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}
# For ops that read shapes or take sizes. These rules get Sizes and constants as they are.
SIZED_RULES: dict[str, Rule] = {}
_CONDITIONS: dict[str, Callable[[Operation], bool]] = {}

EXPANDING = {"Fill", "ZerosLike", "OnesLike"}  # Better kept as one repeated number than folded.
LIBRARY_OPS: set[str] = set()  # Faster natively even when alone.
ROW_UPDATES: set[str] = set()

_NATIVE_TYPES = {dtypes.as_dtype(each) for each in TORCH_TYPES}


def lowers(
    *op_types: str, when: Callable[[Operation], bool] | None = None, kind: set[str] | None = None
) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        if when:
            _CONDITIONS.update(dict.fromkeys(op_types, when))
        if kind is not None:
            kind.update(op_types)
        return rule

    return register


def in_float32(op: Operation) -> bool:
    return op.outputs[0].dtype.base_dtype is dtypes.float32


def rule_for(op: Operation) -> Rule | None:
    condition = _CONDITIONS.get(op.definition.type)
    return RULES.get(op.definition.type) if condition is None or condition(op) else None


def accepts(step: Step, program: Program) -> bool:
    """Whether tracing is likely to work. If it then fails, the step is left out afterward."""
    op, op_type = step.op, step.op.definition.type
    tensors = program.tensors_of(step) + [variable.outputs[0] for variable in step.variables]
    types = {t.dtype.base_dtype for t in tensors} | {op.attrs.get("element_dtype", dtypes.float32)}
    if types - _NATIVE_TYPES - {dtypes.string if op_type == "Assert" else dtypes.variant}:
        return False
    if step.programs or step.kind is Kind.READ:
        return True
    if op_type in RULES:
        return rule_for(op) is not None
    if op_type == "Pow":  # Its kernel looks for a negative exponent among integers.
        return op.outputs[0].dtype.is_floating
    return op.definition.traceable
