"""Lays a tape's buffers out in one workspace, reusing the room of those that are done with."""

import bisect
import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch

from evergraph.backends.cpu.kernels.calls import Buffer, Call
from evergraph.ir.sizes import (
    hint,
    is_symbolic,
    larger,
    round_up,
)

_ALIGNMENT = 64
# Large buffers a whole number of pages apart would compete for the same cache sets.
_PAGE, _STAGGER = 4096, 5 * _ALIGNMENT


def _room_for(buffer: Buffer) -> Any:
    size = round_up(larger(buffer.nbytes, 1), _ALIGNMENT)
    return size + _STAGGER * (is_symbolic(size) or size % _PAGE == 0)


def lay_out(
    calls: Sequence[Call], outside: Collection[Buffer], once: int = 0
) -> tuple[dict[Buffer, Any], Any]:
    """Each buffer's offset, and the bytes that the workspace needs.

    What the first `once` calls write lasts to the end, since the others are repeated.
    """
    uses = [
        (*call.writes, *call.reads, *([call.when.buffer] if call.when else ())) for call in calls
    ]
    last_use = {
        buffer: index
        for index, used in enumerate(uses)
        for buffer in used
        if buffer.contents is None and buffer.holds is None and buffer not in outside
    }
    last_use |= {buffer: len(calls) for call in calls[:once] for buffer in call.writes}
    ending: dict[int, list[Buffer]] = defaultdict(list)
    for buffer, index in last_use.items():
        ending[index].append(buffer)
    places: dict[Buffer, int] = {}
    space, slots = _FreeSpace(), _Slots()
    for index, used in enumerate(uses):
        for buffer in used:
            if buffer in last_use and buffer not in places:
                room = _room_for(buffer)
                places[buffer] = slots.take(room) if is_symbolic(room) else space.take(room)
        for buffer in ending[index]:
            if is_symbolic(room := _room_for(buffer)):
                slots.give_back(places[buffer])
            else:
                space.give_back(places[buffer], room)
    starts = list(itertools.accumulate(slots.sizes, initial=space.top))
    for buffer, place in places.items():
        places[buffer] = starts[place] if is_symbolic(_room_for(buffer)) else place
    return places, starts[-1]


class _Slots:
    """For buffers of symbolic size. A slot is as large as the largest of those that use it."""

    def __init__(self) -> None:
        self.sizes: list[Any] = []
        self._free: list[int] = []  # The latest, which is likely to be in the cache, comes last.

    def take(self, size: Any) -> int:
        def misfit(slot: int) -> float:
            return abs(math.log2(max(hint(self.sizes[slot]), 1) / max(hint(size), 1)))

        slot = min(reversed(self._free), key=misfit, default=None)
        if slot is None or misfit(slot) > 2:
            self.sizes.append(size)
            return len(self.sizes) - 1
        self._free.remove(slot)
        self.sizes[slot] = larger(self.sizes[slot], size)
        return slot

    def give_back(self, slot: int) -> None:
        self._free.append(slot)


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
