"""Resizing, warping, colours and boxes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from evergraph.export.helpers.arrays import Sizes, divide_or_zero, gather_batches, top_k


def pixel_step(old: int, new: int, align_corners: bool) -> float:
    ends = min(new - 1, int(align_corners))
    return (old - ends) / (new - ends)


def resize_nearest(
    x: Tensor, size: Sizes, align_corners: bool = False, half_pixel: bool = False
) -> Tensor:
    for axis, new in zip((2, 3), size):
        pixels = torch.arange(new, device=x.device).float() + 0.5 * half_pixel
        places = pixels * pixel_step(x.shape[axis], new, align_corners) + 0.5 * align_corners
        x = x.index_select(axis, places.long().clamp(max=x.shape[axis] - 1))
    return x


def resize_bilinear(x: Tensor, size: Sizes) -> Tensor:
    """TensorFlow 1's default, which lines up the top left corners. `F.interpolate` cannot."""
    for axis, new in (3, size[1]), (2, size[0]):
        places = torch.arange(new, device=x.device).float() * (x.shape[axis] / new)
        share = (places - places.floor()).reshape([-1] + [1] * (3 - axis))
        first = x.index_select(axis, places.long())
        second = x.index_select(axis, places.ceil().long().clamp(max=x.shape[axis] - 1))
        x = first + (second - first) * share
    return x


def resize_bicubic(
    x: Tensor, size: Sizes, align_corners: bool = False, half_pixel: bool = False
) -> Tensor:
    a, half = (-0.5, 0.5) if half_pixel else (-0.75, 0.0)
    for axis, new in zip((2, 3), size):
        old = x.shape[axis]
        pixels = torch.arange(new, device=x.device).float()[:, None]
        places = (pixels + half) * pixel_step(old, new, align_corners) - half
        steps = torch.arange(-1, 3, device=x.device)
        sources = places.floor().long() + steps
        gaps = torch.abs(torch.round((places - places.floor()) * 1024) / 1024 - steps)
        near, far = ((a + 2) * gaps - (a + 3)) * gaps**2 + 1, ((gaps - 5) * gaps + 8) * gaps - 4
        weights = torch.where(gaps <= 1, near, a * far)
        if half_pixel:
            weights = weights * ((sources >= 0) & (sources < old))
            weights = weights / weights.sum(1, keepdim=True)
        x = (x.movedim(axis, -1)[..., sources.clamp(0, old - 1)] * weights).sum(-1)
        x = x.movedim(-1, axis)
    return x


def resize_area(x: Tensor, size: Sizes, align_corners: bool = False) -> Tensor:
    for axis, new in zip((2, 3), size):
        old = x.shape[axis]
        step = pixel_step(old, new, align_corners)
        starts = torch.arange(new, device=x.device).float() * step
        lows = torch.arange(old, device=x.device).float()[:, None]
        highs = torch.where(lows == old - 1, torch.inf, lows + 1)
        shares = (torch.minimum(highs, starts + step) - torch.maximum(lows, starts)).clamp(min=0)
        x = (x.movedim(axis, -1) @ (shares / step)).movedim(-1, axis)
    return x


def crop_and_resize(
    images: Tensor,
    boxes: Tensor,
    owners: Tensor,
    size: Sizes,
    nearest: bool = False,
    outside: float = 0.0,
) -> Tensor:
    """Images have their channels last. Boxes are (top, left, bottom, right), from 0 to 1."""

    def places(axis: int) -> tuple[Tensor, Tensor]:
        start, end, last = (
            boxes[:, axis, None],
            boxes[:, axis + 2, None],
            images.shape[axis + 1] - 1,
        )
        if size[axis] == 1:
            found = 0.5 * (start + end) * last
        else:
            step = (end - start) * last / (size[axis] - 1)
            found = start * last + torch.arange(size[axis], device=boxes.device) * step
        is_inside, found = (found >= 0) & (found <= last), found.clamp(0, last)
        return (found + 0.5).floor() if nearest else found, is_inside

    (y, y_inside), (x, x_inside) = places(0), places(1)
    y, x, owners = y[:, :, None], x[:, None, :], owners.long()[:, None, None]

    def row(at: Tensor) -> Tensor:
        left, right = (images[owners, at.long(), each.long()] for each in (x.floor(), x.ceil()))
        return left + (right - left) * (x - x.floor())[..., None]

    top = row(y.floor())
    crops = top + (row(y.ceil()) - top) * (y - y.floor())[..., None]
    return torch.where(y_inside[:, :, None, None] & x_inside[:, None, :, None], crops, outside)


def non_max_suppression(
    boxes: Tensor, scores: Tensor, most: int, max_overlap: float, min_score: float = -torch.inf
) -> Tensor:
    """The places of the best boxes, without those that overlap a better one."""
    low, high = torch.minimum(boxes[:, :2], boxes[:, 2:]), torch.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(1)
    left = scores.argsort(descending=True, stable=True)[: int((scores > min_score).sum())]
    kept = [left[:0]]
    while len(left) and len(kept) <= most:
        best, left = left[:1], left[1:]
        kept.append(best)
        sides = torch.minimum(high[best], high[left]) - torch.maximum(low[best], low[left])
        shared = sides.clamp(min=0).prod(1)
        overlap = shared / (areas[best] + areas[left] - shared)
        left = left[(shared == 0) | (overlap < max_overlap)]
    return torch.cat(kept).int()


def suppress_each(
    boxes: Tensor, scores: Tensor, most: int, max_overlap: float, min_score: float
) -> Tensor:
    """Which boxes are kept. Scores are [groups, boxes], and boxes [groups, boxes, 4]."""
    is_kept = torch.zeros_like(scores, dtype=torch.bool)
    for group in range(len(scores)):
        kept = non_max_suppression(boxes[group], scores[group], most, max_overlap, min_score)
        is_kept[group, kept] = True
    return is_kept


def suppress_by_class(
    boxes: Tensor, scores: Tensor, each: int, most: int, max_overlap: float, min_score: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each image's best boxes, scores and classes, padded with zeros, and how many there are."""
    batch, count, classes = scores.shape
    boxes, scores = boxes.expand(batch, count, classes, 4).transpose(1, 2), scores.transpose(1, 2)
    is_kept = suppress_each(boxes.flatten(0, 1), scores.flatten(0, 1), each, max_overlap, min_score)
    scores = torch.where(is_kept.reshape(batch, -1), scores.flatten(1), -torch.inf)
    scores, places = top_k(F.pad(scores, (0, most), value=-torch.inf), most)
    is_real = scores > -torch.inf
    places = torch.where(is_real, places, 0)
    boxes = gather_batches(boxes.flatten(1, 2), places, axis=1, batch_axes=1)
    found = torch.where(is_real[..., None], boxes, 0), torch.where(is_real, scores, 0)
    return *found, (places // count).float(), is_real.sum(1).int()


def warp(images: Tensor, transforms: Tensor, size: Sizes, nearest: bool) -> Tensor:
    """Images have their channels last. Eight numbers an image map each pixel to its source."""
    batch, height, width, _ = images.shape
    owners = torch.arange(batch, device=images.device)[:, None, None]
    rows, columns = (torch.arange(count, device=images.device).float() for count in size)
    t = F.pad(transforms, (0, 1), value=1).T[..., None, None]
    x, y, scale = (t[n] * columns + t[n + 1] * rows[:, None] + t[n + 2] for n in (0, 3, 6))
    x, y = (torch.where(scale == 0, -2, each / scale) for each in (x, y))

    def read(y: Tensor, x: Tensor) -> Tensor:
        is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        pixels = images[owners, y.clamp(0, height - 1).long(), x.clamp(0, width - 1).long()]
        return pixels * is_inside[..., None]

    if nearest:
        return read(*(each.sign() * (each.abs() + 0.5).floor() for each in (y, x)))
    top, left = y.floor(), x.floor()
    down, across = (y - top)[..., None], (x - left)[..., None]
    upper, lower = (
        (1 - across) * read(row, left) + across * read(row, left + 1) for row in (top, top + 1)
    )
    return (1 - down) * upper + down * lower


def rgb_to_hsv(x: Tensor) -> Tensor:
    red, green, blue = (x[..., channel] for channel in range(3))
    top, spread = x.amax(-1), x.amax(-1) - x.amin(-1)
    hue = torch.where(green == top, blue - red + 2 * spread, red - green + 4 * spread)
    hue = divide_or_zero(torch.where(red == top, green - blue, hue), 6 * spread) % 1
    return torch.stack([hue, divide_or_zero(spread, top.clamp(min=0)), top], dim=-1)


def from_hue(hue: Tensor, top: Tensor, spread: Tensor) -> Tensor:
    """The colours with that hue and largest channel, and a smallest one that is `spread` less."""
    dips = 2 - abs(6 * hue - 3), abs(6 * hue - 2) - 1, abs(6 * hue - 4) - 1
    return torch.stack([top - spread * dip.clamp(0, 1) for dip in dips], dim=-1)


def hsv_to_rgb(x: Tensor) -> Tensor:
    return from_hue(x[..., 0], x[..., 2], x[..., 1] * x[..., 2])


def adjust_hue(x: Tensor, delta: Tensor) -> Tensor:
    return from_hue((rgb_to_hsv(x)[..., 0] + delta) % 1, x.amax(-1), x.amax(-1) - x.amin(-1))


def adjust_saturation(x: Tensor, scale: Tensor) -> Tensor:
    x = rgb_to_hsv(x)
    return from_hue(x[..., 0], x[..., 2], (x[..., 1] * scale).clamp(0, 1) * x[..., 2])
