"""Matrix products in float32. An output must not overlap an input."""

from __future__ import annotations

from collections.abc import Sequence

from evergraph.backends.cpu.kernels import dots, nests, streaming
from evergraph.backends.cpu.kernels.calls import Call, View
from evergraph.backends.cpu.kernels.contraction import contract
from evergraph.backends.cpu.kernels.copies import stack_rows
from evergraph.backends.cpu.kernels.packing import Packed, pack
from evergraph.ir.sizes import (
    hint,
)

__all__ = ["Packed", "matmul", "matmul_sum", "pack"]

_STACKED_DEPTH = 512


def matmul(
    a: View,
    b: View | Packed,
    out: View,
    bias: View | None = None,
    relu: bool = False,
    accumulate: bool = False,
    paired: bool = False,
) -> list[Call]:
    """`out = relu((out if accumulate) + a @ b + bias)`, over any leading batch axes.

    a and b may have any strides, and their batch axes broadcast to those of `out`.
    The last axis of `out` and of `bias` has stride 1.
    With `paired`, each element of a and b is two bfloat16 numbers, and gives two terms of the sum.
    """
    rows, columns = out.shape[-2:]
    if (a.shape[-2], a.shape[-1], b.shape[-1]) != (rows, b.shape[-2], columns):
        raise ValueError(f"A product of {a.shape} and {b.shape} can't give {out.shape}.")
    if not out.size:
        return []
    if columns > 1 and (out.strides[-1] != 1 or (bias is not None and bias.strides[-1] != 1)):
        raise ValueError("The last axis of a product's output and bias must have stride 1.")
    batch = out.shape[:-2]
    a = _broadcast(a, batch)
    if isinstance(b, View):
        b = _broadcast(b, batch)
        if not paired and (calls := dots.multiply(a, b, out, bias, relu, accumulate)):
            return calls
        if not (paired or accumulate) and (calls := streaming.multiply(a, b, out, bias, relu)):
            return calls
        if columns == 1 and bias is None and rows > 1 and a.strides[-2] == out.strides[-2] == 1:
            # One long row fills the vectors; one column would not.
            a, b, out = _transposed(b), _transposed(a), _transposed(out)

    shared = isinstance(b, Packed) or not any(b.strides[:-2])
    if batch and shared and _nestable(a, -1) and _nestable(out, -1):
        # With one b for all, the batch is just more rows.
        if isinstance(b, View):
            b = b._replace(shape=b.shape[-2:], strides=b.strides[-2:])
        return contract(a, b, out, 0, bias, relu, accumulate, paired)
    if not batch or all(_nestable(view, -2) for view in (a, b, out) if isinstance(view, View)):
        return contract(a, b, out, len(batch), bias, relu, accumulate, paired)
    calls = []
    for i in range(batch[0]):
        b_item = b if isinstance(b, Packed) else _item(b, i)
        calls += matmul(_item(a, i), b_item, _item(out, i), bias, relu, accumulate, paired)
    return calls


def matmul_sum(
    pairs: Sequence[tuple[View, View]], out: View, accumulate: bool = False
) -> list[Call]:
    """`out = sum of a @ b` over one or more pairs of matrices, all of the same two shapes.

    Shallow products spend their time loading and storing `out`, so they are joined into deep ones.
    """
    group = max(1, _STACKED_DEPTH // max(1, hint(pairs[0][1].shape[0])))
    calls = []
    for start in range(0, len(pairs), group):
        lefts, rights = zip(*pairs[start : start + group])
        a, b = lefts[0], rights[0]
        if len(lefts) > 1:
            stack_a, a = stack_rows([_transposed(left) for left in lefts])
            stack_b, b = stack_rows(rights)
            calls += [stack_a, stack_b]
            a = _transposed(a)
        calls += matmul(a, b, out, accumulate=accumulate or start > 0)
    return calls


def _nestable(view: View, stop: int) -> bool:
    return len(nests.merged(view.shape[:stop], view.strides)) <= nests.MOST_AXES


def _transposed(view: View) -> View:
    *batch, rows, columns = view.shape
    *batch_strides, down, across = view.strides
    return view._replace(shape=(*batch, columns, rows), strides=(*batch_strides, across, down))


def _item(view: View, index: int) -> View:
    offset = view.offset + index * view.strides[0]
    return View(view.buffer, offset, view.shape[1:], view.strides[1:], view.dtype)


def _broadcast(view: View, batch: tuple[int, ...]) -> View:
    if not batch and len(view.shape) == 2:
        return view
    missing = len(batch) + 2 - len(view.shape)
    sizes = (1,) * missing + tuple(view.shape[:-2])
    if missing < 0 or any(size not in (wanted, 1) for size, wanted in zip(sizes, batch)):
        raise ValueError(f"The batch axes of {view.shape} don't broadcast to {batch}.")
    strides = (0,) * missing + tuple(view.strides)
    strides = (*(0 if size == 1 else stride for size, stride in zip(sizes, strides)), *strides[-2:])
    return view._replace(shape=(*batch, *view.shape[-2:]), strides=strides)
