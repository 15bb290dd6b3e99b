"""Rules that run an op of a dataset's function once for a group of elements."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evergraph.backends.cpu.host.common import Array, require, result_type
from evergraph.ops.arrays.slicing import python_index
from evergraph.ops.datasets.columns import Column, as_column
from evergraph.ops.random.basic import draw_for_runs
from evergraph.runtime.groups import FORMULA, Call, group_rule

_SLOW_READ_SECONDS, _READERS = 500e-6, 8


def _stacked(call: Call, value: Any) -> Array:
    if type(value) is Column:
        return value.stacked()
    return np.broadcast_to(value, (call.elements, *value.shape))


def _results(call: Call, results: Any, lengths: Array | None = None) -> Any:
    def column(result: Array) -> Column:
        return Column(stacked=result) if lengths is None else Column(flat=(result, lengths))

    return column(results) if call.op.definition.has_one_output else list(map(column, results))


def _is_regular(*values: Any) -> bool:
    return all(each.is_regular() for each in values if type(each) is Column)


def _itemwise(call: Call, items: Column, kernel: Callable[[Array], Any]) -> Any:
    """For a kernel that treats each item of an array alike, whatever its shape."""
    if items.is_regular():
        return _results(call, kernel(items.stacked()))
    values, lengths = items.flat()
    return _results(call, kernel(values), lengths)


@group_rule(
    "AsString", "CheckNumerics", "DecodeBase64", "DecodeCSV", "RegexFullMatch", "RegexReplace",
    "StaticRegexFullMatch", "StaticRegexReplace", "StringLength", "StringLower", "StringStrip",
    "StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong", "StringToNumber",
    "StringUpper", "Bucketize", "Identity", "StopGradient", "ZerosLike", "OnesLike",
    varying=[0],
)  # fmt: skip
def _each_item(call: Call, items: Column, *settings: Any) -> Any:
    return _itemwise(call, items, lambda x: call.kernel(x, *settings))


@group_rule("DecodeRaw", "OneHot", "RGBToHSV", "HSVToRGB", varying=[0])
def _along_the_last_axis(call: Call, items: Column, *settings: Any) -> Any:
    require(
        call.op.attrs.get("axis", -1) == -1 and (items.first().ndim or "HSV" not in call.op.type)
    )
    return _results(call, call.kernel(items.stacked(), *settings))


@group_rule("LookupTableFindV2", "Gather", "GatherV2", varying=[1])
def _look_up(call: Call, table: Any, keys: Any, *rest: Any) -> Any:
    if call.op.definition.type == "GatherV2":
        require(rest[0] == 0 and not call.op.attrs["batch_dims"])
    return _itemwise(call, keys, lambda x: call.kernel(table, x, *rest))


def _rank(value: Any) -> int:
    return (value.first() if type(value) is Column else value).ndim


def _aligned(*inputs: Any) -> list[Array]:
    """Broadcasting goes by the last axes, so the group's axis is moved out of its way."""
    rank = max(map(_rank, inputs))
    return [
        x.stacked()[(slice(None), *[None] * (rank - _rank(x)))] if type(x) is Column else x
        for x in inputs
    ]


@group_rule(FORMULA, "StringJoin")
def _formula(call: Call, *inputs: Any) -> Any:
    if _is_regular(*inputs):
        return _results(call, call.kernel(*_aligned(*inputs)))
    rank = max(map(_rank, inputs))
    lengths = next(x for x in inputs if not _is_regular(x)).flat()[1]

    def joined(x: Any) -> Array:
        if type(x) is not Column:
            require(x.ndim < rank)
            return x
        if _rank(x) < rank:
            return x.stacked()[(slice(None), *[None] * (rank - 1 - _rank(x)))].repeat(lengths, 0)
        require(np.array_equal(x.flat()[1], lengths))
        return x.flat()[0]

    return _results(call, call.kernel(*map(joined, inputs)), lengths)


@group_rule("Select")
def _select(call: Call, *inputs: Any) -> Column:
    holds, first, second = (_stacked(call, each) for each in inputs)
    require(first.shape == second.shape)
    require(holds.shape in (first.shape[:1], first.shape[:2], first.shape))
    return Column(
        stacked=np.where(holds[(..., *[None] * (first.ndim - holds.ndim))], first, second)
    )


@group_rule("Shape", "Size", "Rank")
def _measure(call: Call, x: Column) -> Any:
    if x.is_regular():
        return call.kernel(x.first())
    shapes, kind = x.shapes(), call.op.definition.type
    if kind == "Rank":
        return call.kernel(x.first())
    sizes = shapes.prod(1) if kind == "Size" else shapes
    return Column(stacked=sizes.astype(result_type(call.op)))


def _shifted(axes: Array, rank: int) -> Array:
    require(((-rank <= axes) & (axes < rank)).all())
    return np.asarray(axes + (axes >= 0))


@group_rule(
    "All", "Any", "ArgMax", "ArgMin", "Cumsum", "ExpandDims", "Max", "Mean", "Min", "Prod", "Sum",
    varying=[0],
)  # fmt: skip
def _along_axes(call: Call, x: Column, axes: Array) -> Any:
    rank = _rank(x) + (call.op.definition.type == "ExpandDims")
    return _results(call, call.kernel(x.stacked(), _shifted(axes, rank)))


@group_rule("ReverseV2")
def _reverse(call: Call, x: Any, axes: Any) -> Any:
    if type(axes) is not Column:
        return _along_axes(call, x, axes)
    axis, counts = axes.flat()  # A random flip names one axis, or none.
    require(counts.max() <= 1 and (axis == axis[:1]).all())
    result, rows = _stacked(call, x).copy(), counts.nonzero()
    result[rows] = call.kernel(result[rows], _shifted(axis[:1], _rank(x)))
    return Column(stacked=result)


@group_rule("Slice")
def _slice(call: Call, x: Any, begin: Any, size: Any) -> Any:
    require(type(size) is not Column)
    if type(begin) is not Column:
        return _by_axis(call, x, begin, size)
    whole, starts = _stacked(call, x), begin.stacked()
    require(starts.shape[1:] == size.shape == (_rank(x),) and starts.min() >= 0)
    windows = sliding_window_view(whole, (1, *size.tolist()))
    return Column(stacked=windows[(np.arange(call.elements), *starts.T, 0)])


@group_rule("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor", varying=[0])
def _resize(call: Call, images: Column, size: Array) -> Column:
    require(images.is_regular())
    joined, lengths = Column(stacked=images.stacked()).flat()
    return Column(flat=(call.kernel(joined, size), lengths))


@group_rule("ConcatV2")
def _concat(call: Call, *inputs: Any) -> Any:
    *parts, axis = inputs
    require(type(axis) is not Column and _is_regular(*parts))
    axis = _shifted(axis, _rank(parts[0]))
    return _results(call, call.kernel(*[_stacked(call, each) for each in parts], axis))


@group_rule("Split", varying=[1])
def _split(call: Call, axis: Array, x: Column) -> Any:
    return _results(call, call.kernel(_shifted(axis, _rank(x)), x.stacked()))


@group_rule("SplitV", varying=[0])
def _split_unevenly(call: Call, x: Column, sizes: Array, axis: Array) -> Any:
    return _results(call, call.kernel(x.stacked(), sizes, _shifted(axis, _rank(x))))


# What the group's axis adds to the front of each operand that has an entry for every axis.
_FIRST_ENTRIES = {
    "Slice": [0, -1], "Tile": [1], "Pad": [0], "PadV2": [0], "MirrorPad": [0], "Transpose": [0],
}  # fmt: skip


@group_rule("MirrorPad", "Pad", "PadV2", "Reshape", "Tile", "Transpose", varying=[0])
def _by_axis(call: Call, x: Column, *operands: Array) -> Any:
    kind, lists = call.op.definition.type, list(operands)
    require(x.is_regular() and lists[0].ndim)
    if kind == "Transpose":
        lists[0] = _shifted(lists[0], _rank(x))
    for place, entry in enumerate(_FIRST_ENTRIES.get(kind, [call.elements])):
        first = np.full((1, *lists[place].shape[1:]), entry, lists[place].dtype)
        lists[place] = np.concatenate([first, lists[place]])
    return _results(call, call.kernel(x.stacked(), *lists))


@group_rule("Pack")
def _pack(call: Call, *parts: Any) -> Column:
    require(_is_regular(*parts))
    axis = range(1, _rank(parts[0]) + 2)[call.op.attrs["axis"]]
    return Column(stacked=np.stack([_stacked(call, each) for each in parts], axis))


@group_rule("Unpack")
def _unpack(call: Call, x: Column) -> Any:
    parts = np.moveaxis(x.stacked(), range(1, _rank(x) + 1)[call.op.attrs["axis"]], 0)
    require(len(parts) == len(call.op.outputs))
    return _results(call, parts)


@group_rule("Squeeze")
def _squeeze(call: Call, x: Column) -> Column:
    require(x.is_regular())
    return Column(stacked=x.stacked().reshape(call.elements, *call.kernel(x.first()).shape))


@group_rule("StridedSlice", varying=[0])
def _strided_slice(call: Call, x: Column, *bounds: Array) -> Column:
    begin, end, strides = (each.tolist() for each in bounds)
    require(x.is_regular())
    index = python_index(_rank(x), begin, end, strides, call.op.attrs)
    return Column(stacked=x.stacked()[(slice(None), *index)])


@group_rule("Assert")
def _assert(call: Call, holds: Any, *data: Any) -> tuple[()]:
    require(_rank(holds) == 0 and _stacked(call, holds).all())
    return ()


@group_rule("RandomUniform", "RandomUniformInt", "RandomStandardNormal", varying=[])
def _draw(call: Call, *inputs: Array) -> Column:
    settings = [each.tolist() for each in inputs]
    return Column(stacked=draw_for_runs(call.op, call.context, call.elements, *settings))


@group_rule("ReadFile")
def _read_files(call: Call, names: Column) -> Column:
    """Threads pay only where a read waits, as it does on a distant disk."""
    contents: list[Array] = []
    started = time.perf_counter()
    for name in names.items():
        if time.perf_counter() - started > _SLOW_READ_SECONDS * (len(contents) + 1):
            with ThreadPoolExecutor(_READERS) as readers:
                return Column(
                    [*contents, *readers.map(call.kernel, names.items()[len(contents) :])]
                )
        contents.append(call.kernel(name))
    return Column(contents)


def ragged_rows(values: Array, lengths: Array) -> list[Column]:
    """The indices, values and shapes of a sparse vector for each element."""
    places = np.arange(len(values)) - (lengths.cumsum() - lengths).repeat(lengths)
    indices, shapes = Column(flat=(places[:, None], lengths)), Column(stacked=lengths[:, None])
    return [indices, Column(flat=(values, lengths)), shapes]


@group_rule("StringSplit", "StringSplitV2", varying=[0])
def _split_lines(call: Call, lines: Column, separator: Array) -> list[Column]:
    require(lines.first().shape == (1,))
    indices, words, _ = call.kernel(lines.stacked()[:, 0], separator)
    lengths = np.bincount(indices[:, 0], minlength=call.elements)
    shapes = np.stack([np.ones_like(lengths), lengths], 1)
    return [Column(flat=(x, lengths)) for x in (indices * (0, 1), words)] + [Column(stacked=shapes)]


@group_rule("SparseToDense")
def _to_dense(call: Call, indices: Any, shape: Any, values: Any, default: Array) -> Column:
    (places, counts), shapes = as_column(indices, call.elements).flat(), _stacked(call, shape)
    items, given = as_column(values, call.elements).flat()
    require(type(default) is not Column)
    require(places.ndim == shapes.ndim == 2 and np.array_equal(counts, given))
    lengths, places = shapes[:, 0], places.copy()
    require((shapes[:, 1:] == shapes[0, 1:]).all() and lengths.min() >= 0)
    require(((places[:, 0] >= 0) & (places[:, 0] < lengths.repeat(counts))).all())
    places[:, 0] += (lengths.cumsum() - lengths).repeat(counts)
    whole = np.array([lengths.sum(), *shapes[0, 1:]], shapes.dtype)
    return Column(flat=(call.kernel(places, whole, items, default), lengths))
