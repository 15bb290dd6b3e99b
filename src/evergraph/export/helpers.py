"""Functions for what TensorFlow does and PyTorch does not. A written model gets a copy of each
that it calls, so they use nothing but `torch` and each other.

The ONNX writer runs them too, on tensors whose values and sizes are open. So, but for those that
it replaces, they branch and loop only on ranks and on their plain arguments.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Sizes = Sequence[int]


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


def fit(x: Tensor, size: Sizes) -> Tensor:
    """Crops the result of a transposed convolution to `size`, or pads it at the end."""
    sides: list[int] = []
    for have, want in zip(x.shape[2:], size):
        before = max(have - want, 0) // 2
        sides = [-before, want - have + before, *sides]
    return F.pad(x, sides)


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


def top_k(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Like `x.topk(k)`, but of equal items it takes the first."""
    values, places = x.sort(dim=-1, descending=True, stable=True)
    return values[..., :k], places[..., :k].int()


def never_empty(x: Tensor, axes: Sizes, highest: bool) -> Tensor:
    """PyTorch has no maximum or minimum of nothing. No axes stand for all."""
    if x.numel():
        return x
    if x.is_floating_point():
        value = torch.inf if highest else -torch.inf
    else:
        value = torch.iinfo(x.dtype).max if highest else torch.iinfo(x.dtype).min
    return torch.full_like(x.sum(tuple(axes), keepdim=True), value, dtype=x.dtype)


def one_hot(indices: Tensor, depth: int) -> Tensor:
    """Like `F.one_hot`, but an index that is out of range gives a row of False."""
    return indices[..., None] == torch.arange(depth, device=indices.device)


def select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Like `torch.where`, but a vector chooses whole rows."""
    return torch.where(condition[(..., *[None] * (x.ndim - condition.ndim))], x, y)


def divide_or_zero(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y == 0, 0, x / torch.where(y == 0, 1, y))


def fake_quantize(x: Tensor, low: Tensor, high: Tensor, first: int, last: int) -> Tensor:
    """Rounds to levels `first` to `last`, of which one is zero. Gradients pass straight through."""
    step = (high - low).detach() / (last - first)
    zero = torch.floor((first - divide_or_zero(low.detach(), step)).clamp(first, last) + 0.5)
    low, high = (
        (first - zero) * step + (low - low.detach()),
        (last - zero) * step + (high - high.detach()),
    )
    x = torch.clamp(x, low, high)
    rounded = torch.floor(divide_or_zero(x - low, step) + 0.5) * step + low
    return rounded.detach() + (x - x.detach())


def slice_end(start: int, length: int, size: int) -> int:
    """Where `tf.slice` stops. A length of -1 takes the rest."""
    return start + length + (length < 0) * (size + 1)


def linspace(start: Tensor, stop: Tensor, count: int) -> Tensor:
    return start + torch.arange(count, device=start.device) * ((stop - start) / max(count - 1, 1))


def truncated_normal(
    shape: Sizes, device: torch.device, dtype: torch.dtype = torch.float32
) -> Tensor:
    return torch.nn.init.trunc_normal_(torch.empty(shape, dtype=dtype, device=device))


def shifted(x: Tensor, axis: int, first: int) -> Tensor:
    """Moves the items one place along, for a sum or product that leaves each one's own out."""
    return F.pad(x.movedim(axis, -1), (1, -1), value=first).movedim(-1, axis)


def band_part(x: Tensor, below: int, above: int) -> Tensor:
    """Keeps that many diagonals on each side of the main one, or all if it is negative."""
    rows, columns = (torch.arange(size, device=x.device) for size in x.shape[-2:])
    gaps = rows[:, None] - columns
    is_kept = ((gaps <= below) | (below < 0)) & ((-gaps <= above) | (above < 0))
    return torch.where(is_kept, x, torch.zeros_like(x))


def diagonal(x: Tensor) -> Tensor:
    rows, columns = x.shape[-2:]
    return x.flatten(-2)[..., torch.arange(min(rows, columns), device=x.device) * (columns + 1)]


def cross(x: Tensor, y: Tensor) -> Tensor:
    return x.roll([-1], [-1]) * y.roll([1], [-1]) - x.roll([1], [-1]) * y.roll([-1], [-1])


def gather_batches(x: Tensor, indices: Tensor, axis: int, batch_axes: int) -> Tensor:
    """Gathers along `axis`, with separate indices for each place in the first `batch_axes`."""
    axis, picked = axis % x.ndim, indices.ndim - batch_axes
    rows = x.movedim(axis, batch_axes).flatten(0, batch_axes)
    starts = torch.arange(0, rows.shape[0], x.shape[axis], device=x.device)
    found = rows[starts.reshape([*x.shape[:batch_axes], *[1] * picked]) + indices]
    for _ in range(picked):
        found = found.movedim(batch_axes, axis + picked - 1)
    return found


def reverse_sequences(x: Tensor, lengths: Tensor, time_axis: int, batch_axis: int) -> Tensor:
    """Reverses the first `length` steps of each sequence, and leaves the padding where it is."""
    x = x.movedim((batch_axis, time_axis), (0, 1))
    rows, steps = (torch.arange(size, device=x.device) for size in x.shape[:2])
    steps = torch.where(steps < lengths[:, None], lengths[:, None] - 1 - steps, steps)
    return x[rows[:, None], steps].movedim((0, 1), (batch_axis, time_axis))


def segment_count(ids: Tensor) -> int:
    return int(F.pad(ids, (1, 0), value=-1).max()) + 1


def reduce_segments(x: Tensor, ids: Tensor, count: int, how: str, empty: float) -> Tensor:
    """Reduces the items that have the same id. Those with an id out of range are dropped."""
    x, ids = x.reshape([ids.numel(), *x.shape[ids.ndim :]]), ids.flatten().long()
    ids = torch.where((ids < 0) | (ids > count), count, ids).reshape([-1] + [1] * (x.ndim - 1))
    start = torch.full([count + 1, *x.shape[1:]], empty, dtype=x.dtype, device=x.device)
    return start.scatter_reduce(0, ids.expand(x.shape), x, how, include_self=False)[:count]


def segment_mean(x: Tensor, ids: Tensor, count: int, power: float = 1.0) -> Tensor:
    sizes = reduce_segments(torch.ones_like(x), ids, count, "sum", 0)
    return reduce_segments(x, ids, count, "sum", 0) / sizes.clamp(min=1) ** power


def stitch(indices: list[Tensor], parts: list[Tensor]) -> Tensor:
    """Puts each item of the parts at its index. Of several at one index, the last counts."""
    places = torch.cat([each.flatten() for each in indices])
    rows = [x.reshape([at.numel(), *x.shape[at.ndim :]]) for at, x in zip(indices, parts)]
    order = torch.arange(places.shape[0], device=places.device)
    return torch.cat(rows)[reduce_segments(order, places, segment_count(places), "amax", 0)]


def unique(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct items in the order that they first come, each item's place, and the counts."""
    items, places, counts = torch.unique(x, return_inverse=True, return_counts=True)
    everywhere = torch.arange(len(x), device=x.device)
    order = reduce_segments(everywhere, places, len(items), "amin", 0).argsort()
    return items[order], order.argsort()[places], counts[order]


def filled_in(sizes: Sizes, old: Sizes) -> list[int]:
    """The sizes of a reshape, with what -1 stands for."""
    total = given = 1
    for size in old:
        total = total * size
    for size in sizes:
        given = given * abs(size)
    return [size + (size < 0) * (1 + total // max(given, 1)) for size in sizes]


def ravel(indices: Tensor, sizes: Sizes) -> Tensor:
    """A sparse tensor's indices as places in the flattened tensor."""
    places = indices[:, 0]
    for axis in range(1, len(sizes)):
        places = places * sizes[axis] + indices[:, axis]
    return places


def unravel(places: Tensor, sizes: Sizes) -> Tensor:
    columns: list[Tensor] = []
    for size in sizes[:0:-1]:
        columns, places = [places % max(size, 1), *columns], places // max(size, 1)
    return torch.stack([places, *columns], dim=1)


def fill_empty_rows(
    indices: Tensor, items: Tensor, rows: int, default: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The filled sparse tensor, which rows were empty, and where each old item went."""
    is_empty = reduce_segments(torch.ones_like(indices[:, 0]), indices[:, 0], rows, "sum", 0) == 0
    added = F.pad(is_empty.nonzero(), (0, indices.shape[1] - 1))
    filled, items = torch.cat([indices, added]), torch.cat([items, default.expand(added.shape[0])])
    order = filled[:, 0].argsort(stable=True)
    return filled[order], items[order], is_empty, order.argsort()[: indices.shape[0]]


def decode_greedily(
    logits: Tensor, lengths: Tensor, merge_repeated: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The best CTC path through [time, batch, class] as a sparse tensor, and its cost."""
    best = logits.argmax(2).T
    is_inside = torch.arange(best.shape[1], device=best.device) < lengths[:, None]
    is_kept = is_inside & (best != logits.shape[2] - 1)
    if merge_repeated:
        is_kept = is_kept & (best != shifted(best, 1, -1))
    columns = is_kept.long().cumsum(1)
    indices = torch.stack([is_kept.nonzero()[:, 0], columns[is_kept] - 1], dim=1)
    shape = torch.stack([torch.ones_like(columns[:, 0]).sum(), columns.max()])
    cost = -torch.where(is_inside, logits.amax(2).T, 0).sum(1, keepdim=True)
    return indices, best[is_kept], shape, cost


def follow_parents(parents: Tensor, is_alive: Tensor) -> Tensor:
    """For each step, the beam that each of the last step's beams came through."""
    beams = [torch.arange(parents.shape[2], device=parents.device).expand(parents.shape[1:])]
    for step in range(len(parents) - 1, 0, -1):
        beams.append(torch.where(is_alive[step], parents[step].gather(1, beams[-1]), beams[-1]))
    return torch.stack(beams[::-1])


def gather_tree(words: Tensor, parents: Tensor, lengths: Tensor, end: Tensor) -> Tensor:
    """The whole sequences that a beam search found, as [time, batch, beam]."""
    is_alive = torch.arange(words.shape[0], device=words.device)[:, None, None] < lengths[:, None]
    words = torch.where(is_alive, words.gather(2, follow_parents(parents.long(), is_alive)), end)
    return torch.where((words == end).long().cumsum(0) > 0, end, words)


def put(items: Sequence[Tensor | None], index: int, value: Tensor) -> list[Tensor | None]:
    """A list with that item replaced or added. None stands for an item that is not written yet."""
    return [*items[:index], *[None] * (index - len(items)), value, *items[index + 1 :]]


def put_rows(items: Sequence[Tensor | None], x: Tensor) -> list[Tensor | None]:
    return [*x.unbind(), *items[len(x) :]]


def resized(items: Sequence[Tensor | None], count: int) -> list[Tensor | None]:
    return [*items[:count], *[None] * (count - len(items))]


def item(items: Sequence[Tensor | None], index: int, blank: Tensor | None = None) -> Tensor:
    """An item that was never written reads as zeros."""
    found = blank if items[index] is None else items[index]
    if found is None:
        return torch.zeros_like(next(each for each in items if each is not None))
    return found


def stacked(items: Sequence[Tensor | None], blank: Tensor | None = None) -> Tensor:
    if not items and blank is not None:
        return blank[None][:0]
    return torch.stack([item(items, index, blank) for index in range(len(items))])


def joined(items: Sequence[Tensor | None], blank: Tensor | None = None) -> Tensor:
    return torch.cat([each for each in (blank, *items) if each is not None])
