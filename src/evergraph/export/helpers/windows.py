"""Padding, pooling and blocks. Images have their channels first."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from evergraph.export.helpers.arrays import Sizes, reduce_segments


def pad_same(x: Tensor, window: Sizes, stride: Sizes, value: float = 0.0) -> Tensor:
    """TensorFlow's SAME padding, which depends on the size and puts the odd place last."""
    sides: list[int] = []
    for size, span, step in zip(x.shape[2:], window, stride):
        total = max(span - 1 - (size - 1) % step, 0)
        sides = [total // 2, total - total // 2, *sides]
    return F.pad(x, sides, value=value)


def avg_pool_same(x: Tensor, window: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """Average pooling with SAME padding, which does not count the padding."""
    pool = F.avg_pool2d if len(window) == 2 else F.avg_pool3d
    inside = pad_same(torch.ones_like(x[:1, :1]), window, stride)
    return pool(pad_same(x, window, stride), window, stride) / pool(inside, window, stride)


def window_taps(x: Tensor, window: Sizes, stride: Sizes, rate: Sizes) -> list[Tensor]:
    """For each place in a sliding window, row by row, the image of what falls there."""
    rows, columns = (x.shape[2 + axis] - (window[axis] - 1) * rate[axis] for axis in (0, 1))
    return [
        x[:, :, top : top + rows : stride[0], left : left + columns : stride[1]]
        for top in range(0, window[0] * rate[0], rate[0])
        for left in range(0, window[1] * rate[1], rate[1])
    ]


def max_pool_with_places(
    x: Tensor, window: Sizes, stride: Sizes, same: bool, batched: bool
) -> tuple[Tensor, Tensor]:
    """The maxima, and their places in the image when it is flattened with the channels last."""
    batch, channels, height, width = x.shape
    places = torch.arange(x.numel(), device=x.device).reshape(batch, height, width, channels)
    places = (places if batched else places % (height * width * channels)).permute(0, 3, 1, 2)
    if same:
        x, places = pad_same(x, window, stride, -torch.inf), pad_same(places, window, stride)
    x, places = (torch.stack(window_taps(each, window, stride, (1, 1))) for each in (x, places))
    best = x.argmax(0)[None]
    return x.gather(0, best)[0], places.gather(0, best)[0]


def unpool(items: Tensor, x: Tensor, window: Sizes, stride: Sizes, same: bool) -> Tensor:
    """Puts each item where its window of `x` has its maximum."""
    _, places = max_pool_with_places(x, window, stride, same, batched=True)
    flat = reduce_segments(items, places, x.numel(), "sum", 0)
    return flat.reshape(x.movedim(1, -1).shape).movedim(-1, 1)


def fit(x: Tensor, size: Sizes) -> Tensor:
    """Crops the result of a transposed convolution to `size`, or pads it at the end."""
    sides: list[int] = []
    for have, want in zip(x.shape[2:], size):
        before = max(have - want, 0) // 2
        sides = [-before, want - have + before, *sides]
    return F.pad(x, sides)


def spread_averages(
    x: Tensor, window: tuple[int, ...], stride: tuple[int, ...], same: bool, size: Sizes
) -> Tensor:
    """Shares each item out over its window in an image of that size."""
    spread = F.conv_transpose2d if len(window) == 2 else F.conv_transpose3d
    if same:
        pool = F.avg_pool2d if len(window) == 2 else F.avg_pool3d
        inside = torch.ones([1, 1, *size], dtype=x.dtype, device=x.device)
        x = x / pool(pad_same(inside, window, stride), window, stride)
    ones = torch.ones([1, 1, *window], dtype=x.dtype, device=x.device)
    whole = spread(x.flatten(0, 1)[:, None], ones / ones.sum(), stride=stride)
    return fit(whole, size).reshape([*x.shape[:2], *size])


def channel_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = x.mean((0, 2, 3))
    return mean, ((x - mean[:, None, None]) ** 2).mean((0, 2, 3))


def depth_to_space(x: Tensor, block: int) -> Tensor:
    """Like `F.pixel_shuffle`, with the channels in TensorFlow's order."""
    batch, channels, height, width = x.shape
    x = x.reshape(batch, block, block, channels // block**2, height, width)
    return x.permute(0, 3, 4, 1, 5, 2).reshape(batch, x.shape[3], height * block, width * block)


def space_to_depth(x: Tensor, block: int) -> Tensor:
    """Like `F.pixel_unshuffle`, with the channels in TensorFlow's order."""
    batch, channels, height, width = x.shape
    x = x.reshape(batch, channels, height // block, block, width // block, block)
    return x.permute(0, 3, 5, 1, 2, 4).flatten(1, 3)


def space_to_batch(x: Tensor, blocks: Sizes, padding: Sequence[Sizes]) -> Tensor:
    for axis in range(len(blocks), 0, -1):
        x = F.pad(x, [0, 0] * (x.ndim - 1 - axis) + [*padding[axis - 1]])
        x = x.unflatten(axis, (x.shape[axis] // blocks[axis - 1], blocks[axis - 1]))
        x = x.movedim(axis + 1, 0).flatten(0, 1)
    return x


def batch_to_space(x: Tensor, blocks: Sizes, crops: Sequence[Sizes]) -> Tensor:
    for axis, (block, (before, after)) in enumerate(zip(blocks, crops), 1):
        x = x.unflatten(0, (block, x.shape[0] // block))
        x = x.movedim(0, axis + 1).flatten(axis, axis + 1)
        x = x.narrow(axis, before, x.shape[axis] - before - after)
    return x


def mirror_pad(x: Tensor, padding: Sequence[Sizes], repeat_edge: bool) -> Tensor:
    for axis, (before, after) in enumerate(padding):
        size, edge = x.shape[axis], int(repeat_edge)
        places = torch.arange(-before, size + after, device=x.device)
        places = torch.where(places < 0, -places - edge, places)
        x = x.index_select(axis, torch.minimum(places, 2 * size - 2 + edge - places))
    return x


def fold_mirrored(x: Tensor, padding: Sequence[Sizes], repeat_edge: bool) -> Tensor:
    """Takes mirror padding off, and adds it to the places that it copied."""
    for axis, (before, after) in enumerate(padding):
        size = x.shape[axis] - before - after
        places = mirror_pad(torch.arange(size, device=x.device), [(before, after)], repeat_edge)
        x = reduce_segments(x.movedim(axis, 0), places, size, "sum", 0).movedim(0, axis)
    return x
