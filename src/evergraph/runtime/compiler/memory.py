"""Lays a tape's buffers out in one workspace, reusing the room of those that are done with."""

import bisect
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence

import torch

from evergraph.runtime.native.calls import Buffer, Call

_ALIGNMENT = 64
# Large buffers a whole number of pages apart would compete for the same cache sets.
_PAGE, _STAGGER = 4096, 5 * _ALIGNMENT


def _room_for(buffer: Buffer) -> int:
    size = max(1, -(-buffer.nbytes // _ALIGNMENT)) * _ALIGNMENT
    return size + _STAGGER * (size % _PAGE == 0)


def lay_out(calls: Sequence[Call], outside: Collection[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the bytes that the workspace needs."""
    last_use = {
        buffer: index
        for index, call in enumerate(calls)
        for buffer in (*call.reads, *call.writes)
        if buffer.contents is None and buffer not in outside
    }
    ending: dict[int, list[Buffer]] = defaultdict(list)
    for buffer, index in last_use.items():
        ending[index].append(buffer)
    offsets: dict[Buffer, int] = {}
    space = _FreeSpace()
    for index, call in enumerate(calls):
        for buffer in (*call.writes, *call.reads):
            if buffer in last_use and buffer not in offsets:
                offsets[buffer] = space.take(_room_for(buffer))
        for buffer in ending[index]:
            space.give_back(offsets[buffer], _room_for(buffer))
    return offsets, space.top


class _FreeSpace:
    def __init__(self) -> None:
        self.top = 0
        self._gaps: list[tuple[int, int]] = []  # Starts and ends, in order.

    def take(self, size: int) -> int:
        """The start of the tightest gap that is large enough."""
        gaps = self._gaps
        fits = [
            (end - start, index) for index, (start, end) in enumerate(gaps) if end - start >= size
        ]
        if not fits:
            start = gaps.pop()[0] if gaps and gaps[-1][1] == self.top else self.top
            self.top = start + size
            return start
        room, index = min(fits)
        start, end = gaps[index]
        gaps[index : index + 1] = [(start + size, end)] if room > size else []
        return start

    def give_back(self, start: int, size: int) -> None:
        gaps, end = self._gaps, start + size
        index = bisect.bisect(gaps, (start, end))
        if index < len(gaps) and gaps[index][0] == end:
            end = gaps.pop(index)[1]
        if index and gaps[index - 1][1] == start:
            index -= 1
            start = gaps.pop(index)[0]
        gaps.insert(index, (start, end))


class Workspace(threading.local):
    """One thread's scratch memory, which all the regions of a session share in turn."""

    memory: torch.Tensor | None = None
    size = -1
    address = 0

    def reserve(self, size: int) -> int:
        """The address of at least that many bytes. It changes only when the workspace grows."""
        if size > self.size:
            self.memory, self.size = None, -1
            room = size + size // 8  # Untouched pages cost nothing, and growing less often helps.
            self.memory = torch.empty(room + _ALIGNMENT, dtype=torch.uint8, device="cpu")
            self.size, self.address = room, self.memory.data_ptr()
        return self.address
