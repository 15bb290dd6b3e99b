"""The table of lowering rules, and which steps the compiler accepts."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from evergraph.base import dtypes
from evergraph.graph import Operation
from evergraph.runtime.compiler.arrays import TORCH_TYPES
from evergraph.runtime.program import Kind, Program, Step

if TYPE_CHECKING:
    from evergraph.runtime.compiler.tracing import Tracer as Tracer
else:
    Tracer = Any

# `rule(tracer, step, *operands)` gets Arrays, or Python numbers for `#` inputs.
Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}
_CONDITIONS: dict[str, Callable[[Operation], bool]] = {}

SHAPE_QUERIES = {"Shape", "ShapeN", "Size", "Rank"}
_TRACED_AS_THEY_ARE = SHAPE_QUERIES | {
    "Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient", "PlaceholderWithDefault",
    "Reshape", "ExpandDims", "Squeeze", "Transpose", "ReverseV2", "Tile", "BroadcastTo", "Pack",
    "Unpack", "Concat", "ConcatV2", "Split", "SplitV", "Slice", "StridedSlice", "BiasAdd",
    "BiasAddV1", "BiasAddGrad", "L2Loss", "Softmax", "LogSoftmax", "EnsureShape",
}  # fmt: skip
# Their kernels look for a zero divisor or a negative exponent among integers.
_FLOATS_ONLY = {
    "Div",
    "RealDiv",
    "TruncateDiv",
    "FloorDiv",
    "FloorMod",
    "Mod",
    "TruncateMod",
    "Pow",
}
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


def accepts(step: Step, program: Program) -> bool:
    """Whether tracing is likely to work. If it then fails, the step is left out afterward."""
    op = step.op
    if any(
        variable.outputs[0].dtype.base_dtype not in _NATIVE_TYPES for variable in step.variables
    ):
        return False
    types = {
        program.tensors[slot].dtype.base_dtype
        for slot in (*step.inputs, *step.outputs)
        if slot in program.tensors
    }
    types |= {op.attrs.get("element_dtype", dtypes.float32)}
    if not types - {dtypes.variant} <= _NATIVE_TYPES | (
        {dtypes.string} if op.definition.type == "Assert" else set()
    ):
        return False
    if step.programs or step.kind is Kind.READ or "TensorList" in op.definition.type:
        return True
    if op.definition.type in RULES:
        return op.definition.type not in _CONDITIONS or _CONDITIONS[op.definition.type](op)
    if op.definition.type in _FLOATS_ONLY:
        return op.outputs[0].dtype.is_floating
    return op.definition.formula or op.definition.type in _TRACED_AS_THEY_ARE
