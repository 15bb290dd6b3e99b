"""Sparse tensors, which are their indices, items and sizes; and the ids that they hold."""

import torch
import torch.nn.functional as F
from torch import Tensor

from evergraph.export.helpers.arrays import Sizes, reduce_segments, segment_count, shifted, unique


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


def dense_at(x: Tensor, indices: Tensor) -> Tensor:
    """The items at a sparse tensor's indices, of a dense one that is broadcast to its shape."""
    return x[tuple(indices[:, axis] % x.shape[axis] for axis in range(-x.ndim, 0))]


def add_up(indices: Tensor, items: Tensor, sizes: Sizes, least: Tensor) -> tuple[Tensor, Tensor]:
    """Sums the items that share an index, and drops the sums that are smaller than `least`."""
    order = ravel(indices, sizes).argsort()
    places, groups, counts = unique(ravel(indices[order], sizes))
    sums = reduce_segments(items[order], groups, len(places), "sum", 0)
    is_kept = (counts == 1) | ~(abs(sums) < least)
    return unravel(places[is_kept], sizes), sums[is_kept]


def sparse_softmax(indices: Tensor, items: Tensor, sizes: Sizes) -> Tensor:
    distinct, rows, _ = unique(ravel(indices, sizes[:-1]))
    items = (items - reduce_segments(items.detach(), rows, len(distinct), "amax", 0)[rows]).exp()
    return items / reduce_segments(items, rows, len(distinct), "sum", 0)[rows]


def sparse_reduce(indices: Tensor, items: Tensor, sizes: Sizes, how: str) -> Tensor:
    """A dense tensor of those sizes, which are 1 on the axes to reduce."""
    places = ravel(indices % torch.tensor(sizes, dtype=torch.int64, device=indices.device), sizes)
    return reduce_segments(items, places, filled_in([-1], sizes)[0], how, 0).reshape(sizes)


def dense_sets(x: Tensor) -> tuple[Tensor, Tensor]:
    """A dense tensor's indices and items."""
    return unravel(torch.arange(x.numel(), device=x.device), x.shape), x.flatten()


def combine_sets(
    a: tuple[Tensor, Tensor], b: tuple[Tensor, Tensor], sizes: Sizes, how: str
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row is a set. `a` and `b` are indices and items, and `sizes` lacks the last axis."""
    rows, items = ravel(torch.cat([a[0], b[0]]), sizes), torch.cat([a[1], b[1]]).long()
    order = items.argsort(stable=True)
    order = order[rows[order].argsort(stable=True)]
    rows, items = rows[order], items[order]
    is_first = (rows != shifted(rows, 0, -1)) | (items != shifted(items, 0, 0))
    is_last = shifted(is_first.long().flip(0), 0, 1).flip(0) > 0
    # Of equal items, those of `a` come first.
    in_a, in_b = order[is_first] < len(a[1]), order[is_last] >= len(a[1])
    choices = {"a-b": ~in_b, "b-a": ~in_a, "intersection": in_a & in_b, "union": in_a | in_b}
    rows, items = rows[is_first][choices[how]], items[is_first][choices[how]]
    steps = torch.arange(len(rows), device=rows.device)
    steps = steps - reduce_segments(steps, rows, segment_count(rows), "amin", 0)[rows]
    shape = torch.tensor([*sizes, segment_count(steps)], dtype=torch.int64, device=rows.device)
    return torch.cat([unravel(rows, sizes), steps[:, None]], dim=1), items, shape


def look_up(x: Tensor, keys: Tensor, values: Tensor, default: Tensor) -> Tensor:
    """A table whose keys are in order."""
    places = torch.searchsorted(keys, x.contiguous()).clamp(max=len(keys) - 1)
    return torch.where(keys[places] == x, values[places], default)


def hash_pair(state: Tensor, word: Tensor) -> Tensor:
    """TensorFlow's way to join two 64-bit fingerprints. The products wrap round."""
    factor = 0xC6A4A7935BD1E995 - 2**64

    def stirred(x: Tensor) -> Tensor:
        return x ^ (x // 2**47 & 0x1FFFF)

    state = (state ^ factor ^ stirred(word * factor) * factor) * factor
    return stirred(stirred(state) * factor)


def hash_crosses(
    columns: list[tuple[Tensor, Tensor]], batch: int, key: int, buckets: int
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row, the bucket of each way to pick one id a column, which is rows and their ids."""
    rows = torch.arange(batch, device=columns[0][0].device)
    hashes, places = torch.zeros_like(rows) + key, torch.zeros_like(rows)
    for owners, ids in columns:
        counts = reduce_segments(torch.ones_like(owners), owners, batch, "sum", 0)
        choices = torch.arange(segment_count(counts), device=rows.device)
        pairs = (choices < counts[rows][:, None]).nonzero()
        rows, old, new = rows[pairs[:, 0]], pairs[:, 0], pairs[:, 1]
        hashes = hash_pair(hashes[old], ids[(counts.cumsum(0) - counts)[rows] + new])
        places = places[old] * counts[rows] + new
    # The hashes are unsigned.
    hashes = (hashes % buckets + torch.where(hashes < 0, 2**64 % buckets - buckets, 0)) % buckets
    shape = torch.tensor([batch, segment_count(places)], dtype=torch.int64, device=rows.device)
    return torch.stack([rows, places], dim=1), hashes, shape
