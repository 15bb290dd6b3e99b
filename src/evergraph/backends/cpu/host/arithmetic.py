"""Array kernels for elementwise arithmetic and reductions."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import LARGEST, Array, require, result_type
from evergraph.graph import Operation
from evergraph.runtime.array_kernels import array_kernel

_COMPARISONS = {
    "Equal": np.equal, "NotEqual": np.not_equal, "Less": np.less, "LessEqual": np.less_equal,
    "Greater": np.greater, "GreaterEqual": np.greater_equal,
}  # fmt: skip
_FORMULAS = _COMPARISONS | {
    "LogicalAnd": np.logical_and, "LogicalOr": np.logical_or, "LogicalNot": np.logical_not,
    "Add": np.add, "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "Neg": np.negative,
    "Square": np.square, "Abs": np.abs,
    # With a NaN on either side the first operand wins.
    "Maximum": lambda x, y: np.where(x < y, y, x), "Minimum": lambda x, y: np.where(x > y, y, x),
}  # fmt: skip
_REAL_FORMULAS = {"RealDiv": np.divide, "Sqrt": np.sqrt, "Rsqrt": lambda x: 1 / np.sqrt(x)}
_DIVISIONS = {"FloorDiv": np.floor_divide, "FloorMod": np.remainder}
_REDUCTIONS = {
    "Sum": np.add, "Prod": np.multiply, "Max": np.maximum, "Min": np.minimum,
    "All": np.logical_and, "Any": np.logical_or,
}  # fmt: skip
_SMALL_PRODUCT = 1 << 16  # Multiplications.


def _is_discrete(op: Operation) -> bool:
    return result_type(op).kind in "biu"


def _for_type(op: Operation, function: Any) -> Any:
    """NumPy would warn of a float that overflows. Large arrays go to torch's threads."""

    def quietly(*inputs: Array) -> Array:
        require(inputs[0].size <= LARGEST and inputs[-1].size <= LARGEST)
        with np.errstate(all="ignore"):
            return np.asarray(function(*inputs))

    return (lambda *inputs: np.asarray(function(*inputs))) if _is_discrete(op) else quietly


@array_kernel(*_FORMULAS)
def _formula(op: Operation, known: list[Any]) -> Any:
    return _for_type(op, _FORMULAS[op.definition.type])


@array_kernel(*_REAL_FORMULAS)
def _real_formula(op: Operation, known: list[Any]) -> Any:
    return None if _is_discrete(op) else _for_type(op, _REAL_FORMULAS[op.definition.type])


@array_kernel(*_DIVISIONS)
def _division(op: Operation, known: list[Any]) -> Any:
    function = _DIVISIONS[op.definition.type]

    def divide(x: Array, y: Array) -> Array:
        require((y.min() if y.ndim else y.item()) > 0)
        return np.asarray(function(x, y))

    return divide if _is_discrete(op) else None


@array_kernel(*_REDUCTIONS)
def _reduction(op: Operation, known: list[Any]) -> Any:
    if known[1] is None or not _is_discrete(op):
        return None
    reduce, axes = _REDUCTIONS[op.definition.type].reduce, tuple(known[1].ravel().tolist())
    dtype, keep = result_type(op), op.attrs["keep_dims"]

    def reduction(x: Array, _: Array) -> Array:
        return np.asarray(reduce(x, axes, dtype, keepdims=keep))

    return reduction


@array_kernel("Mean")
def _mean(op: Operation, known: list[Any]) -> Any:
    if known[1] is None or _is_discrete(op):
        return None
    axes, keep = tuple(known[1].ravel().tolist()), op.attrs["keep_dims"]

    def mean(x: Array, _: Array) -> Array:
        total = np.add.reduce(x, axes, keepdims=keep)
        require(total.size == 1)  # NumPy adds only a whole array both quickly and in pairs.
        return total / x.size

    return _for_type(op, mean)


@array_kernel("MatMul")
def _product(op: Operation, known: list[Any]) -> Any:
    """torch wakes its threads for even a tiny one, which is slow while a step holds the cores."""
    turns = op.attrs["transpose_a"], op.attrs["transpose_b"]

    def product(*operands: Array) -> Array:
        a, b = [x.T if is_turned else x for x, is_turned in zip(operands, turns)]
        require(a.ndim == b.ndim == 2 and a.size * b.shape[1] <= _SMALL_PRODUCT)
        return a @ b

    return None if _is_discrete(op) else _for_type(op, product)


@array_kernel("Cast")
def _cast(op: Operation, known: list[Any]) -> Any:
    dtype = result_type(op)
    is_safe = op.inputs[0].dtype.kind in "biu" and dtype.kind != "O"
    return (lambda x: x.astype(dtype, order="C")) if is_safe else None


@array_kernel("Range")
def _range(op: Operation, known: list[Any]) -> Any:
    dtype = result_type(op)

    def count(start: Array, limit: Array, delta: Array) -> Array:
        first, end, step = start.tolist(), limit.tolist(), delta.tolist()
        require(step > 0 and first <= end)
        return np.arange(first, end, step, dtype=dtype)

    return count if _is_discrete(op) else None


@array_kernel("Assert")
def _assert(op: Operation, known: list[Any]) -> Any:
    def check(condition: Array, *data: Array) -> tuple[()]:
        require(condition.item())
        return ()

    return check
