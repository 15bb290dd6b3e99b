"""Ops that ask for shapes, and those that reshape, join, split and pad."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.export.program import DEVICE
from evergraph.export.rules import products, windows
from evergraph.export.rules.reductions import order_without
from evergraph.export.translation import Translator, rule
from evergraph.export.values import (
    Number,
    Unsupported,
    Value,
    channels_first,
    listed,
    literal,
    made,
    of_numbers,
)

_MOST_UNPACKED = 4


@rule("Shape")
def _shape(t: Translator, x: Value) -> Any:
    dtype = t.op.attrs["out_type"]
    if x.rank is None:
        return f"torch.tensor({x}.shape, {made(dtype)})"
    return of_numbers([t.size(x, axis) for axis in range(x.rank)], dtype)


rule("ShapeN")(lambda t, xs: [_shape(t, x) for x in xs])


@rule("Size")
def _(t: Translator, x: Value) -> Value:
    count = t.let(f"{x.text}.numel()") if x.count is None else x.count
    return of_numbers(count, t.op.attrs["out_type"])


@rule("Rank")
def _(t: Translator, x: Value) -> Value:
    return of_numbers(t.let(f"{x}.ndim") if x.rank is None else x.rank, t.op.outputs[0].dtype)


@rule("BroadcastArgs")
def _(t: Translator, first: Value, second: Value) -> Value:
    a, b = t.numbers(first), t.numbers(second)
    pairs = zip([1] * (len(b) - len(a)) + a, [1] * (len(a) - len(b)) + b)
    form = "{0} + ({0} == 1) * ({1} - 1)"
    return of_numbers([x if y in (1, x) else t.compute(form, x, y) for x, y in pairs], first.dtype)


def _arguments(t: Translator, shape: Value) -> str:
    text = t.shape(shape)
    return text[1:-1] if shape.numbers is not None and shape.numbers.size else text


@rule("Reshape")
def _(t: Translator, x: Value, shape: Value) -> Any:
    if shape.numbers is None:
        return f"{x}.reshape({t.shape(shape)})"
    sizes = t.numbers(shape)
    if x.rank == len(sizes):
        changed = [size for axis, size in enumerate(sizes) if not t.is_same(size, t.size(x, axis))]
        if changed in ([], [-1]):
            return x
    known = tuple(size if isinstance(size, int) and size >= 0 else None for size in sizes)
    result = products.over_leading_axes(t, sizes)
    return (result or t.emit(f"{x}.reshape({_arguments(t, shape)})")).with_sizes(known)


@rule("Transpose", "ConjugateTranspose")
def _(t: Translator, x: Value, given: Value) -> Any:
    if x.dtype.is_complex and t.op.definition.type != "Transpose":
        x = t.emit(f"torch.conj_physical({x})", x)
    if given.constant is None:
        return f"{x}.permute({t.shape(given)})"
    axes = [axis % len(given.fixed) for axis in given.fixed]
    if axes == sorted(axes):
        return x
    order = tuple(axes.index(axis) for axis in x.order or range(len(axes)))
    return Value(x.text, x.dtype, tuple(map(x.size, axes)), order)


@rule("ExpandDims")
def _(t: Translator, x: Value, given: Value) -> Any:
    (axis,) = given.fixed_list
    if x.order is None:
        return f"{x}.unsqueeze({axis})"
    axis %= len(x.order) + 1
    order = [each + (each >= axis) for each in x.order]
    order.insert(place := order.index(axis - 1) + 1 if axis else 0, axis)
    return t.emit(f"{x.text}.unsqueeze({place})", order=tuple(order))


@rule("Squeeze")
def _(t: Translator, x: Value) -> Any:
    axes = t.op.attrs["squeeze_dims"]
    if not axes and (x.sizes is None or None in x.sizes):
        return f"{x}.squeeze()"
    axes = axes or [axis for axis, size in enumerate(x.sizes or ()) if size == 1]
    if not axes:
        return x
    text = f"{x.text}.squeeze({listed(sorted(map(x.axis, axes)))})"
    return windows.along_one_axis(t, axes) or t.emit(text, order=order_without(x, axes))


@rule("Pack")
def _(t: Translator, xs: list[Value]) -> Any:
    axis = t.op.attrs["axis"]
    if xs[0].dtype.is_integer and all(x.rank == 0 for x in xs) and any(x.scalar for x in xs):
        return of_numbers([t.number(x) for x in xs], xs[0].dtype)
    if len(xs) == 1:
        return f"{xs[0]}.unsqueeze({axis})"
    return f"torch.stack({xs}{f', dim={axis}' * (axis != 0)})"


@rule("Unpack")
def _(t: Translator, x: Value) -> list[Any]:
    text = f"{x}.{'unbind' if len(t.op.outputs) > 1 else 'squeeze'}({t.op.attrs['axis']})"
    if len(t.op.outputs) <= _MOST_UNPACKED:
        return t.emit_all(text, t.op.outputs)
    rows = t.emit(text, Value("", dtypes.variant), hint="rows")
    return [Value(f"{rows}[{place}]", x.dtype) for place in range(len(t.op.outputs))]


@rule("ConcatV2")
def _concat(t: Translator, xs: list[Value], axis: Value) -> Value:
    if len(xs) == 1:
        return xs[0]
    lead = next((x for x in xs if x.order), xs[0])
    parts = ", ".join(x.ordered(lead.order) for x in xs)
    place = lead.axis(axis.fixed_list[0]) if lead.order else t.number(axis)
    return t.emit(f"torch.cat([{parts}]{f', dim={place}' * (place != 0)})", order=lead.order)


rule("Concat")(lambda t, axis, xs: _concat(t, xs, axis))


@rule("Split")
def _(t: Translator, axis: Value, x: Value) -> list[Value]:
    if (count := len(t.op.outputs)) == 1:
        return [x]
    text = f"{x.text}.chunk({count}, dim={x.axis(axis.fixed_list[0])})"
    return t.emit_all(text, t.op.outputs, x.order)


@rule("SplitV")
def _(t: Translator, x: Value, lengths: Value, given: Value) -> list[Value]:
    if len(t.op.outputs) == 1:
        return [x]
    (axis,), sizes = given.fixed_list, t.numbers(lengths, len(t.op.outputs))
    if -1 in sizes:
        others = [size for size in sizes if size != -1]
        rest = functools.reduce(functools.partial(t.compute, "{} - {}"), others, t.size(x, axis))
        sizes[sizes.index(-1)] = rest
    text = f"{x.text}.split({literal(sizes)}, dim={x.axis(axis)})"
    return t.emit_all(text, t.op.outputs, x.order)


@rule("Tile")
def _(t: Translator, x: Value, times: Value) -> Any:
    if times.numbers is None:
        return f"{x}.repeat({t.shape(times)})"
    if all(each == 1 for each in t.numbers(times)):
        return x
    return t.emit(f"{x.text}.repeat({listed(x.held(t.numbers(times)))})", order=x.order)


rule("BroadcastTo")(lambda t, x, shape: f"{x}.expand({_arguments(t, shape)})")


def _pairs(t: Translator, given: Value, count: int | None) -> list[Sequence[Number]]:
    flat = t.numbers(given, None if count is None else 2 * count)
    return list(zip(flat[::2], flat[1::2]))


@rule("Pad", "PadV2")
def _(t: Translator, x: Value, given: Value, fill: Value | None = None) -> Any:
    pairs = _pairs(t, given, x.rank)
    if fill is not None and fill.scalar is None:
        inside = windows.padded(f"torch.ones_like({x}, dtype=torch.bool)", pairs)
        return f"torch.where({inside}, {windows.padded(f'{x}', pairs)}, {fill})"
    if x.order is None and len(pairs) == 4 and pairs[0] == pairs[3] == (0, 0):
        x = _as_image(x)
    option = f"value={fill.scalar}" if fill and fill.constant != 0 else ""
    text = windows.padded(x.text, x.held(pairs), option)
    return x if text == x.text else t.emit(text, order=x.order)


def _as_image(x: Value) -> Value:
    order = channels_first(4)
    return Value(x.ordered(order), x.dtype, x.sizes, order)


@rule("MirrorPad")
def _(t: Translator, x: Value, given: Value) -> Value:
    pairs, is_reflection = _pairs(t, given, x.rank), t.op.attrs["mode"] == "REFLECT"
    if is_reflection and len(pairs) == 4 and x.dtype.is_floating:
        x = _as_image(x) if pairs[0] == pairs[3] == (0, 0) else x
        if x.held(pairs)[:2] == [(0, 0), (0, 0)]:
            sides = literal(tuple(side for pair in x.held(pairs)[:1:-1] for side in pair))
            return t.emit(f"F.pad({x.text}, {sides}, mode='reflect')", order=x.order)
    text = f"mirror_pad({x.text}, {literal(x.held(pairs))}, repeat_edge={not is_reflection})"
    return t.emit(text, order=x.order)


@rule("MirrorPadGrad")
def _(t: Translator, grad: Value, given: Value) -> Value:
    pairs, repeats = grad.held(_pairs(t, given, grad.rank)), t.op.attrs["mode"] != "REFLECT"
    text = f"fold_mirrored({grad.text}, {literal(pairs)}, repeat_edge={repeats})"
    return t.emit(text, order=grad.order)


@rule("ReverseV2", "Reverse")
def _(t: Translator, x: Value, given: Value) -> Value:
    axes = np.flatnonzero(given.fixed).tolist() if given.dtype.is_bool else given.fixed_list
    return t.emit(f"{x.text}.flip({listed(map(x.axis, axes))})", order=x.order) if axes else x


@rule("ReverseSequence")
def _(t: Translator, x: Value, lengths: Value) -> Value:
    axes = (
        f"time_axis={x.axis(t.op.attrs['seq_dim'])}, batch_axis={x.axis(t.op.attrs['batch_dim'])}"
    )
    return t.emit(f"reverse_sequences({x.text}, {lengths}, {axes})", order=x.order)


@rule("Roll")
def _(t: Translator, x: Value, shifts: Value, axes: Value) -> str:
    steps = t.numbers(shifts, len(axes.fixed_list))
    return f"{x}.roll({literal(steps)}, {literal(axes.fixed_list)})"


@rule("DepthToSpace", "SpaceToDepth")
def _(t: Translator, x: Value) -> Value:
    if (layout := t.op.attrs["data_format"]) not in ("NHWC", "NCHW"):
        raise Unsupported(f"has the layout {layout}")
    name = "depth_to_space" if t.op.definition.type == "DepthToSpace" else "space_to_depth"
    order = windows.order_of(t.op, 4)
    return t.emit(f"{name}({x.ordered(order)}, {t.op.attrs['block_size']})", order=order)


@rule("SpaceToBatchND", "BatchToSpaceND", "SpaceToBatch", "BatchToSpace")
def _(t: Translator, x: Value, *given: Value) -> Any:
    blocks = given[0].fixed_list if len(given) == 2 else [t.op.attrs["block_size"]] * 2
    pairs = _pairs(t, given[-1], len(blocks))
    if t.op.definition.type.startswith("Space"):
        return f"space_to_batch({x}, {literal(blocks)}, {literal(pairs)})"
    text = f"batch_to_space({x}, {literal(blocks)}, {literal(pairs)})"
    return windows.dilated(t, blocks, pairs) or text


@rule("MatrixBandPart")
def _(t: Translator, x: Value, below: Value, above: Value) -> Any:
    if below.constant is None or above.constant is None:
        return f"band_part({x}, {t.number(below)}, {t.number(above)})"
    text = f"{x}" + f".triu({-below.fixed or ''})" * (below.fixed >= 0)
    return text + f".tril({above.fixed or ''})" * (above.fixed >= 0)


def _is_main_diagonal(offset: Value, *sizes: Value) -> None:
    if offset.fixed_list not in ([0], [0, 0]) or any(each.fixed != -1 for each in sizes):
        raise Unsupported("works on a diagonal other than the main one")


def _eye(t: Translator, rows: Number, columns: Number) -> str:
    return f"torch.eye({rows}, {columns}, dtype=torch.bool, device={DEVICE})"


@rule("MatrixDiag", "MatrixDiagV2", "Diag")
def _(t: Translator, x: Value, *more: Value) -> str:
    if more:
        _is_main_diagonal(*more[:3])
    if t.op.definition.type == "Diag" and x.rank != 1:
        raise Unsupported("has an input that is not a vector")
    count, rest = t.size(x, -1), more[3] if more else t.constant(0, x.dtype)
    return f"torch.where({_eye(t, count, count)}, {x}[..., None], {rest.operand})"


@rule("MatrixDiagPart", "MatrixDiagPartV2", "DiagPart")
def _(t: Translator, x: Value, *more: Value) -> str:
    if more:
        _is_main_diagonal(more[0])
    if t.op.definition.type == "DiagPart" and x.rank != 2:
        raise Unsupported("has an input that is not a matrix")
    return f"diagonal({x})"


@rule("MatrixSetDiag", "MatrixSetDiagV2")
def _(t: Translator, x: Value, diagonal: Value, *more: Value) -> str:
    if more:
        _is_main_diagonal(more[0])
    rows, columns = t.size(x, -2), t.size(x, -1)
    whole = windows.padded(f"{diagonal}", [(0, t.compute("max({} - {}, 0)", rows, columns))])
    return f"torch.where({_eye(t, rows, columns)}, {whole}[..., None], {x})"
