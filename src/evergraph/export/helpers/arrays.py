"""Arithmetic, gathers and segments."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Sizes = Sequence[int]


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
    return F.pad(x.movedim(axis, -1), (1, 0), value=first)[..., :-1].movedim(-1, axis)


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
