"""Checks on values, ranks and types: made while building if possible, or else in the run."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    Effect,
    OpDef,
    Operation,
    SparseTensor,
    Tensor,
    TensorLike,
    attr,
    colocate_with,
    control_dependencies,
    convert_to_tensor,
    get_default_graph,
    has_dtype,
    name_scope,
)
from evergraph.ops.arrays.common import invalid
from evergraph.ops.math.arithmetic import operands
from evergraph.ops.math.printing import leading_elements
from evergraph.ops.static import static_value
from evergraph.ops.values import Value, to_numpy

__all__ = [
    "Assert", "add_check_numerics_ops", "assert_equal", "assert_greater", "assert_greater_equal",
    "assert_integer", "assert_less", "assert_less_equal", "assert_near", "assert_negative",
    "assert_non_negative", "assert_non_positive", "assert_none_equal", "assert_positive",
    "assert_proper_iterable", "assert_rank", "assert_rank_at_least", "assert_rank_in",
    "assert_same_float_dtype", "assert_scalar", "assert_shapes", "assert_type", "check_numerics",
    "is_non_decreasing", "is_numeric_tensor", "is_strictly_increasing", "verify_tensor_all_finite",
]  # fmt: skip

ASSERT = OpDef("Assert(condition: bool, data: *T)", effect=Effect.STATE, summarize=attr.INT(3))


def Assert(
    condition: TensorLike,
    data: Sequence[Any],
    summarize: int | None = None,
    name: str | None = None,
) -> Operation:
    with name_scope(name, "Assert", [condition, *data]):
        return ASSERT(condition, data, summarize=summarize, name="Assert")


@ASSERT.kernel
def _(condition: Value, data: list[Any], *, summarize: int) -> tuple[()]:
    if condition.numel() != 1:
        raise invalid(f"In[0] should be a scalar: {list(condition.shape)}. Use tf.reduce_all.")
    if not condition:
        shown = " ".join(f"[{leading_elements(to_numpy(x), summarize)}]" for x in data)
        raise invalid(f"assertion failed: {shown}")
    return ()


CHECK_NUMERICS = OpDef("CheckNumerics(tensor: T) -> T", message=attr.STRING, T=attr.FLOATING)
CHECK_NUMERICS.shape(lambda x: x.shape)


def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    return CHECK_NUMERICS(tensor, message=message, name=name)


@CHECK_NUMERICS.kernel
def _(x: Value, *, message: str) -> Value:
    if x.sum().isfinite() or x.isfinite().all():
        return x
    found = [kind for kind, test in (("Inf", torch.isinf), ("NaN", torch.isnan)) if test(x).any()]
    raise invalid(f"{message} : Tensor had {' and '.join(found)} values")


@CHECK_NUMERICS.gradient
def _(op: Operation, grad: Tensor) -> Tensor:
    problem = "Not a number (NaN) or infinity (Inf) values detected in gradient."
    return check_numerics(grad, f"{problem} {op.attrs['message']}")


def verify_tensor_all_finite(
    t: TensorLike | None = None,
    msg: Any = None,
    name: str | None = None,
    x: TensorLike | None = None,
    message: Any = None,
) -> Tensor:
    x = renamed("x", x, "t", t)
    with name_scope(name, "VerifyFinite", [x]):
        x = convert_to_tensor(x, name="x")
        with colocate_with(x):
            # As many ops as TensorFlow built, since their count seeds later random ops.
            return ops.identity(check_numerics(x, renamed("message", message, "msg", msg)))


def add_check_numerics_ops() -> Operation:
    checks: list[Tensor] = []
    for op in get_default_graph().get_operations():
        for output in op.outputs:
            if not output.dtype.is_floating or output.dtype.is_ref:
                continue
            if op.block is not None:
                raise ValueError(
                    "`tf.add_check_numerics_ops() is not compatible with TensorFlow control flow "
                    "operations such as `tf.cond()` or `tf.while_loop()`."
                )
            # Each waits for the one before, so the first bad value is the one reported.
            with control_dependencies(checks[-1:]):
                checks.append(check_numerics(output, output.name))
    return ops.group(*checks[-1:])


def _assert_all(holds: Tensor, data: Sequence[Any], summarize: int | None) -> Operation:
    known = static_value(holds)
    if known is not None and not known.size:
        return ops.no_op("static_checks_determined_all_ok")
    # In a branch or a loop that never runs, a check that would fail is no error.
    if known is not None and not known.all() and holds.op.block is None:
        values = [static_value(x) if isinstance(x, Tensor) else x for x in data]
        raise invalid("\n".join(map(str, values)))
    return Assert(ops.reduce_all(holds), data, summarize)


def _labelled(**tensors: Tensor) -> list[Any]:
    return [item for key, x in tensors.items() for item in (f"{key} ({x.name}) = ", x)]


def _comparing(default_name: str, symbol: str, compare: Any) -> Callable[..., Operation]:
    def check(
        x: Any,
        y: Any,
        data: Any = None,
        summarize: int | None = None,
        message: Any = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, default_name, [x, y, data]):
            x, y = operands(x, y)
            if data is None:
                data = [f"Condition x {symbol} y did not hold element-wise:", *_labelled(x=x, y=y)]
            data = list(data) if message is None else [message, *data]
            return _assert_all(compare(x, y), data, summarize)

    return check


def _comparing_with_zero(default_name: str, symbol: str, compare: Any) -> Callable[..., Operation]:
    def check(
        x: Any,
        data: Any = None,
        summarize: int | None = None,
        message: Any = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, default_name, [x, data]):
            x = convert_to_tensor(x, name="x")
            if data is None:
                problem = f"Condition x {symbol} 0 did not hold element-wise:"
                data = ["" if message is None else message, problem, *_labelled(x=x)]
            return _assert_all(compare(x, 0), data, summarize)

    return check


assert_equal = _comparing("assert_equal", "==", lambda x, y: ops.equal(x, y))
assert_none_equal = _comparing("assert_none_equal", "!=", lambda x, y: ops.not_equal(x, y))
assert_less = _comparing("assert_less", "<", operator.lt)
assert_less_equal = _comparing("assert_less_equal", "<=", operator.le)
assert_greater = _comparing("assert_greater", ">", operator.gt)
assert_greater_equal = _comparing("assert_greater_equal", ">=", operator.ge)
assert_negative = _comparing_with_zero("assert_negative", "<", operator.lt)
assert_non_positive = _comparing_with_zero("assert_non_positive", "<=", operator.le)
assert_positive = _comparing_with_zero("assert_positive", ">", operator.gt)
assert_non_negative = _comparing_with_zero("assert_non_negative", ">=", operator.ge)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    with name_scope(name, "assert_near", [x, y, rtol, atol, data]):
        x, y = operands(x, y)
        default = 10 * float(np.finfo(x.dtype.as_numpy_dtype).eps)
        rtol, atol = (default if each is None else each for each in (rtol, atol))
        if data is None:
            problem = f"x and y not equal to tolerance rtol = {rtol}, atol = {atol}"
            data = [message or "", problem, *_labelled(x=x, y=y)]
        return Assert(ops.reduce_all(abs(x - y) < atol + rtol * abs(y)), data, summarize)


def _scalar_rank(rank: Any) -> Tensor:
    rank = convert_to_tensor(rank, name="rank")
    if rank.shape.rank not in (None, 0):
        raise ValueError("Rank must be a scalar.")
    if rank.shape:
        return rank
    check = Assert(ops.equal(ops.rank(rank), 0), ["Rank must be a scalar. Received", rank])
    return ops.with_dependencies([check], rank)


def _checking_rank(default_name: str, wording: str, compare: Any) -> Callable[..., Operation]:
    def check(
        x: Any,
        rank: Any,
        data: Any = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with name_scope(name, default_name, [x, rank, data]):
            x = x if isinstance(x, SparseTensor) else convert_to_tensor(x, name="x")
            rank = convert_to_tensor(rank, name="rank")
            assert_type(rank, dtypes.int32)
            if wording != "rank in":
                rank = _scalar_rank(rank)
            holds = ops.reduce_any(compare(ops.rank(x), rank))
            problem = f"Tensor {getattr(x, 'name', '')} must have {wording}"
            if (known := static_value(holds)) is None:
                data = data or [message or "", problem, rank, "Received shape: ", ops.shape(x)]
                return Assert(holds, data, summarize)
            if not known:
                shape = x.get_shape()
                raise ValueError(
                    f"{message or ''}.  {problem} {static_value(rank)}.  "
                    f"Received rank {shape.rank}, shape {shape}"
                )
            return ops.no_op("static_checks_determined_all_ok")

    return check


assert_rank = _checking_rank("assert_rank", "rank", lambda x, y: ops.equal(x, y))
assert_rank_at_least = _checking_rank("assert_rank_at_least", "rank at least", operator.ge)
_assert_rank_in = _checking_rank("assert_rank_in", "rank in", lambda x, y: ops.equal(x, y))


def assert_rank_in(
    x: TensorLike,
    ranks: Any,
    data: TensorLike | None = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    return _assert_rank_in(x, list(map(_scalar_rank, ranks)), data, summarize, message, name)


def assert_shapes(
    shapes: Any,
    data: Any = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """Each size is a number, a symbol that must mean one size throughout, or None or "." for any.

    A first entry of `...` or "*" stands for any leading axes.
    """
    with name_scope(name, "assert_shapes"):
        checks = []
        symbols: dict[Any, tuple[Tensor, str]] = {}
        for x, wanted in shapes.items() if isinstance(shapes, dict) else shapes:
            if wanted is None:
                continue
            x = convert_to_tensor(x)
            wanted, is_open = _specified_sizes(x, wanted)
            if not is_open and len(wanted) <= 1 and x.shape.rank in (None, 0, 1):
                # A scalar and a vector of one stand for each other.
                checks.append(assert_rank_in(x, [0, 1], data, summarize, message))
                with control_dependencies(checks[-1:]):
                    sizes, wanted = ops.size(x)[None], wanted or [1]
            else:
                check_rank = assert_rank_at_least if is_open else assert_rank
                checks.append(check_rank(x, len(wanted), data, summarize, message))
                with control_dependencies(checks[-1:]):
                    sizes = ops.shape(x)
            for axis, size in enumerate(wanted, -len(wanted) * is_open):
                if size is None or size == ".":
                    continue
                found = sizes[axis]
                expected, source = (
                    (ops.constant(int(size)), "Specified explicitly")
                    if str(size).isdigit()
                    else symbols.setdefault(
                        size, (found, f"Specified by tensor {x.name} dimension {axis}")
                    )
                )
                holds, subject = ops.equal(found, expected), f"Tensor {x.name} dimension"
                if (known := static_value(holds)) is not None and not known:
                    raise ValueError(
                        f"{message or ''}.  {source}.  {subject} {axis} must have size "
                        f"{static_value(expected)}.  Received size {static_value(found)}, "
                        f"shape {x.shape}"
                    )
                told = [
                    message or "",
                    source,
                    subject,
                    axis,
                    "must have size",
                    expected,
                    "Received shape: ",
                    ops.shape(x),
                ]
                checks.append(Assert(holds, data or told, summarize))
        return ops.group(*checks)


def _specified_sizes(x: Tensor, wanted: Any) -> tuple[list[Any], bool]:
    """The sizes of the last axes, and whether more may come before them."""
    if not hasattr(wanted, "__iter__"):
        raise ValueError(f"Tensor {x.name}.  Specified shape must be an iterable, not {wanted!r}.")
    sizes = [getattr(size, "value", size) for size in wanted]
    if any(size in (..., "*") for size in sizes[1:]):
        raise ValueError(f"Tensor {x.name}.  `...` or `*` is only allowed as the first entry.")
    is_open = bool(sizes) and sizes[0] in (..., "*")
    return sizes[is_open:], is_open


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: Any = None) -> Operation:
    with name_scope(name, "assert_type", [tensor]):
        tensor = tensor if has_dtype(tensor) else convert_to_tensor(tensor, name="tensor")
        if tensor.dtype.base_dtype != tf_type:
            shown = getattr(tensor, "name", "")
            raise TypeError(f"{message or ''}  {shown} must be of type {tf_type}")
        return ops.no_op("statically_determined_correct_type")


def assert_integer(x: TensorLike, message: str | None = None, name: str | None = None) -> Operation:
    with name_scope(name, "assert_integer", [x]):
        x = convert_to_tensor(x, name="x")
        if not x.dtype.is_integer:
            raise TypeError(
                f"{message or ''}  Expected {x.name} to be integer type.  Found: {x.dtype}"
            )
        return ops.no_op("statically_determined_was_integer")


def assert_scalar(
    tensor: TensorLike, name: str | None = None, message: str | None = None
) -> Tensor:
    tensor = convert_to_tensor(tensor, name=name or "assert_scalar")
    if tensor.shape.rank != 0:
        raise ValueError(
            f"{message or ''}Expected scalar shape for {tensor.name}, saw shape: {tensor.shape}."
        )
    return tensor


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> dtypes.DType:
    for tensor in tensors or ():
        if tensor is None:
            continue
        dtype = dtype or tensor.dtype.base_dtype
        if tensor.dtype.base_dtype != dtype:
            raise ValueError(f"{tensor}, type={tensor.dtype}, must be of the same type ({dtype}).")
    if dtype and not dtype.is_floating:
        raise ValueError(f"Expected floating point type, got {dtype}.")
    return dtype or dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    if isinstance(values, Tensor | SparseTensor | np.ndarray | str | bytes):
        raise TypeError(
            f'Expected argument "values" to be a "proper" iterable.  Found: {type(values)}'
        )
    if not hasattr(values, "__iter__"):
        raise TypeError(f'Expected argument "values" to be iterable.  Found: {type(values)}')


def is_numeric_tensor(tensor: TensorLike) -> bool:
    return isinstance(tensor, Tensor) and tensor.dtype.kind in "fiucq"


def _neighbours_all(compare: Any, x: Any, name: str | None, default_name: str) -> Tensor:
    with name_scope(name, default_name, [x]):
        flat = ops.reshape(x, [-1])
        return ops.reduce_all(compare(flat[:-1], flat[1:]))


def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    return _neighbours_all(operator.le, x, name, "is_non_decreasing")


def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    return _neighbours_all(operator.lt, x, name, "is_strictly_increasing")
