"""Linear algebra, which ONNX has no ops for: loops that take one column on each turn."""

from typing import Any

from evergraph.export.onnx.arithmetic import cast, where
from evergraph.export.onnx.arrays import arange, cat, full
from evergraph.export.onnx.control import loop
from evergraph.export.onnx.graphs import Symbol, function


def _eliminated(x: Any) -> list[Any]:
    """Gauss-Jordan elimination. Gives the rows, and the determinant's sign and logarithm."""
    places = arange(x.shape[-2])

    def turn(step: Symbol, carried: list[Any]) -> list[Any]:
        rows, sign, size = carried
        best: Any = where(places >= step, abs(rows[..., step]), -1).argmax(-1)
        is_best = (places == best[..., None])[..., None]
        row: Any = where(is_best, rows, 0).sum(-2)
        rows, pivot = where(is_best, rows[..., step, None, :], rows), row[..., step]
        row = (row / where(pivot == 0, 1, pivot)[..., None])[..., None, :]
        rows = where(places[:, None] == step, row, rows - rows[..., step, None] * row)
        return [rows, where(best == step, sign, -sign) * pivot.sign(), size + abs(pivot).log()]

    first = [x, *(full(x.shape[:-2], value, x.dtype) for value in (1, 0))]
    return loop(first, turn, count=x.shape[-2])


@function("solve")
def _solve(x: Any, y: Any) -> Symbol:
    rows, sign, _ = _eliminated(cat([x, y], -1))
    # A node cannot raise, so a singular matrix gives no finite number.
    return rows[..., x.shape[-1] :] / abs(sign)[..., None, None]


@function("inv")
def _(x: Any) -> Symbol:
    places = arange(x.shape[-1])
    return _solve(x, cast(places[:, None] == places, x.dtype).expand(x.shape))


function("solve_triangular")(lambda x, y, upper: _solve(x.triu() if upper else x.tril(), y))
function("slogdet")(lambda x: _eliminated(x)[1:])


@function("det")
def _(x: Symbol) -> Symbol:
    _, sign, size = _eliminated(x)
    return sign * size.exp()


@function("cholesky")
def _(x: Any) -> Symbol:
    places = arange(x.shape[-1])

    def turn(step: Symbol, carried: list[Any]) -> list[Any]:
        (low,) = carried
        column = x[..., step] - (low * low[..., step, None, :]).sum(-1)
        column = where(places >= step, column / column[..., step, None].sqrt(), 0)
        return [where(places == step, column[..., None], low)]

    return loop([x.zeros_like()], turn, count=x.shape[-1])[0]
