"""The matrices of Winograd's minimal filtering, and short code for multiplying by them.

With them, `outputs` values of a correlation are `output @ ((filter @ w) * (data @ x))`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

Matrix = tuple[tuple[float, ...], ...]
# Small points keep rounding errors small, and opposite ones share half their arithmetic.
_PAIRS = [Fraction(sign * size) for size in (1, 2, 0.5) for sign in (1, -1)]


class Algorithm(NamedTuple):
    data: Matrix
    filter: Matrix
    output: Matrix


@functools.cache
def algorithm(outputs: int, taps: int) -> Algorithm:
    finite = outputs + taps - 2  # The last point is infinity.
    points = [Fraction(0)] * (finite % 2) + _PAIRS[: finite - finite % 2]
    data, filter, output = [], [], []
    for point in points:
        others = [other for other in points if other != point]
        scale = math.prod(point - other for other in others)
        data.append([*_polynomial(others), 0])
        filter.append([point**power / scale for power in range(taps)])
        output.append([point**power for power in range(outputs)])
    data.append([*_polynomial(points)])
    filter.append([Fraction(0)] * (taps - 1) + [Fraction(1)])
    output.append([Fraction(0)] * (outputs - 1) + [Fraction(1)])
    return Algorithm(_floats(data), _floats(filter), transposed(_floats(output)))


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


def multiply(matrix: Matrix, values: Sequence[Any]) -> list[Any]:
    """`matrix @ values`, working out what opposite points have in common only once."""
    columns, values = [list(column) for column in transposed(matrix)], list(values)
    if len(matrix) < len(values):
        for j in range(len(values) - 1):
            left, right = columns[j : j + 2]
            if all(x and abs(x) == abs(y) for x, y in zip(left, right)):
                values[j : j + 2] = values[j] + values[j + 1], values[j] - values[j + 1]
                columns[j] = [x * (x == y) for x, y in zip(left, right)]
                columns[j + 1] = [x * (x != y) for x, y in zip(left, right)]
        return [_weighted_sum(row, values) for row in zip(*columns)]

    @functools.cache
    def half(weights: tuple[float, ...], parity: int) -> Any:
        return _weighted_sum(weights, values[parity::2])

    results = []
    for row in matrix:
        signs, halves = [], []
        for parity in (0, 1):
            weights = row[parity::2]
            if any(weights):
                signs.append(math.copysign(1, next(x for x in reversed(weights) if x)))
                halves.append(half(tuple(signs[-1] * x for x in weights), parity))
        results.append(_weighted_sum(signs, halves))
    return results


def _weighted_sum(weights: Sequence[float], values: Sequence[Any]) -> Any:
    # Starting from a weight of 1 makes every other term one fused multiply-add.
    terms = sorted((t for t in zip(weights, values) if t[0]), key=lambda term: term[0] != 1)
    weight, total = terms[0]
    total = total if weight == 1 else total * weight
    for weight, value in terms[1:]:
        if weight == -1:
            total = total - value
        else:
            total = total + (value if weight == 1 else value * weight)
    return total


def _polynomial(roots: Sequence[Fraction]) -> list[Any]:
    """The coefficients, lowest power first, of the monic polynomial with these roots."""
    coefficients: list[Any] = [1]
    for root in roots:
        coefficients = [a - root * b for a, b in zip([0, *coefficients], [*coefficients, 0])]
    return coefficients


def _floats(rows: Sequence[Sequence[Any]]) -> Matrix:
    return tuple(tuple(map(float, row)) for row in rows)
