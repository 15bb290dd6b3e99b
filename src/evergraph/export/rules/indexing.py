"""Slices, gathers and scatters."""

from typing import Any

from evergraph.base import dtypes
from evergraph.export.program import LAYER, Layer, Stored
from evergraph.export.rules.arithmetic import cast_to, from_long
from evergraph.export.rules.products import typed
from evergraph.export.translation import Translator, filled, rule
from evergraph.export.values import Unsupported, Value, literal, of_numbers


def _range(start: Any, stop: Any, step: int = 1) -> str:
    ends = ["" if end is None else literal(end) for end in (None if start == 0 else start, stop)]
    return ":".join(ends + [str(step)] * (step != 1))


def _sliced(t: Translator, x: Value, parts: list[str], flipped: list[int]) -> Value:
    """`parts` index the graph's axes, once those in `flipped` are reversed."""
    if x.order and "..." in parts and "None" not in parts:
        place = parts.index("...")
        parts[place : place + 1] = [":"] * (len(x.order) - len(parts) + 1)
    if not x.order or not all(":" in part for part in parts):
        x = Value(f"{x}", x.dtype, x.sizes)
    parts = x.held(parts + [":"] * (len(x.order or ()) - len(parts)))
    while "..." not in parts[:-1] and parts[-1:] in ([":"], ["..."]):
        parts.pop()
    text = x.text + f".flip({', '.join(str(x.axis(axis)) for axis in flipped)})" * bool(flipped)
    return t.emit(text + f"[{', '.join(parts)}]" * bool(parts), order=x.order)


@rule("StridedSlice")
def strided(t: Translator, x: Value, begin: Value, end: Value, strides: Value) -> Value:
    steps = strides.fixed_list
    starts, stops = t.numbers(begin, len(steps)), t.numbers(end, len(steps))
    parts: list[str] = []
    backward = []
    for place, (start, stop, step) in enumerate(zip(starts, stops, steps)):
        flags = {name for name, mask in t.op.attrs.items() if "_mask" in name and mask >> place & 1}
        if "ellipsis_mask" in flags:
            parts.append("...")
        elif "new_axis_mask" in flags:
            parts.append("None")
        elif "shrink_axis_mask" in flags:
            parts.append(literal(start))
        else:
            if step < 0:
                backward.append(place)
                start, stop = (t.compute("-1 - {}", each) for each in (start, stop))
            ends = (None if "begin_mask" in flags else start, None if "end_mask" in flags else stop)
            parts.append(_range(*ends, abs(step)))
    shape = x is t.values[t.op.inputs[0]] and t.maker(t.op.inputs[0], "Shape")
    if shape and x.numbers is None and len(parts) == 1 == t.op.attrs["shrink_axis_mask"]:
        # One size of a tensor whose rank is unknown.
        return of_numbers(t.let(f"{t.read(shape.inputs[0], shape)}.shape[{parts[0]}]"), x.dtype)

    def axis_of(place: int) -> int:
        if "..." in parts[:place]:
            return -sum(part != "None" for part in parts[place:])
        return sum(part != "None" for part in parts[:place])

    return _sliced(t, x, parts, [axis_of(place) for place in backward])


@rule("Slice")
def _(t: Translator, x: Value, begin: Value, size: Value) -> Value:
    count = x.rank or begin.size(0) or size.size(0)
    parts = []
    for axis, (start, length) in enumerate(zip(t.numbers(begin, count), t.numbers(size, count))):
        if length == -1 or start == 0 and length == x.size(axis):
            stop = None
        elif isinstance(length, int) or t.is_size(length):
            stop = t.compute("{} + {}", start, length)
        else:  # It may turn out to be -1, which takes the rest.
            stop = t.let(f"slice_end({start}, {length}, {t.size(x, axis)})", "end")
        parts.append(_range(start, stop))
    return _sliced(t, x, parts, [])


@rule("Gather", "GatherV2")
def _(t: Translator, x: Value, indices: Value, given: Value | None = None) -> Any:
    axis, batch = 0 if given is None else given.fixed_list[0], t.op.attrs.get("batch_dims", 0)
    if batch:
        batch = batch % indices.known_rank if batch < 0 else batch
        return f"gather_batches({x}, {indices}, axis={axis}, batch_axes={batch})"
    is_table = x.is_weight and not x.order and x.rank == 2 and x.dtype.is_floating
    if is_table and axis == 0 and indices.scalar is None:
        arguments = {"num_embeddings": x.size(0), "embedding_dim": x.size(1), **typed(x)}
        layer = Layer("Embedding", arguments, {"weight": Stored(x.text)}, f"{LAYER}({indices})")
        return t.emit(f"F.embedding({indices}, {x})", layer=layer)
    index = indices.operand
    parts = [":"] * axis + [index] if axis >= 0 else ["...", index] + [":"] * (-1 - axis)
    return f"{x}[{', '.join(parts)}]"


rule("GatherNd")(lambda t, x, indices: f"{x}[{indices}.unbind(-1)]")
rule("Where")(lambda t, x: f"{x}.nonzero()")
rule("InvertPermutation")(lambda t, x: f"{x}.argsort(){from_long(x.dtype)}")
rule("GatherTree")(lambda t, *xs: "gather_tree({}, {}, {}, {})".format(*xs))


@rule("UnravelIndex")
def _(t: Translator, x: Value, sizes: Value) -> str:
    return f"unravel({x}.flatten(), {t.shape(sizes)}).T" + "[:, 0]" * (x.known_rank == 0)


@rule("OneHot")
def _(t: Translator, indices: Value, depth: Value, on: Value, off: Value) -> str:
    axis = t.op.attrs["axis"]
    hot = f"one_hot({indices}, {t.number(depth)})" + f".movedim(-1, {axis})" * (axis != -1)
    if on.constant == 1 and off.constant == 0:
        return hot + cast_to(on.dtype)
    return f"torch.where({hot}, {on}, {off.operand})"


def scattered(into: str, indices: Any, updates: Any, adds: bool) -> str:
    return f"{into}.index_put({indices}.unbind(-1), {updates}{', accumulate=True' * adds})"


@rule("ScatterNd")
def _(t: Translator, indices: Value, updates: Value, shape: Value) -> str:
    return scattered(filled(t.shape(shape), "0", updates.dtype), indices, updates, True)


rule("TensorScatterUpdate")(lambda t, x, at, new: scattered(f"{x}", at, new, False))
rule("TensorScatterAdd")(lambda t, x, at, new: scattered(f"{x}", at, new, True))
rule("TensorScatterSub")(lambda t, x, at, new: scattered(f"{x}", at, f"-{new}", True))


@rule("DynamicPartition")
def _(t: Translator, x: Value, parts: Value) -> list[str]:
    return [f"{x}[{parts} == {number}]" for number in range(len(t.op.outputs))]


@rule("DynamicStitch", "ParallelDynamicStitch")
def _(t: Translator, places: list[Value], xs: list[Value]) -> Any:
    pairs = list(zip(places, xs))
    if all(
        at.constant is not None and x.numbers is not None and x.rank == at.rank for at, x in pairs
    ):
        sizes = {place: n for at, x in pairs for place, n in zip(at.fixed_list, t.numbers(x))}
        if sorted(sizes) == list(range(len(sizes))):  # A reduction's gradient makes a shape so.
            return of_numbers([sizes[place] for place in sorted(sizes)], xs[0].dtype)
    return f"stitch({places}, {xs})"


@rule("Unique", "UniqueWithCounts")
def _(t: Translator, x: Value) -> list[Any]:
    kinds = [t.op.outputs[0], t.op.outputs[1], t.op.outputs[1]]
    items, *rest = t.emit_all(f"unique({x})", kinds)
    return [items, *(f"{each}{cast_to(each.dtype)}" for each in rest)]


@rule("ListDiff")
def _(t: Translator, x: Value, others: Value) -> list[str]:
    kept = t.emit(f"({x}[:, None] != {others}).all(1).nonzero()[:, 0]", t.op.outputs[1])
    return [f"{x}[{kept}]", f"{kept}{cast_to(kept.dtype)}"]


@rule("LowerBound", "UpperBound")
def _(t: Translator, edges: Value, x: Value) -> str:
    test = ">" if t.op.definition.type == "LowerBound" else ">="
    return f"({x}[..., None] {test} {edges}[:, None]).sum(-1){from_long(t.op.attrs['out_type'])}"


@rule("Bincount")
def _(t: Translator, x: Value, size: Value, weights: Value) -> str:
    if weights.sizes is None or None in weights.sizes and weights.sizes != x.sizes:
        raise Unsupported("may or may not have weights")
    items = f"torch.ones_like({x}){cast_to(weights.dtype)}" if 0 in weights.sizes else f"{weights}"
    return f"reduce_segments({items}, {x}, {t.number(size)}, 'sum', 0)"


@rule("HistogramFixedWidth")
def _(t: Translator, x: Value, limits: Value, bins: Value) -> str:
    count, dtype = t.number(bins), t.op.outputs[0].dtype
    low, high = (f"{limits}[{side}].double()" for side in (0, 1))
    text = f"(({x}.double() - {low}) / (({high} - {low}) / {count})).clamp(0, {count} - 1).long()"
    places = t.emit(text, Value("", dtypes.int64), hint="bins")
    return (
        f"reduce_segments(torch.ones_like({places}){cast_to(dtype)}, {places}, {count}, 'sum', 0)"
    )
