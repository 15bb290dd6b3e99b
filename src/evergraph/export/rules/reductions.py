"""Ops that reduce, scan or rank along axes, and those that reduce segments."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from evergraph.export.rules.arithmetic import cast_to, from_long
from evergraph.export.translation import Translator, rule
from evergraph.export.values import Order, Unsupported, Value, literal, of_numbers

_METHODS = {
    "Sum": "sum",
    "Mean": "mean",
    "Max": "amax",
    "Min": "amin",
    "Prod": "prod",
    "All": "all",
    "Any": "any",
}
_ON_NUMBERS = {
    "Sum": "{} + {}",
    "Prod": "{} * {}",
    "Max": "max({}, {})",
    "Min": "min({}, {})",
    "All": "{} and {}",
    "Any": "{} or {}",
}


def order_without(x: Value, axes: Collection[int]) -> Order | None:
    if x.order is None:
        return None
    kept = [axis for axis in x.order if axis not in axes and axis - len(x.order) not in axes]
    return tuple(sorted(kept).index(axis) for axis in kept)


def _is_every_axis(t: Translator) -> bool:
    """Where the rank is unknown, the axes are a range up to it."""
    axes = t.maker(t.op.inputs[1], "Range")
    if axes is None or (rank := t.maker(axes.inputs[1], "Rank")) is None:
        return False
    start, _, step = (t.values[each].scalar for each in axes.inputs)
    return (start, step) == ("0", "1") and rank.inputs[0] is t.op.inputs[0]


@rule(*_METHODS)
def _(t: Translator, x: Value, given: Value) -> Value:
    kind, keep = t.op.definition.type, t.op.attrs["keep_dims"]
    is_whole = not keep and given.constant is None and _is_every_axis(t)
    axes = [] if is_whole else list(dict.fromkeys(given.fixed_list))
    if not axes and not is_whole:
        return x
    is_whole = is_whole or not keep and len(axes) == x.rank
    if is_whole and kind in _ON_NUMBERS and x.numbers is not None:
        combine = functools.partial(t.compute, _ON_NUMBERS[kind])
        return of_numbers(functools.reduce(combine, x.numbers.flat), x.dtype)
    held, method = sorted(map(x.axis, axes)), _METHODS[kind]
    kept = ", keepdim=True" * keep
    if is_whole:
        call = f".{method.removeprefix('a') if kind in ('Max', 'Min') else method}()"
    elif kind == "Prod":
        furthest_first = sorted(held, key=lambda axis: (axis >= 0, -abs(axis)))
        call = "".join(f".prod({axis}{kept})" for axis in furthest_first)
    else:
        call = f".{method}({literal(tuple(held) if len(held) > 1 else held[0])}{kept})"
    if x.dtype.is_integer and kind == "Mean":
        call = f".double(){call}{cast_to(x.dtype)}"
    elif x.dtype.is_integer and kind in ("Sum", "Prod"):
        call += from_long(x.dtype)
    order = None if is_whole else x.order if keep else order_without(x, axes)
    source, has_open_size = x.text, x.rank is None or None in map(x.size, axes or range(x.rank))
    if kind in ("Max", "Min") and has_open_size and t.checks is not None:
        source = f"never_empty({source}, {literal(held)}, highest={kind == 'Min'})"
    return t.emit(source + call, order=order)


@rule("EuclideanNorm")
def _(t: Translator, x: Value, axes: Value) -> str:
    kept = ", keepdim=True" * t.op.attrs["keep_dims"]
    return f"torch.sqrt((torch.abs({x}) ** 2).sum({literal(tuple(axes.fixed_list))}{kept}))"


rule("L2Loss")(lambda t, x: f"({x.text} ** 2).sum() / 2")


@rule("ArgMax", "ArgMin")
def _(t: Translator, x: Value, axis: Value) -> Value:
    call = f"{t.op.definition.type.lower()}({x.axis(axis.fixed_list[0])})"
    text = f"{x.text}.{call}{from_long(t.op.attrs['output_type'])}"
    return t.emit(text, order=order_without(x, axis.fixed_list))


@rule("Cumsum", "Cumprod")
def _(t: Translator, x: Value, given: Value) -> str:
    axis, is_sum, text = given.fixed, t.op.definition.type == "Cumsum", f"{x}"
    flip = f".flip({axis})" * t.op.attrs["reverse"]
    text += flip
    if t.op.attrs["exclusive"]:
        text = f"shifted({text}, {axis}, {0 if is_sum else 1})"
    narrowed = from_long(x.dtype) if x.dtype.is_integer else ""
    return f"{text}.{'cumsum' if is_sum else 'cumprod'}({axis}){flip}{narrowed}"


@rule("TopK", "TopKV2")
def _(t: Translator, x: Value, k: Value | None = None) -> list[Value]:
    count = t.op.attrs["k"] if k is None else t.number(k)
    return t.emit_all(f"top_k({x}, {count})", t.op.outputs)


@rule("InTopK", "InTopKV2")
def _(t: Translator, scores: Value, targets: Value, k: Value | None = None) -> str:
    count = t.op.attrs["k"] if k is None else t.number(k)
    return f"({scores} > {scores}.gather(1, {targets}.long()[:, None])).sum(1) < {count}"


def _segments(t: Translator, how: str, x: str, ids: Value, count: Any, empty: str = "0") -> str:
    if t.op.outputs[0].dtype.is_integer and how == "Mean":
        raise Unsupported("averages integers")
    count = f"segment_count({ids})" if count is None else t.number(count)
    if how in ("Mean", "SqrtN"):
        return f"segment_mean({x}, {ids}, {count}{', power=0.5' * (how == 'SqrtN')})"
    return f"reduce_segments({x}, {ids}, {count}, '{_METHODS[how]}', {empty})"


@rule(*(f"Segment{how}" for how in ("Sum", "Mean", "Max", "Min", "Prod")))
def _(t: Translator, x: Value, ids: Value) -> str:
    how = t.op.definition.type.removeprefix("Segment")
    return _segments(t, how, f"{x}", ids, None, "1" if how == "Prod" else "0")


@rule(*(f"UnsortedSegment{how}" for how in ("Sum", "Max", "Min", "Prod")))
def _(t: Translator, x: Value, ids: Value, count: Value) -> str:
    how = t.op.definition.type.removeprefix("UnsortedSegment")
    empty = {"Sum": 0, "Prod": 1, "Max": x.dtype.min, "Min": x.dtype.max}[how]
    return _segments(t, how, f"{x}", ids, count, literal(np.asarray(empty).item()))


@rule(*(f"SparseSegment{a}{b}" for a in ("Sum", "Mean", "SqrtN") for b in ("", "WithNumSegments")))
def _(t: Translator, x: Value, indices: Value, ids: Value, count: Value | None = None) -> str:
    how = t.op.definition.type.removeprefix("SparseSegment").removesuffix("WithNumSegments")
    return _segments(t, how, f"{x}[{indices}]", ids, count)
