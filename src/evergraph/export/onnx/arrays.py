"""PyTorch's ways to make, reshape and index tensors, as ONNX nodes."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from onnx import numpy_helper

from evergraph.export.onnx.arithmetic import cast, is_number, marked, promoted, where
from evergraph.export.onnx.graphs import (
    BUILDER,
    FUNCTIONS,
    Symbol,
    constant,
    function,
    known,
    node,
    nodes,
)
from evergraph.export.values import Unsupported

_FAR = 2**62


@dataclass
class Rows:
    """What `unbind` gives, whose length may be open."""

    whole: Symbol
    axis: int

    def __getitem__(self, index: Any) -> Symbol:
        return node("Gather", self.whole, cast(index, torch.int64), axis=self.axis)


def _sequence(given: Sequence[Any]) -> list[Any]:
    """The arguments of a method that takes either several or one list."""
    return list(given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given)


def _is_fixed(items: Any) -> bool:
    return (
        all(map(_is_fixed, items)) if isinstance(items, Sequence) else not isinstance(items, Symbol)
    )


@function("tensor", "vector")
def tensor(items: Any, dtype: torch.dtype = torch.int64, device: Any = None) -> Symbol:
    if _is_fixed(items):
        return constant(items, dtype)
    return (
        cast(items, dtype)
        if isinstance(items, Symbol)
        else stack([tensor(x, dtype) for x in items])
    )


# Unlike the sizes that nodes take, the program's own tensors are floats unless they say.
function("tensor")(lambda items, dtype=torch.float32, device=None: tensor(items, dtype))


@function("size")
def _(x: Symbol, axis: int) -> Symbol:
    return marked(node("Gather", node("Shape", x), constant(axis)), True)


@function("tolist")
def _(x: Any) -> list[Any]:
    if x.sizes[0] is None:
        raise Unsupported("gives a result whose rank depends on the data")
    return [marked(x[place].long(), True) for place in range(x.sizes[0])]


function("numel")(lambda x: _product(x.shape))


def _product(sizes: Sequence[Any]) -> Any:
    return functools.reduce(operator.mul, sizes) if sizes else 1


@function("full")
def full(sizes: Any, value: Any, dtype: torch.dtype = torch.float32, device: Any = None) -> Symbol:
    if not _is_fixed(value):
        return cast(value, dtype).expand(sizes)
    filling = numpy_helper.from_array(torch.tensor([value], dtype=dtype).numpy())
    like = Symbol("", dtype, known(sizes))
    return nodes("ConstantOfShape", tensor(sizes), likes=[like], value=filling)[0]


function("zeros", "empty")(lambda sizes, **kind: full(sizes, 0, **kind))
function("ones")(lambda sizes, **kind: full(sizes, 1, **kind))
function("zeros_like")(lambda x, dtype=None: full(x.shape, 0, dtype or x.dtype))
function("ones_like")(lambda x, dtype=None: full(x.shape, 1, dtype or x.dtype))


@function("arange")
def arange(*bounds: Any, dtype: torch.dtype = torch.int64, device: Any = None) -> Any:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    size = len(range(start, stop, step)) if _is_fixed(bounds) else None
    return cast(node("Range", *map(tensor, (start, stop, step)), sizes=[size]), dtype)


function("eye")(lambda rows, columns, **kind: arange(rows)[:, None] == arange(columns))


def _random(kind: str) -> Any:
    return lambda sizes, **more: node(f"Random{kind}Like", full(sizes, 0, **more), sizes=sizes)


rand = function("rand")(_random("Uniform"))
randn = function("randn")(_random("Normal"))


function("dropout")(lambda x, rate: x * (rand(x.shape, dtype=x.dtype) >= rate) / (1 - rate))


@function("randint")
def _(low: Any, high: Any, sizes: Any, dtype: torch.dtype, device: Any) -> Symbol:
    return cast((rand(sizes) * (high - low)).long().clamp(max=high - low - 1) + low, dtype)


@function("truncated_normal")
def _(sizes: Any, **kind: Any) -> Symbol:
    # The chance that all of these draws miss is 2e-11.
    found = randn(sizes, **kind)
    for _ in range(7):
        found = where(found.abs() <= 2, found, randn(sizes, **kind))
    return found.clamp(-2, 2)


@function("multinomial")
def _(chances: Any, count: Any, replacement: bool) -> Symbol:
    noise = rand([chances.shape[0], count, chances.shape[1]], dtype=chances.dtype)
    return (chances[:, None] / -noise.log()).argmax(-1)


def _folded(x: Symbol, value: torch.Tensor) -> Symbol:
    """A weight is stored in the layout that it is used in."""
    return BUILDER.get().relaid(x, value)


@function("reshape")
def reshape(x: Symbol, *given: Any) -> Symbol:
    sizes = _sequence(given)
    if x.value is not None and _is_fixed(sizes):
        return _folded(x, x.value.reshape(sizes))
    found = list(known(sizes))
    if None not in x.sizes and _is_fixed(sizes) and -1 in sizes and 0 not in sizes:
        found[sizes.index(-1)] = _product(x.sizes) // -math.prod(sizes)
    return node("Reshape", x, tensor(sizes), sizes=found, allowzero=1)


@function("flatten")
def _(x: Symbol, start: int = 0, end: int = -1) -> Symbol:
    sizes = x.shape or (1,)
    start, end = start % len(sizes), end % len(sizes) + 1
    return reshape(x, [*sizes[:start], _product(sizes[start:end]), *sizes[end:]])


@function("unflatten")
def _(x: Symbol, axis: int, sizes: Sequence[Any]) -> Symbol:
    return reshape(x, [*x.shape[: axis % x.ndim], *sizes, *x.shape[axis % x.ndim + 1 :]])


@function("permute")
def permute(x: Symbol, *given: Any) -> Symbol:
    if not _is_fixed(axes := _sequence(given)):
        raise Unsupported("has an argument, such as an axis, that is not a constant")
    if len(axes) != x.ndim:
        raise Unsupported(f"is refused by ONNX's Transpose ({len(axes)} axes for {x.ndim})")
    if (axes := [axis % x.ndim for axis in axes]) == sorted(axes):
        return x
    return node("Transpose", x, perm=axes) if x.value is None else _folded(x, x.value.permute(axes))


def _rearranging(method: str) -> Any:
    def rearranged(x: Symbol, *axes: Any) -> Symbol:
        labelled = torch.empty(list(range(x.ndim)), device="meta")
        return permute(x, list(getattr(labelled, method)(*axes).shape))

    return rearranged


function("transpose")(_rearranging("transpose"))
function("movedim")(_rearranging("movedim"))
function("unsqueeze")(lambda x, axis: node("Unsqueeze", x, constant([axis])))
function("unbind")(lambda x, axis=0: Rows(x, axis))
function("nonzero")(lambda x: node("NonZero", x.bool()).T if x.ndim else x[None].nonzero()[:, :0])
function("index_select")(lambda x, axis, places: node("Gather", x, places, axis=axis))
function("gather")(lambda x, axis, places: node("GatherElements", x, places, axis=axis))
function("embedding")(lambda places, table: node("Gather", table, places))
function("narrow")(lambda x, axis, start, count: _slice(x, {axis: slice(start, start + count)}))
function("flip")(lambda x, *axes: _slice(x, dict.fromkeys(axes, slice(-1, -_FAR, -1))))
function("triu")(lambda x, offset=0: FUNCTIONS["band_part"](x, -offset, -1))
function("tril")(lambda x, offset=0: FUNCTIONS["band_part"](x, -1, offset))


@function("squeeze")
def _(x: Symbol, *axes: int) -> Symbol:
    """With no axes, a size that is open is taken not to be 1, for the rank must be fixed."""
    axes = axes or tuple(axis for axis, size in enumerate(x.sizes) if size == 1)
    return node("Squeeze", x, constant(axes)) if axes else x


@function("expand")
def _(x: Symbol, *sizes: Any) -> Symbol:
    return node("Expand", x, tensor(_sequence(sizes)), sizes=_sequence(sizes))


@function("repeat")
def _(x: Symbol, *given: Any) -> Symbol:
    times = _sequence(given)
    sizes = [None if None in pair else _product(pair) for pair in zip(x.sizes, known(times))]
    return node("Tile", x, tensor(times), sizes=sizes)


@function("cat")
def cat(xs: Sequence[Symbol], dim: int = 0) -> Symbol:
    if not _is_fixed(dim):
        raise Unsupported("has an argument, such as an axis, that is not a constant")
    return node("Concat", *promoted(*xs), axis=dim)


@function("stack")
def stack(xs: Sequence[Symbol], dim: int = 0) -> Symbol:
    return cat([x.unsqueeze(dim) for x in xs], dim)


@function("split")
def split(x: Symbol, lengths: Sequence[Any], dim: int) -> list[Symbol]:
    axis = dim % x.ndim
    likes = [x.like("", (*x.sizes[:axis], n, *x.sizes[axis + 1 :])) for n in known(lengths)]
    return nodes("Split", x, tensor(lengths), likes=likes, axis=axis)


function("chunk")(lambda x, count, dim: split(x, [x.shape[dim] // count] * count, dim))


@function("roll")
def _(x: Symbol, shifts: Sequence[Any], axes: Sequence[int]) -> Symbol:
    for shift, axis in zip(shifts, axes):
        x = x.index_select(axis, (arange(x.shape[axis]) - shift) % x.shape[axis])
    return x


@function("pad")
def _(x: Symbol, sides: Sequence[Any], mode: str = "constant", value: Any = 0) -> Symbol:
    padding = [0] * (x.ndim - len(sides) // 2)
    before, after = (padding + list(sides[first::2][::-1]) for first in (0, 1))
    sizes = [
        size + a + b if size is not None and _is_fixed([a, b]) else None
        for size, a, b in zip(x.sizes, before, after)
    ]
    return node("Pad", x, tensor(before + after), cast(value, x.dtype), sizes=sizes, mode=mode)


def _slice(x: Symbol, parts: dict[int, slice]) -> Symbol:
    sizes, rows = list(x.sizes), []
    for axis, part in parts.items():
        bounds = [part.start, part.stop, part.step]
        size = sizes[axis]
        sizes[axis] = len(range(size)[part]) if size is not None and _is_fixed(bounds) else None
        start, stop, step = (b if a is None else a for a, b in zip(bounds, (0, _FAR, 1)))
        rows.append([start, stop, axis, step])
    return node("Slice", x, *map(tensor, zip(*rows)), sizes=sizes) if parts else x


def _coordinates(indices: Any) -> Symbol:
    """One tensor whose last axis runs over the indices."""
    if isinstance(indices, Rows):
        return indices.whole.long()
    zeros = functools.reduce(operator.add, (each.long() for each in indices)) * 0
    return stack([each + zeros for each in indices], -1)


def _gather_nd(x: Symbol, at: Symbol) -> Symbol:
    """Indices of an open length are taken to pick single items, and the reshape fails if not."""
    if (depth := at.sizes[-1]) is None:
        at = reshape(at, [*at.shape[:-1], depth := x.ndim])
    return node("GatherND", x, at, sizes=(*at.sizes[:-1], *x.sizes[depth:]))


@function("getitem")
def _(x: Symbol, index: Any) -> Symbol:
    if isinstance(index, Rows):
        return _gather_nd(x, _coordinates(index))
    parts = list(index) if isinstance(index, tuple) else [index]
    if isinstance(index, Symbol) and index.dtype == torch.bool:
        return _gather_nd(x, index.nonzero())
    if sum(not is_number(part) for part in parts) > 1:
        return _gather_nd(x, _coordinates(parts))
    used = sum(part is not None and part is not ... for part in parts)
    for place, part in enumerate(parts):
        if part is ...:
            parts[place : place + 1] = [slice(None)] * (x.ndim - used)
            break
    real = [part for part in parts if part is not None]
    ranges = {axis: part for axis, part in enumerate(real) if isinstance(part, slice)}
    x = _slice(x, {axis: part for axis, part in ranges.items() if not _is_whole(part)})
    axis = len(real)
    for part in reversed(parts):
        axis -= part is not None
        if part is None:
            x = x.unsqueeze(axis)
        elif not isinstance(part, slice):
            x = node("Gather", x, part if isinstance(part, Symbol) else constant(part), axis=axis)
    return x


def _is_whole(part: slice) -> bool:
    return part.start is None and part.stop is None and part.step in (None, 1)


@function("index_put")
def _(x: Symbol, indices: Any, items: Symbol, accumulate: bool = False) -> Symbol:
    at = _coordinates(indices)
    items = items.expand([*at.shape[:-1], *x.shape[at.sizes[-1] :]])
    return node("ScatterND", x, at, items, reduction="add" if accumulate else "none")


@function("scatter_reduce")
def _(x: Symbol, axis: int, at: Symbol, items: Symbol, how: str, include_self: bool) -> Symbol:
    kind = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}[how]
    if kind in ("max", "min"):  # Where any item lands, start from one of them.
        x = node("ScatterElements", x, at, items, axis=axis)
    return node("ScatterElements", x, at, items, axis=axis, reduction=kind)


@function("searchsorted")
def _(keys: Any, x: Any) -> Symbol:
    count, places = keys.shape[0], x.zeros_like(torch.int64)
    for power in reversed(range(count.bit_length())):
        further = (places + 2**power).clamp(max=count)
        places = where(keys[further - 1] < x, further, places)
    return places


@function("unique")
def _(x: Symbol) -> tuple[Symbol, Symbol, Symbol]:
    wide = x if x.dtype.is_floating_point else x.long()
    likes = [Symbol("", dtype, (None,)) for dtype in (wide.dtype, *[torch.int64] * 3)]
    items, _, places, counts = nodes("Unique", wide, likes=likes, sorted=0)
    return cast(items, x.dtype), places, counts
