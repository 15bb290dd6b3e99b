"""Matrix products in float64, by the BLAS that torch carries."""

from typing import Any, NamedTuple

from evergraph.backends.cpu.kernels.calls import Call, View, thread_count
from evergraph.backends.cpu.kernels.jit import find_symbol
from evergraph.backends.cpu.kernels.writer import DOUBLE, INT, KernelWriter, Value, generator
from evergraph.ir import views
from evergraph.ir.sizes import ceil_divide, hint, same

_OPERATIONS_PER_TASK = 200_000


def is_available() -> bool:
    return find_symbol("dgemm_") is not None


def call_alone(f: KernelWriter, name: str, *operands: Value) -> None:
    """Once a thread count has been set, MKL waits within a team for threads that never come."""
    limit = "MKL_Set_Num_Threads_Local"
    before = f.external(limit, "i32", f.cast(1, "i32")) if find_symbol(limit) else None
    f.external(name, "void", *operands)
    if before:
        f.external(limit, "i32", before)


class _Args(NamedTuple):
    """Each batch axis follows, innermost first: its size, and its strides in a and in b."""

    a: View
    b: View
    out: View
    a_order: int
    a_leading: int
    b_order: int
    b_leading: int
    a_down: int
    rows: int
    columns: int
    depth: int
    height: int  # The rows of one task.
    pieces: int
    axes: int


@generator
def _kernel() -> KernelWriter:
    f = KernelWriter("dgemm")
    p, (args, task, _) = f.arguments(_Args), f.parameters
    item, top = task // p.pieces, task % p.pieces * p.height
    rest, in_a, in_b = f.variable(item), f.variable(top * p.a_down), f.variable(0)
    with f.loop(0, p.axes) as axis:
        size, *strides = (f.word(args, axis * 3 + (len(_Args._fields) + i)) for i in range(3))
        for offset, stride in zip((in_a, in_b), strides):
            offset.add(rest.get() % size * stride)
        rest.set(rest.get() // size)

    def by_address(value: Value) -> Value:
        f.store(slot := f.allocate(1, value.type), value)
        return slot

    a, b = f.word_address(p.a, in_a.get()), f.word_address(p.b, in_b.get())
    out = f.word_address(p.out, (item * p.rows + top) * p.columns)
    one, zero = (f.cast(number, DOUBLE) for number in (1.0, 0.0))
    # BLAS counts by columns, so it is asked for the transpose: b' a'.
    sizes = p.b_order, p.a_order, p.columns, f.minimum(p.height, p.rows - top), p.depth
    operands = [*map(by_address, (*sizes, one)), b, by_address(p.b_leading), a]
    operands += [by_address(p.a_leading), by_address(zero), out]
    call_alone(f, "dgemm_", *operands, by_address(f.cast(p.columns, INT)))
    return f


def is_operand(view: View) -> bool:
    return _storage_order(view) is not None


def _storage_order(view: View) -> tuple[int, Any] | None:
    """BLAS's transposition flag and leading dimension."""
    (rows, columns), (down, across) = view.shape[-2:], view.strides[-2:]
    if (same(across, 1) or same(columns, 1)) and (same(rows, 1) or down >= columns):
        return ord("N"), columns if same(rows, 1) else down
    return (ord("T"), across) if same(down, 1) and across >= rows else None


def matmul(a: View, b: View, out: View) -> list[Call]:
    """`out = a @ b` over any leading batch axes. `out` is contiguous, and no size is zero."""
    batch, (rows, columns), depth = out.shape[:-2], out.shape[-2:], a.shape[-1]
    first, second = _storage_order(a), _storage_order(b)
    assert first and second
    parts = max(1, min(thread_count(), hint(out.size * depth) // _OPERATIONS_PER_TASK))
    height = rows if batch else ceil_divide(rows, parts)
    pieces = ceil_divide(rows, height)
    sizes = a.strides[-2], rows, columns, depth, height, pieces, len(batch)
    strides = (views.broadcast(x, (*batch, *x.shape[-2:])).strides for x in (a, b))
    axes = [number for axis in list(zip(batch, *strides))[::-1] for number in axis]
    args = (*_Args._make((a, b, out, *first, *second, *sizes)), *axes)
    reads = [a.buffer, b.buffer]
    return [
        Call(_kernel(), args, out.size // (rows * columns) * pieces, reads, [out.buffer], parts)
    ]
