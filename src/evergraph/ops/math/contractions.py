"""Sums of products over chosen axes, built from transposes and matrix products."""

import functools
import math
import re
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, TensorLike, convert_to_tensor, name_scope
from evergraph.ops.arrays.common import sizes_of
from evergraph.ops.math.arithmetic import operands

__all__ = ["einsum", "tensordot"]

Labelled = tuple[Tensor, list[Any]]  # A tensor and a label for each axis.


def _arranged(x: Tensor, labels: list[Any], wanted: list[Any]) -> Tensor:
    return x if labels == wanted else ops.transpose(x, [labels.index(each) for each in wanted])


def _summed(x: Tensor, labels: list[Any], kept: set[Any]) -> Labelled:
    gone = [axis for axis, label in enumerate(labels) if label not in kept]
    return ops.reduce_sum(x, gone) if gone else x, [each for each in labels if each in kept]


def _contract(left: Labelled, right: Labelled, kept: set[Any]) -> Labelled:
    """The product, summed over the labels that are not kept."""
    a, a_labels = _summed(*left, kept | set(right[1]))
    b, b_labels = _summed(*right, kept | set(a_labels))
    batch = [each for each in a_labels if each in b_labels and each in kept]
    inner = [each for each in a_labels if each in b_labels and each not in kept]
    rows = [each for each in a_labels if each not in b_labels]
    columns = [each for each in b_labels if each not in a_labels]
    sizes: dict[Any, Any] = {}

    def as_matrices(x: Tensor, labels: list[Any], *sides: list[Any]) -> tuple[Tensor, bool]:
        sizes.update(zip(labels, sizes_of(x)))
        flipped = labels != batch + sides[0] + sides[1] and labels == batch + sides[1] + sides[0]
        first, second = sides[::-1] if flipped else sides
        x = _arranged(x, labels, batch + first + second)
        if len(first) == len(second) == 1:
            return x, flipped
        groups = [*([each] for each in batch), first, second]
        return ops.reshape(x, [math.prod(sizes[each] for each in g) for g in groups]), flipped

    a, flip_a = as_matrices(a, a_labels, rows, inner)
    b, flip_b = as_matrices(b, b_labels, inner, columns)
    product = ops.matmul(a, b, flip_a, flip_b)
    if not len(rows) == len(columns) == 1:
        leading = sizes_of(product)[: len(batch)] if batch else []
        product = ops.reshape(product, leading + [sizes[each] for each in rows + columns])
    return product, batch + rows + columns


def _labelled(x: Tensor, term: str) -> Labelled:
    """Axes under an ellipsis get negative numbers, and a repeated label takes the diagonal."""
    before, dots, after = term.partition("...")
    named = len(before + after)
    if x.shape.rank is None:
        if dots:
            raise ValueError(
                "Unable to statically infer ellipsis axes. Give the rank with set_shape."
            )
        x = ops.identity(x)
        x.set_shape([None] * named)
    extra = len(x.shape) - named
    if extra < 0 or (extra and not dots):
        raise ValueError(f"Input with axes {term} has incorrect number of dimensions: {x.shape}")
    labels = [*before, *range(-extra, 0), *after]
    while (twice := next((each for each in labels if labels.count(each) > 1), None)) is not None:
        pair = [axis for axis, label in enumerate(labels) if label == twice][:2]
        others = [axis for axis in range(len(labels)) if axis not in pair]
        x = ops.matrix_diag_part(ops.transpose(x, others + pair))
        labels = [labels[axis] for axis in others] + [twice]
    return x, labels


def einsum(equation: str, *inputs: Any, name: str | None = None) -> Tensor:
    """The sums of products that an equation such as "bij,jk->bik" describes."""
    term = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
    equation = equation.replace(" ", "")
    if not re.fullmatch(f"{term}(,{term})*(->{term})?", equation):
        raise ValueError(f"Indices have incorrect format: {equation}")
    sources, arrow, target = equation.partition("->")
    terms = sources.split(",")
    if len(terms) != len(inputs):
        raise ValueError(
            f'Got {len(inputs)} arguments for equation "{equation}", expecting {len(terms)}'
        )
    with name_scope(name, "einsum", inputs):
        factors = [_labelled(convert_to_tensor(x), each) for x, each in zip(inputs, terms)]
        seen = {label for _, labels in factors for label in labels}
        if not arrow:
            target = "..." + "".join(
                sorted(c for c in sources if c.isalpha() and sources.count(c) == 1)
            )
        before, dots, after = target.partition("...")
        wanted = [*before, *sorted(n for n in seen if dots and isinstance(n, int)), *after]
        if not seen.issuperset(wanted) or len(set(wanted)) < len(wanted):
            raise ValueError(f"Unknown or repeated output axes in {equation}")
        result = factors[0]
        for index in range(1, len(factors)):
            later = {label for _, labels in factors[index + 1 :] for label in labels}
            result = _contract(result, factors[index], later | set(wanted))
        return _arranged(*_summed(*result, set(wanted)), wanted)


def _as_matrix(x: Tensor, axes: Any, inner_first: bool) -> tuple[Tensor, Any]:
    """A matrix with the axes on one side, and the sizes of the others."""
    inner: Any
    free: Any
    if x.shape.rank is not None and isinstance(axes, list):
        if any(not -len(x.shape) <= axis < len(x.shape) for axis in axes):
            raise ValueError(f"Axes {axes} are out of range for a tensor of shape {x.shape}")
        inner, every = [axis % len(x.shape) for axis in axes], list(range(len(x.shape)))
        free, sizes = [axis for axis in every if axis not in inner], sizes_of(x)
        sides = (inner, free) if inner_first else (free, inner)
        x = _arranged(x, every, sides[0] + sides[1])
        counts = [math.prod(sizes[axis] for axis in side) for side in sides]
        return ops.reshape(x, counts), convert_to_tensor([sizes[n] for n in free], dtypes.int32)
    inner = convert_to_tensor(axes, dtypes.int32) % ops.rank(x)
    free = ops.setdiff1d(ops.range(ops.rank(x)), inner)[0]
    sides = (inner, free) if inner_first else (free, inner)
    pick = functools.partial(ops.gather, ops.shape(x))
    moved = ops.transpose(x, ops.concat(sides, 0))
    return ops.reshape(moved, [ops.reduce_prod(pick(side)) for side in sides]), pick(free)


def _axis_list(axes: Any) -> Any:
    if isinstance(axes, Tensor):
        return ops.reshape(axes, [-1])
    return [int(axis) for axis in axes] if hasattr(axes, "__len__") else [int(axes)]


def tensordot(a: TensorLike, b: TensorLike, axes: Any, name: str | None = None) -> Tensor:
    """The sums of products over pairs of axes: those listed, or `a`'s last and `b`'s first."""
    with name_scope(name, "Tensordot", [a, b, axes]) as scope:
        a, b = operands(a, b)
        if not isinstance(axes, Tensor) and not hasattr(axes, "__len__"):
            if axes < 0:
                raise ValueError("'axes' must be at least 0.")
            axes = range(-axes, 0), range(axes)
        if not isinstance(axes, Tensor) and len(axes) != 2:
            raise ValueError("'axes' must be an integer or have length 2.")
        a_axes, b_axes = _axis_list(axes[0]), _axis_list(axes[1])
        if isinstance(a_axes, list) and isinstance(b_axes, list) and len(a_axes) != len(b_axes):
            raise ValueError(f"Different number of contraction axes 'a' and 'b': {axes}")
        left, rows = _as_matrix(a, a_axes, inner_first=False)
        right, columns = _as_matrix(b, b_axes, inner_first=True)
        return ops.reshape(ops.matmul(left, right), ops.concat([rows, columns], 0), scope)
