"""Python's operators on tensors and variables."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    Operators,
    SparseTensor,
    Tensor,
    convert_to_tensor,
    has_dtype,
    name_scope,
)
from evergraph.ops.math import arithmetic, functions, logic, products


def _add(x: Tensor, y: Tensor, name: str) -> Tensor:
    is_text = x.dtype.base_dtype is dtypes.string
    return (arithmetic.add if is_text else arithmetic.add_v2)(x, y, name)


def _multiply(x: Tensor, y: Any, name: str) -> Any:
    if isinstance(y, SparseTensor):
        values = ops.sparse_dense_cwise_mul(y.indices, y.values, y.dense_shape, x, name)
        return SparseTensor(y.indices, values, y.dense_shape)
    return arithmetic.multiply(x, y, name)


def _attach(name: str, build: Callable[..., Tensor]) -> None:
    def forward(x: Any, y: Any) -> Any:
        with name_scope(None, name, [x, y]) as scope:
            if not has_dtype(y):
                try:
                    y = convert_to_tensor(y, x.dtype, "y")
                except TypeError:
                    if hasattr(type(y), f"__r{name}__") and not isinstance(y, _LITERALS):
                        return NotImplemented
                    raise
            return build(convert_to_tensor(x), y, name=scope)

    def reflected(y: Any, x: Any) -> Tensor:
        with name_scope(None, name, [x, y]) as scope:
            return build(convert_to_tensor(x, y.dtype, "x"), y, name=scope)

    setattr(Operators, f"__{name}__", forward)
    setattr(Operators, f"__r{name}__", reflected)


_LITERALS = (int, float, complex, str, bytes, list, tuple)

for _name, _build in {
    "add": _add,
    "sub": arithmetic.subtract,
    "mul": _multiply,
    "div": arithmetic.div,
    "truediv": arithmetic.truediv,
    "floordiv": arithmetic.floordiv,
    "mod": arithmetic.floormod,
    "pow": arithmetic.pow,
    "matmul": products.matmul,
    "and": logic.logical_and,
    "or": logic.logical_or,
    "xor": logic.logical_xor,
}.items():
    _attach(_name, _build)  # type: ignore[arg-type]

for _name, _build in {
    "lt": logic.less,
    "le": logic.less_equal,
    "gt": logic.greater,
    "ge": logic.greater_equal,
    "neg": functions.negative,
    "abs": functions.abs,
    "invert": logic.logical_not,
}.items():
    setattr(Operators, f"__{_name}__", _build)
