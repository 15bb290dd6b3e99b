"""Matrix products in float64, by the BLAS that torch carries."""

import itertools

from evergraph.runtime.native.calls import Call, View, thread_count
from evergraph.runtime.native.ir import POINTER, Function, generator
from evergraph.runtime.native.jit import find_symbol

_WORDS = 13
_MATRICES = (6, 8, 11)
_OPERATIONS_PER_TASK = 200_000


def is_available() -> bool:
    return find_symbol("dgemm_") is not None


@generator
def _kernel() -> Function:
    """Each task has its own 13 arguments. Fortran takes every one by address."""
    f = Function("dgemm")
    table = f.word_address(f.parameters[0], f.parameters[1] * _WORDS)
    words = range(_WORDS)
    f.external(
        "dgemm_",
        "void",
        *(f.word(table, i, POINTER) if i in _MATRICES else f.word_address(table, i) for i in words),
    )
    return f


def _item(view: View, index: tuple[int, ...]) -> View:
    steps = zip(index[::-1], view.shape[-3::-1], view.strides[-3::-1])
    return view.shifted(sum(at * stride for at, size, stride in steps if size > 1))


def is_operand(view: View) -> bool:
    return _storage_order(view) is not None


def _storage_order(view: View) -> tuple[int, int] | None:
    """BLAS's transposition flag and leading dimension."""
    (rows, columns), (down, across) = view.shape[-2:], view.strides[-2:]
    if (across == 1 or columns == 1) and (rows == 1 or down >= columns):
        return ord("N"), max(down if rows > 1 else 0, columns)
    return (ord("T"), across) if down == 1 and across >= rows else None


def matmul(a: View, b: View, out: View) -> list[Call]:
    """`out = a @ b` over any leading batch axes. `out` is contiguous, and no size is zero."""
    (rows, columns), depth = out.shape[-2:], a.shape[-1]
    first, second = _storage_order(a), _storage_order(b)
    assert first and second
    parts = max(1, min(thread_count(), out.size * depth // _OPERATIONS_PER_TASK))
    height = -(-rows // parts) if len(out.shape) == 2 else rows
    args: list[object] = []
    for index in itertools.product(*map(range, out.shape[:-2])):
        for top in range(0, rows, height):
            # BLAS counts by columns, so it is asked for the transpose: b' a'.
            args += [second[0], first[0], columns, min(height, rows - top), depth, 1.0]
            args += [
                _item(b, index),
                second[1],
                _item(a, index).shifted(top * a.strides[-2]),
                first[1],
            ]
            args += [0.0, _item(out, index).shifted(top * columns), columns]
    return [Call(_kernel(), args, len(args) // _WORDS, [a.buffer, b.buffer], [out.buffer], parts)]
