"""Moving blocks between space, batch and depth, and cutting out patches."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
    unknown_shape,
)
from evergraph.ops.arrays.common import INDEX32, sizes_of
from evergraph.ops.arrays.growing import pad_values, padded_sizes, static_pairs
from evergraph.ops.static import static_ints
from evergraph.ops.values import Value

__all__ = [
    "batch_to_space", "batch_to_space_nd", "depth_to_space", "extract_image_patches",
    "extract_patches", "extract_volume_patches", "required_space_to_batch_paddings",
    "space_to_batch", "space_to_batch_nd", "space_to_depth",
]  # fmt: skip

SPACE_TO_BATCH_ND = OpDef(
    "SpaceToBatchND(input: T, #block_shape: Tblock_shape, #paddings: Tpaddings) -> T",
    Tblock_shape=INDEX32,
    Tpaddings=INDEX32,
)
BATCH_TO_SPACE_ND = OpDef(
    "BatchToSpaceND(input: T, #block_shape: Tblock_shape, #crops: Tcrops) -> T",
    traceable=True,
    Tblock_shape=INDEX32,
    Tcrops=INDEX32,
)
SPACE_TO_BATCH = OpDef(
    "SpaceToBatch(input: T, #paddings: Tpaddings) -> T", Tpaddings=INDEX32, block_size=attr.INT
)
BATCH_TO_SPACE = OpDef(
    "BatchToSpace(input: T, #crops: Tidx) -> T", Tidx=INDEX32, block_size=attr.INT
)


def space_to_batch_nd(
    input: TensorLike, block_shape: Any, paddings: TensorLike, name: str | None = None
) -> Tensor:
    return SPACE_TO_BATCH_ND(input, block_shape, paddings, name=name)


def batch_to_space_nd(
    input: TensorLike, block_shape: Any, crops: Any, name: str | None = None
) -> Tensor:
    return BATCH_TO_SPACE_ND(input, block_shape, crops, name=name)


def space_to_batch(
    input: TensorLike,
    paddings: TensorLike,
    block_size: Any = None,
    name: str | None = None,
    block_shape: Any = None,
) -> Tensor:
    size = renamed("block_shape", block_shape, "block_size", block_size)
    return space_to_batch_nd(input, np.array([size, size], np.int64), paddings, name)


def batch_to_space(
    input: TensorLike, crops: Any, block_size: Any, name: str | None = None, block_shape: Any = None
) -> Tensor:
    size = renamed("block_shape", block_shape, "block_size", block_size)
    return batch_to_space_nd(input, np.array([size, size], np.int64), crops, name)


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    with name_scope(name, "required_space_to_batch_paddings", [input_shape, block_shape]):
        sizes = convert_to_tensor(input_shape, dtypes.int32, "input_shape")
        block = convert_to_tensor(block_shape, dtypes.int32, "block_shape")
        sizes.shape.assert_is_compatible_with(block.shape.with_rank(1))
        before = after = zeros = ops.zeros_like(block)
        if base_paddings is not None:
            before, after = ops.unstack(convert_to_tensor(base_paddings, dtypes.int32), 2, 1)
        extra = -(sizes + before + after) % block
        return ops.stack([before, after + extra], 1, "paddings"), ops.stack(
            [zeros, extra], 1, "crops"
        )


def _times(*sizes: Any) -> int | None:
    return None if None in sizes else math.prod(sizes)


def _divided(size: int | None, parts: int | None) -> int | None:
    if size is None or parts is None:
        return None
    if parts < 1 or size % parts:
        raise ValueError(f"Dimension size must be evenly divisible by {parts} but is {size}")
    return size // parts


def _batched_sizes(sizes: Sequence[Any], block: Sequence[Any], pairs: Sequence[Any]) -> list[Any]:
    space = padded_sizes(sizes[1 : len(block) + 1], pairs)
    return [_times(sizes[0], *block), *map(_divided, space, block), *sizes[len(block) + 1 :]]


def _spaced_sizes(sizes: Sequence[Any], block: Sequence[Any], pairs: Sequence[Any]) -> list[Any]:
    space = padded_sizes(list(map(_times, sizes[1:], block)), pairs, -1)
    if any(size is not None and size < 0 for size in space):
        raise ValueError(f"The crops {pairs} are larger than the space that they crop")
    return [_divided(sizes[0], _times(*block)), *space, *sizes[len(block) + 1 :]]


def _moved_shape(x: Tensor, *others: Tensor, op: Operation) -> Any:
    block = static_ints(others[0]) if len(others) == 2 else [op.attrs["block_size"]] * 2
    if block is None or not x.shape:
        return unknown_shape(x.shape.rank)
    rule = _batched_sizes if op.type.startswith("Space") else _spaced_sizes
    return rule(x.shape.as_list(), block, static_pairs(others[-1]) or [[None, None]] * len(block))


@SPACE_TO_BATCH_ND.kernel
def to_batch(x: Value, block: list[int], pairs: list[list[int]]) -> Value:
    sizes, count = _batched_sizes(x.shape, block, pairs), len(block)
    x = pad_values(x, [[0, 0], *pairs] + [[0, 0]] * (x.ndim - count - 1))
    x = x.reshape(len(x), *(n for pair in zip(sizes[1:], block) for n in pair), *sizes[count + 1 :])
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, x.ndim)]
    return x.permute(order).reshape(sizes)


@BATCH_TO_SPACE_ND.kernel
def _to_space(x: Value, block: list[int], pairs: list[list[int]]) -> Value:
    sizes, count = _spaced_sizes(x.shape, block, pairs), len(block)
    whole = _spaced_sizes(x.shape, block, [[0, 0]] * count)
    x = x.reshape(*block, sizes[0], *x.shape[1:])
    space = [axis for place in range(count) for axis in (count + 1 + place, place)]
    x = x.permute(count, *space, *range(2 * count + 1, x.ndim)).reshape(whole)
    return x[(slice(None), *(slice(pair[0], pair[0] + n) for pair, n in zip(pairs, sizes[1:])))]


SPACE_TO_BATCH.kernel(lambda x, pairs, *, block_size: to_batch(x, [block_size] * 2, pairs))
BATCH_TO_SPACE.kernel(lambda x, pairs, *, block_size: _to_space(x, [block_size] * 2, pairs))

_DEPTH_ATTRS: dict[str, Any] = {
    "block_size": attr.INT,
    "data_format": attr.one_of("NHWC", "NCHW")("NHWC"),
}
SPACE_TO_DEPTH = OpDef(
    "SpaceToDepth(input: T) -> T", traceable=True, moves_data=True, **_DEPTH_ATTRS
)
DEPTH_TO_SPACE = OpDef(
    "DepthToSpace(input: T) -> T", traceable=True, moves_data=True, **_DEPTH_ATTRS
)


def space_to_depth(
    input: TensorLike, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    return SPACE_TO_DEPTH(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(
    input: TensorLike, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    return DEPTH_TO_SPACE(input, block_size=block_size, data_format=data_format, name=name)


def _depth_sizes(op: Operation, sizes: Sequence[Any]) -> list[Any]:
    """The result's sizes, from and to NHWC order."""
    batch, height, width, depth = sizes
    if (block := op.attrs["block_size"]) < 2:
        raise ValueError(f"Attr 'block_size' of '{op.type}' Op passed {block} less than minimum 2")
    space, deep = (_divided, _times) if op.definition is SPACE_TO_DEPTH else (_times, _divided)
    return [batch, space(height, block), space(width, block), deep(depth, block * block)]


def _depth_shape(x: Tensor, *, op: Operation, data_format: str) -> list[Any]:
    sizes = dict(zip(data_format, x.shape.with_rank(4).as_list()))
    result = dict(zip("NHWC", _depth_sizes(op, [sizes[axis] for axis in "NHWC"])))
    return [result[axis] for axis in data_format]


def _depth_kernel(x: Value, *, op: Operation, block_size: int, data_format: str) -> Value:
    x = x.permute(0, 2, 3, 1) if data_format == "NCHW" else x
    batch, height, width, depth = sizes = _depth_sizes(op, x.shape)
    if op.definition is SPACE_TO_DEPTH:
        x = x.reshape(batch, height, block_size, width, block_size, x.shape[3])
    else:
        x = x.reshape(*x.shape[:3], block_size, block_size, depth)
    x = x.transpose(2, 3).reshape(sizes)
    return x.permute(0, 3, 1, 2) if data_format == "NCHW" else x


def _undone_by(forward: OpDef, backward: OpDef) -> None:
    @forward.gradient
    def _(op: Operation, grad: Tensor) -> list[Any]:
        attrs = {name: op.attrs[name] for name in _DEPTH_ATTRS if name in op.attrs}
        return [backward(grad, *op.inputs[1:], **attrs)] + [None] * (len(op.inputs) - 1)


for _pair in [
    (SPACE_TO_BATCH_ND, BATCH_TO_SPACE_ND),
    (SPACE_TO_BATCH, BATCH_TO_SPACE),
    (SPACE_TO_DEPTH, DEPTH_TO_SPACE),
]:
    _undone_by(*_pair)
    _undone_by(*_pair[::-1])
for _definition in (SPACE_TO_BATCH_ND, BATCH_TO_SPACE_ND, SPACE_TO_BATCH, BATCH_TO_SPACE):
    _definition.shape(_moved_shape)
for _definition in (SPACE_TO_DEPTH, DEPTH_TO_SPACE):
    _definition.shape(_depth_shape)
    _definition.kernel(_depth_kernel)

_WINDOW: dict[str, Any] = {"ksizes": attr.INTS, "strides": attr.INTS}
_PADDING = attr.one_of("SAME", "VALID")
EXTRACT_IMAGE_PATCHES = OpDef(
    "ExtractImagePatches(images: T) -> T", **_WINDOW, rates=attr.INTS, padding=_PADDING
)
EXTRACT_VOLUME_PATCHES = OpDef("ExtractVolumePatches(input: T) -> T", **_WINDOW, padding=_PADDING)


def extract_patches(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    return EXTRACT_IMAGE_PATCHES(
        images, ksizes=sizes, strides=strides, rates=rates, padding=padding, name=name
    )


def extract_image_patches(
    images: TensorLike,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    return extract_patches(
        images, renamed("sizes", sizes, "ksizes", ksizes), strides, rates, padding, name
    )


def extract_volume_patches(
    input: TensorLike, ksizes: Any, strides: Any, padding: str, name: str | None = None
) -> Tensor:
    return EXTRACT_VOLUME_PATCHES(input, ksizes=ksizes, strides=strides, padding=padding, name=name)


def _windows(op: Operation) -> list[tuple[int, int, int]]:
    """The span, stride and rate along each spatial axis."""
    rank = 4 if op.definition is EXTRACT_IMAGE_PATCHES else 5
    lists = [op.attrs.get(name, [1] * rank) for name in ("ksizes", "strides", "rates")]
    if any(len(each) != rank or each[0] != 1 or each[-1] != 1 or min(each) < 1 for each in lists):
        raise ValueError(
            f"Sizes, strides and rates must be {rank} positive numbers that start and end with 1"
        )
    return [((size - 1) * rate + 1, stride, rate) for size, stride, rate in zip(*lists)][1:-1]


def _patch_sizes(op: Operation, sizes: Sequence[Any]) -> list[Any]:
    space = []
    for size, (span, stride, _) in zip(sizes[1:-1], _windows(op), strict=True):
        if size is not None and op.attrs["padding"] == "VALID":
            if size < span:
                raise ValueError(
                    f"Negative dimension size caused by subtracting {span} from {size}"
                )
            size -= span - 1
        space.append(None if size is None else -(-size // stride))
    return [sizes[0], *space, _times(sizes[-1], *op.attrs["ksizes"])]


def _patches_kernel(x: Value, *, op: Operation) -> Value:
    sizes, windows = _patch_sizes(op, x.shape), _windows(op)
    extra = [
        max((count - 1) * stride + span - size, 0)
        for count, size, (span, stride, _) in zip(sizes[1:], x.shape[1:], windows)
    ]
    x = pad_values(x, [[0, 0], *([n // 2, n - n // 2] for n in extra), [0, 0]])
    for axis, (span, stride, rate) in enumerate(windows, 1):
        x = x.unfold(axis, span, stride)[..., ::rate]
    return x.movedim(len(windows) + 1, -1).reshape(sizes)


def _patches_gradient(op: Operation, grad: Tensor) -> Tensor:
    """Cuts the same patches from the pixels' numbers, to learn where each one came from."""
    x = op.inputs[0]
    x.set_shape(unknown_shape(len(op.attrs["ksizes"])))
    batch, *space, depth = sizes_of(x)
    count = math.prod(space)
    attrs = {name: op.attrs[name] for name in (*_WINDOW, "rates", "padding") if name in op.attrs}
    numbers = op.definition(ops.reshape(ops.range(1, count + 1), [1, *space, 1]), **attrs)
    rows = ops.transpose(ops.reshape(grad, [batch, ops.size(numbers), depth]), [1, 0, 2])
    total = ops.unsorted_segment_sum(rows, ops.reshape(numbers, [-1]) - 1, count)
    return ops.reshape(ops.transpose(total, [1, 0, 2]), [batch, *space, depth])


for _definition in (EXTRACT_IMAGE_PATCHES, EXTRACT_VOLUME_PATCHES):
    _definition.shape(
        lambda x, *, op: _patch_sizes(op, x.shape.with_rank(len(_windows(op)) + 2).as_list())
    )
    _definition.kernel(_patches_kernel)
    _definition.gradient(_patches_gradient)
