"""Comparisons, logical and bitwise operations, and choosing by a condition."""

import operator
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.docstrings import documented
from evergraph.graph import OpDef, Operation, Tensor, attr, convert_to_tensor, has_dtype, name_scope
from evergraph.graph.overloading import overloadable
from evergraph.ops.math import functions
from evergraph.ops.math.arithmetic import builder
from evergraph.ops.math.formulas import (
    Builder,
    Formula,
    binary,
    broadcasting,
    choose,
    is_wanted,
    ordered,
    require_same_shapes,
    unary,
    unbroadcast,
    widened,
)
from evergraph.ops.values import Value

__all__ = [
    "approximate_equal", "bitwise_and", "bitwise_or", "bitwise_xor", "equal", "greater",
    "greater_equal", "invert", "left_shift", "less", "less_equal", "logical_and", "logical_not",
    "logical_or", "logical_xor", "not_equal", "right_shift", "select", "where", "where_v2",
]  # fmt: skip


def _ordering(op_type: str, compare: Formula) -> OpDef:
    return broadcasting(
        f"{op_type}(x: T, y: T) -> bool", lambda x, y: compare(ordered(x), ordered(y)), T=attr.REAL
    )


def _equality(op_type: str, compare: Any, if_incompatible: bool) -> OpDef:
    def kernel(x: Any, y: Any, *, incompatible_shape_error: bool) -> Value:
        if not incompatible_shape_error and any(
            a != b and 1 not in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1])
        ):
            return torch.tensor(if_incompatible)
        return torch.as_tensor(compare(x, y)) if isinstance(x, np.ndarray) else compare(x, y)

    signature = f"{op_type}(x: T, y: T) -> bool"
    return broadcasting(signature, kernel, incompatible_shape_error=attr.BOOL(True))


less: Builder = documented(
    builder(_ordering("Less", operator.lt), "less"), "`x < y`, with broadcasting."
)
less_equal: Builder = builder(_ordering("LessEqual", operator.le), "less_equal")
greater: Builder = documented(
    builder(_ordering("Greater", operator.gt), "greater"), "`x > y`, with broadcasting."
)
greater_equal: Builder = builder(_ordering("GreaterEqual", operator.ge), "greater_equal")
equal: Builder = documented(
    builder(_equality("Equal", operator.eq, False), "equal"),
    "Whether the elements are equal, pair by pair. `==` compares the tensors themselves.",
)
not_equal: Builder = documented(
    builder(_equality("NotEqual", operator.ne, True), "not_equal"),
    "Whether the elements differ, pair by pair. `!=` compares the tensors themselves.",
)

APPROXIMATE_EQUAL = broadcasting(
    "ApproximateEqual(x: T, y: T) -> bool",
    lambda x, y, *, tolerance: torch.abs(x - y) <= tolerance,
    tolerance=attr.FLOAT(1e-5),
)
LOGICAL_AND = broadcasting("LogicalAnd(x: bool, y: bool) -> bool", lambda x, y: x & y)
LOGICAL_OR = broadcasting("LogicalOr(x: bool, y: bool) -> bool", lambda x, y: x | y)
LOGICAL_NOT = broadcasting("LogicalNot(x: bool) -> bool", lambda x: ~x)

logical_and: Builder = documented(
    builder(LOGICAL_AND, "logical_and"), "Whether both are true, pair by pair."
)
logical_or: Builder = builder(LOGICAL_OR, "logical_or")
logical_not: Builder = functions.builder(LOGICAL_NOT, "logical_not")


def approximate_equal(x: Any, y: Any, tolerance: float = 1e-5, name: str | None = None) -> Tensor:
    return APPROXIMATE_EQUAL(x, y, tolerance=tolerance, name=name)


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    return logical_and(logical_or(x, y), logical_not(logical_and(x, y)), name)


def _shift(direction: Any) -> Formula:
    def kernel(x: Value, y: Value) -> Value:
        values, by = x.numpy(force=True), y.numpy(force=True)
        shifted = direction(values, np.clip(by, 0, 8 * values.itemsize - 1).astype(values.dtype))
        return torch.as_tensor(np.asarray(shifted), device=x.device)

    return kernel


def _bitwise(op_type: str, formula: Formula) -> OpDef:
    return binary(op_type, formula, types=attr.INTEGER)


bitwise_and: Builder = builder(_bitwise("BitwiseAnd", widened(lambda x, y: x & y)), "bitwise_and")
bitwise_or: Builder = builder(_bitwise("BitwiseOr", widened(lambda x, y: x | y)), "bitwise_or")
bitwise_xor: Builder = builder(_bitwise("BitwiseXor", widened(lambda x, y: x ^ y)), "bitwise_xor")
left_shift: Builder = builder(_bitwise("LeftShift", _shift(np.left_shift)), "left_shift")
right_shift: Builder = builder(_bitwise("RightShift", _shift(np.right_shift)), "right_shift")
invert: Builder = functions.builder(
    unary("Invert", widened(lambda x: ~x), None, attr.INTEGER), "invert"
)


SELECT = OpDef("Select(condition: bool, t: T, e: T) -> T", formula=True)
SELECT_V2 = broadcasting("SelectV2(condition: bool, t: T, e: T) -> T", choose)
WHERE = OpDef("Where(input: T) -> int64", T=attr.TYPE(dtypes.bool))
WHERE.shape(lambda x: [None, x.shape.rank])
WHERE.kernel(lambda x: torch.nonzero(x if x.dtype is torch.bool else x != 0))
WHERE.no_gradient()


@SELECT.shape
def _(condition: Tensor, x: Tensor, y: Tensor) -> Any:
    shape = x.shape.merge_with(y.shape)
    if condition.shape.rank in (None, 0) or (condition.shape.rank == 1 and not shape.rank):
        return shape
    if condition.shape.rank == 1:
        return shape[:1].merge_with(condition.shape).concatenate(shape[1:])
    return shape.merge_with(condition.shape)


@SELECT.kernel
def _(condition: Value, x: Any, y: Any, *, op: Operation) -> Any:
    rank = op.inputs[0].shape.rank
    require_same_shapes(op, [x, y])
    if rank is not None and rank == op.outputs[0].shape.rank:
        require_same_shapes(op, [condition, x])
    elif rank != 0:
        if condition.shape not in ((), x.shape, x.shape[:1]):
            raise errors.InvalidArgumentError.of(
                f"The condition must be shaped like 'then', {list(x.shape)}, or be a vector that "
                f"picks its rows, but its shape is {list(condition.shape)}"
            )
        condition = condition.reshape(tuple(condition.shape) + (1,) * (x.ndim - condition.ndim))
    return choose(condition, x, y)


@SELECT.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    condition = op.inputs[0]
    zeros = ops.zeros_like(grad)
    return [
        None,
        SELECT(condition, grad, zeros) if is_wanted(op, 1) else None,
        SELECT(condition, zeros, grad) if is_wanted(op, 2) else None,
    ]


@SELECT_V2.gradient
def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
    condition, x, y = op.inputs
    grad, zero = grad, ops.constant(0, grad.dtype)
    return [
        None,
        unbroadcast(SELECT_V2(condition, grad, zero), x, *op.inputs) if is_wanted(op, 1) else None,
        unbroadcast(SELECT_V2(condition, zero, grad), y, *op.inputs) if is_wanted(op, 2) else None,
    ]


def _where(definition: OpDef, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if x is None and y is None:
        with name_scope(name, "Where", [condition]) as scope:
            condition = convert_to_tensor(condition, None, "condition", dtypes.bool)
            return WHERE(condition, name=scope)
    if x is None or y is None:
        raise ValueError("x and y must both be non-None or both be None.")
    dtype = y.dtype if has_dtype(y) and not has_dtype(x) else None
    return definition(condition, x, y, T=dtype, name=name)


@overloadable
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where the condition holds and `y` elsewhere; without them, the places where it holds."""
    return _where(SELECT, condition, x, y, name)


@overloadable
def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    return _where(SELECT_V2, condition, x, y, name)


def select(condition: Any, t: Any, e: Any, name: str | None = None) -> Tensor:
    return where(condition, t, e, name)
