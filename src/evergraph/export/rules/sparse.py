"""Sparse tensors, as embeddings, feature columns and a greedy CTC decoder make and use them."""

from typing import Any

from evergraph.base import dtypes
from evergraph.export.rules.arithmetic import from_long
from evergraph.export.rules.indexing import scattered
from evergraph.export.rules.products import transposed
from evergraph.export.translation import Translator, rule
from evergraph.export.values import Unsupported, Value, listed, literal, of_numbers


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


@rule("SparseDenseCwiseMul", "SparseDenseCwiseDiv", "SparseDenseCwiseAdd")
def _(t: Translator, indices: Value, items: Value, shape: Value, x: Value) -> str:
    sign = {"Mul": "*", "Div": "/", "Add": "+"}[t.op.definition.type[-3:]]
    if sign == "/" and items.dtype.is_integer:
        raise Unsupported("divides integers")
    return f"{items} {sign} {x.scalar or f'dense_at({x}, {indices})'}"


@rule("SparseAdd")
def _(t: Translator, *given: Value) -> list[Value]:
    indices, items = (f"torch.cat([{given[place]}, {given[place + 3]}])" for place in (0, 1))
    text = f"add_up({indices}, {items}, {t.shape(given[2])}, {given[6].operand})"
    return [*t.emit_all(text, t.op.outputs[:2]), given[2]]


@rule("SparseSoftmax")
def _(t: Translator, indices: Value, items: Value, shape: Value) -> str:
    return f"sparse_softmax({indices}, {items}, {t.shape(shape)})"


@rule("SparseReduceSum", "SparseReduceMax")
def _(t: Translator, indices: Value, items: Value, shape: Value, given: Value) -> str:
    sizes = t.numbers(shape, indices.size(1))
    axes = sorted({axis % len(sizes) for axis in given.fixed_list})
    sizes = [1 if axis in axes else size for axis, size in enumerate(sizes)]
    how = "sum" if t.op.definition.type.endswith("Sum") else "amax"
    text = f"sparse_reduce({indices}, {items}, {literal(sizes)}, '{how}')"
    return text if t.op.attrs["keep_dims"] or not axes else f"{text}.squeeze({listed(axes)})"


@rule("SparseCross")
def _(
    t: Translator, indices: list[Value], ids: list[Value], shapes: list[Value], dense: list[Value]
) -> list[Value]:
    columns = [f"({at}[:, 0], {x})" for at, x in zip(indices, ids)]
    columns += [f"(torch.ones_like({x}).nonzero()[:, 0], {x}.flatten())" for x in dense]
    batch = t.numbers(shapes[0], 2)[0] if shapes else t.size(dense[0], 0)
    given = batch, t.op.attrs["hash_key"], t.op.attrs["num_buckets"] or 2**63 - 1
    return t.emit_all(f"hash_crosses([{', '.join(columns)}], {listed(given)})", t.op.outputs)


@rule(*(f"{x}SetOperation" for x in ("DenseToDense", "DenseToSparse", "SparseToSparse")))
def _(t: Translator, *given: Value) -> list[Any]:
    first, count = given[0], {2: 2, 4: 1, 6: 0}[len(given)]
    sets = [f"dense_sets({x})" for x in given[:count]]
    sets += [f"({at}, {x})" for at, x in zip(given[count::3], given[count + 1 :: 3])]
    if count:
        sizes = [t.size(first, axis) for axis in range(first.known_rank - 1)]
    else:
        sizes = t.numbers(given[2], first.size(1))[:-1]
    text = f"combine_sets({listed([*sets, sizes])}, '{t.op.attrs['set_operation']}')"
    indices, items, shape = t.emit_all(text, t.op.outputs)
    return [indices, f"{items}{from_long(items.dtype)}", shape]


rule("HashTableV2")(lambda t: Value("None", dtypes.resource))


@rule("LookupTableFindV2")
def _(t: Translator, table: Value, x: Value, default: Value) -> str:
    listings = (op.outputs for op in t.op.inputs[0].consumers() if op.type == "LookupTableExportV2")
    for keys, values in listings:
        if keys in t.values and t.values[keys].is_weight:
            return f"look_up({x}, {t.values[keys]}, {t.values[values]}, {default})"
    raise Unsupported("reads a table that changes, is empty, or holds strings")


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
