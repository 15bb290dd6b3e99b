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
# For slices whose place only the run can tell.
MOVING_RULES: dict[str, Rule] = {}
_CONDITIONS: dict[str, Callable[[Operation], bool]] = {}

SHAPE_QUERIES = {"Shape", "ShapeN", "Size", "Rank"}
_TRACED_AS_THEY_ARE = SHAPE_QUERIES | {
    "Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient", "GuaranteeConst",
    "Reshape", "ExpandDims", "Squeeze", "Transpose", "ReverseV2", "Tile", "BroadcastTo", "Pack",
    "Unpack", "Concat", "ConcatV2", "Split", "SplitV", "Slice", "StridedSlice", "BiasAdd",
    "BiasAddV1", "BiasAddGrad", "L2Loss", "Softmax", "LogSoftmax", "EnsureShape",
    "PlaceholderWithDefault", "BatchToSpaceND", "SpaceToDepth", "DepthToSpace",
}  # fmt: skip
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


def moving_operands(op: Operation) -> tuple[str, ...]:
    """The `#` inputs that its entry in MOVING_RULES can take as Arrays."""
    if op.type == "Slice":
        return ("begin",)
    if op.type != "StridedSlice" or op.attrs["ellipsis_mask"] or op.attrs["new_axis_mask"]:
        return ()
    whole_or_single = op.attrs["begin_mask"] & op.attrs["end_mask"] | op.attrs["shrink_axis_mask"]
    count = op.inputs[1].shape.num_elements()
    return ("begin", "end") if count and whole_or_single == 2**count - 1 else ()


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
        return op_type not in _CONDITIONS or _CONDITIONS[op_type](op)
    if op_type == "Pow":  # Its kernel looks for a negative exponent among integers.
        return op.outputs[0].dtype.is_floating
    return is_traceable(op)


def is_traceable(op: Operation) -> bool:
    """Whether its own kernel runs on Arrays."""
    op_type = op.definition.type
    return op.definition.formula or op_type in _TRACED_AS_THEY_ARE or "TensorList" in op_type
