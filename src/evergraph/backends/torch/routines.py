"""The IR's routines in torch.

Each takes its inputs, then its outputs, then its options. It either fills the outputs, or returns
what they are to hold. Of the options that fold a neighbour in, none is taken.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from evergraph.backends.torch.images import ROUTINES as ROUTINES, routine
from evergraph.ops.random.streams import Philox


@routine
def count(out: Tensor) -> None:
    torch.arange(len(out), out=out)


@routine
def uniform(state: Tensor, offset: Tensor, out: Tensor) -> Any:
    key, family, start = (word % 2**64 for word in state.tolist())
    source = Philox(key, family, (start + int(offset)) % 2**64)
    bits = source.blocks(np.arange(len(out) // 4, dtype=np.uint64))
    return [torch.from_numpy((bits & 0x7FFFFF | 0x3F800000).view(np.float32) - 1)]


@routine
def gather(table: Tensor, indices: Tensor, out: Tensor) -> None:
    torch.index_select(table, 1, indices, out=out.view(len(table), len(indices), table.shape[2]))


@routine
def set_rows(rows: Tensor, indices: Tensor, used: Tensor, table: Tensor) -> None:
    """Rows with one index all take the last of those in use, so that their order cannot matter."""
    places = torch.arange(len(indices), device=indices.device)
    last = places.new_full([len(table)], -1)
    last.scatter_reduce_(0, indices, torch.where(places < used, places, -1), "amax")
    table[indices] = rows[last[indices]]


@routine
def add_rows(rows: Tensor, targets: Tensor, table: Tensor) -> None:
    table.index_add_(0, targets.clamp(min=0), torch.where(targets[:, None] < 0, 0, rows))


@routine
def sum_rows(
    rows: Tensor, targets: Tensor, out: Tensor, sources: Any = None, weights: Any = None
) -> None:
    add_rows(rows if sources is None else rows[sources] * weights[:, None], targets, out.zero_())


@routine
def unique(values: Tensor, *outputs: Tensor) -> Any:
    """With no shape that depends on the data, so that a device need not be waited for."""
    ordered, order = values.sort(stable=True)
    firsts = torch.empty_like(order).scatter_(0, order, order[torch.searchsorted(ordered, ordered)])
    is_first = firsts == torch.arange(len(values), device=values.device)
    places = (is_first.cumsum(0) - 1)[firsts]
    return values.scatter(0, places, values), places, is_first.sum()


@routine
def matmul(a: Tensor, b: Tensor, out: Tensor) -> None:
    torch.matmul(a, b, out=out)


@routine
def matmul_sum(*operands: Tensor) -> None:
    matmul(torch.cat(operands[:-1:2], 1), torch.cat(operands[1::2]), operands[-1])
