"""Sparse tensors, as embeddings, feature columns and a greedy CTC decoder make and use them."""

from typing import Any

from evergraph.export.rules.indexing import scattered
from evergraph.export.rules.products import transposed
from evergraph.export.translation import Translator, rule
from evergraph.export.values import Value, literal, of_numbers


@rule("SparseToDense")
def _(t: Translator, indices: Value, shape: Value, items: Value, default: Value) -> str:
    at = f"{indices}" if indices.rank == 2 else f"{indices}.reshape(-1, {len(t.numbers(shape))})"
    return scattered(f"{default}.expand({t.shape(shape)})", at, items, False)


@rule("SparseTensorDenseAdd")
def _(t: Translator, indices: Value, items: Value, shape: Value, x: Value) -> str:
    return scattered(f"{x}", indices, items, True)


@rule("SparseTensorDenseMatMul")
def _(t: Translator, indices: Value, items: Value, shape: Value, x: Value) -> str:
    row = int(t.op.attrs["adjoint_a"])
    x = transposed(x) if t.op.attrs["adjoint_b"] else x
    terms = f"{items}[:, None] * {x}[{indices}[:, {1 - row}]]"
    return f"reduce_segments({terms}, {indices}[:, {row}], {t.numbers(shape, 2)[row]}, 'sum', 0)"


@rule("SparseReshape")
def _(t: Translator, indices: Value, old: Value, new: Value) -> list[Any]:
    before, after = t.numbers(old), t.numbers(new)
    if any(size == -1 or isinstance(size, str) and not t.is_size(size) for size in after):
        sizes = t.let(f"filled_in({literal(after)}, {literal(before)})", "sizes")
        after = [t.let(f"{sizes}[{axis}]") for axis in range(len(after))]
    text = f"unravel(ravel({indices}, {literal(before)}), {literal(after)})"
    return [text, of_numbers(after, new.dtype)]


@rule("SparseReorder")
def _(t: Translator, indices: Value, items: Value, shape: Value) -> list[str]:
    order = t.emit(f"ravel({indices}, {t.shape(shape)}).argsort()", Value("", indices.dtype))
    return [f"{indices}[{order}]", f"{items}[{order}]"]


@rule("SparseFillEmptyRows")
def _(t: Translator, indices: Value, items: Value, shape: Value, default: Value) -> list[Value]:
    text = f"fill_empty_rows({indices}, {items}, {t.numbers(shape)[0]}, {default})"
    return t.emit_all(text, t.op.outputs)


@rule("CTCGreedyDecoder")
def _(t: Translator, logits: Value, lengths: Value) -> list[Value]:
    text = f"decode_greedily({logits}, {lengths}, merge_repeated={t.op.attrs['merge_repeated']})"
    return t.emit_all(text, t.op.outputs)
