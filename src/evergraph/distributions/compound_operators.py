"""Linear operators that are made of others, or of a few vectors. All are held as dense matrices."""

import functools
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.distributions.linear_operators import (
    LinearOperator,
    LinearOperatorDiag,
    LinearOperatorFullMatrix,
    LinearOperatorIdentity,
    with_common_batch,
)
from evergraph.graph import Tensor, convert_to_tensor


class _OfSeveral(LinearOperator):
    _join: Any
    _inherited = ("is_non_singular", "is_square", "is_self_adjoint", "is_positive_definite")

    def __init__(self, operators: Any, *args: Any, **kwargs: Any) -> None:
        self.operators = list(operators)
        if not self.operators:
            raise ValueError(f"Expected a non-empty list of operators. Found: {operators}")
        matrices = [each.to_dense() for each in self.operators]
        super().__init__(functools.reduce(type(self)._join, matrices), *args, **kwargs)
        for hint in self._inherited:
            if all(getattr(each, hint) for each in self.operators):
                setattr(self, f"_{hint}", True)


class LinearOperatorComposition(_OfSeveral):
    _join = ops.matmul
    _inherited = _OfSeveral._inherited[:2]  # type: ignore[assignment]


def _sizes(matrix: Tensor) -> list[Any]:
    known = matrix.shape[-2].value, matrix.shape[-1].value
    return [ops.shape(matrix)[axis - 2] if n is None else n for axis, n in enumerate(known)]


def _side_by_side(first: Tensor, second: Tensor) -> Tensor:
    first, second = with_common_batch([first, second])

    def beside(matrix: Tensor, other: Tensor) -> Tensor:
        return ops.zeros_like(matrix[..., :1]) * ops.zeros_like(other[..., :1, :])

    top = ops.concat([first, beside(first, second)], -1)
    return ops.concat([top, ops.concat([beside(second, first), second], -1)], -2)


class LinearOperatorBlockDiag(_OfSeveral):
    _join = _side_by_side


def _kronecker(first: Tensor, second: Tensor) -> Tensor:
    blocks = first[..., :, None, :, None] * second[..., None, :, None, :]
    sizes = [a * b for a, b in zip(_sizes(first), _sizes(second))]
    product = ops.reshape(blocks, ops.concat([ops.shape(blocks)[:-4], sizes], 0))
    product.set_shape(blocks.shape[:-4].concatenate([None, None]))
    return product


class LinearOperatorKronecker(_OfSeveral):
    _join = _kronecker


class LinearOperatorLowRankUpdate(LinearOperator):
    """`base_operator + u @ diag(diag_update) @ adjoint(v)`."""

    def __init__(
        self, base_operator: Any, u: Any, diag_update: Any = None, v: Any = None,
        is_diag_update_positive: Any = None, *args: Any, **kwargs: Any,
    ) -> None:  # fmt: skip
        dtype = base_operator.dtype
        self.base_operator, self.u = base_operator, convert_to_tensor(u, dtype)
        self.v = self.u if v is None else convert_to_tensor(v, dtype)
        self.diag_update = None if diag_update is None else convert_to_tensor(diag_update, dtype)
        self.is_diag_update_positive = is_diag_update_positive or diag_update is None
        self.diag_operator = (
            LinearOperatorIdentity(_sizes(self.u)[1], dtype=dtype)
            if diag_update is None
            else LinearOperatorDiag(self.diag_update)
        )
        update = ops.matmul(self.u, self.diag_operator.matmul(self.v, adjoint_arg=True))
        super().__init__(base_operator.add_to_tensor(update), *args, **kwargs)


class _OfOne(LinearOperator):
    _method: str

    def __init__(self, operator: Any, *args: Any, **kwargs: Any) -> None:
        self.operator, made = operator, getattr(operator, self._method)()
        super().__init__(made.to_dense(), *args, **kwargs)
        self._is_non_singular, self._is_self_adjoint, self._is_positive_definite = (
            own or inherited for own, inherited in zip(self._hints(), made._hints())
        )


class LinearOperatorAdjoint(_OfOne):
    _method = "adjoint"


class LinearOperatorInversion(_OfOne):
    _method = "inverse"


class LinearOperatorZeros(LinearOperator):
    def __init__(
        self, num_rows: Any, num_columns: Any = None, batch_shape: Any = None, dtype: Any = None,
        *args: Any, assert_proper_shapes: bool = False, **kwargs: Any,
    ) -> None:  # fmt: skip
        ones = ops.eye(num_rows, num_columns, batch_shape, dtype or dtypes.float32)
        super().__init__(ops.zeros_like(ones), *args, **kwargs)


class LinearOperatorToeplitz(LinearOperator):
    def __init__(self, col: Any, row: Any, *args: Any, **kwargs: Any) -> None:
        self.col, self.row = convert_to_tensor(col), convert_to_tensor(row)
        count = self.col.shape[-1].value or ops.shape(self.col)[-1]
        entries = ops.concat([self.row[..., :0:-1], self.col], -1)
        places = ops.range(count)[:, None] - ops.range(count) + count - 1
        super().__init__(ops.gather(entries, places, axis=-1), *args, **kwargs)


class LinearOperatorHouseholder(LinearOperator):
    def __init__(self, reflection_axis: Any, *args: Any, **kwargs: Any) -> None:
        self.reflection_axis = axis = convert_to_tensor(reflection_axis)
        unit = (axis / ops.norm(axis, axis=-1, keepdims=True))[..., None]
        mirror = ops.matrix_diag(ops.ones_like(axis)) - 2 * ops.matmul(unit, unit, adjoint_b=True)
        super().__init__(mirror, *args, **kwargs)
        self._is_non_singular = self._is_self_adjoint = True


def add_operators(
    operators: Any, operator_name: str | None = None, addition_tiers: Any = None, name: Any = None
) -> list[LinearOperator]:
    hints = {
        hint: all(getattr(each, hint) for each in operators) or None
        for hint in ("is_self_adjoint", "is_positive_definite")
    }
    if all(isinstance(each, LinearOperatorDiag) for each in operators):
        return [
            LinearOperatorDiag(
                sum(each.diag_part() for each in operators), **hints, name=operator_name
            )
        ]
    total = sum(each.to_dense() for each in operators)
    return [LinearOperatorFullMatrix(total, **hints, name=operator_name)]  # type: ignore[arg-type]
