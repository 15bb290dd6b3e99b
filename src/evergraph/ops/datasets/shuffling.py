"""Shuffling. With a seed, the order is the one that TensorFlow gives."""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from evergraph.graph import Operation, attr
from evergraph.ops.datasets.ordering import repeated
from evergraph.ops.datasets.source import (
    Cursor,
    Opener,
    Pass,
    Source,
    Stage,
    dataset_op,
    require,
    scalars,
)
from evergraph.ops.random.streams import Philox

_INPUTS = "input_dataset: variant, #buffer_size: int64, #seed: int64, #seed2: int64"
SHUFFLE = dataset_op(f"ShuffleDataset({_INPUTS})", reshuffle_each_iteration=attr.BOOL(True))
SHUFFLE_AND_REPEAT = dataset_op(f"ShuffleAndRepeatDataset({_INPUTS}, #count: int64)")

_FIRST_BLOCKS, _MOST_BLOCKS = 4, 2048


def random_words(seed: int, seed2: int) -> Iterator[int]:
    def chunks() -> Iterator[list[int]]:
        philox, start, count = Philox(seed % 2**64, seed2 % 2**64), 0, _FIRST_BLOCKS
        while True:
            yield philox.blocks(np.arange(start, start + count, dtype=np.uint64)).ravel().tolist()
            start, count = start + count, min(8 * count, _MOST_BLOCKS)

    return itertools.chain.from_iterable(chunks())


def seeds_for(run: Pass, op: Operation, seed: int, seed2: int) -> tuple[int, int]:
    scalars(seed=seed, seed2=seed2)
    return (seed, seed2) if seed or seed2 else (run.entropy, zlib.crc32(op.name.encode()))


class _Shuffling(Stage):
    def __init__(self, items: Cursor, capacity: int, words: Iterator[int]) -> None:
        self._items: Cursor | None = items
        self._capacity, self._words = capacity, words
        self._ring: list[Any] = []
        self._start = self._count = 0

    def _fill(self, items: Cursor) -> None:
        ring = self._ring
        for item in items:
            if len(ring) < self._capacity:
                ring.append(item)
            else:
                ring[(self._start + self._count) % self._capacity] = item
            self._count += 1
            if self._count == self._capacity:
                return
        self._items = None

    def __next__(self) -> Any:
        if self._items is not None:
            self._fill(self._items)
        ring, start, count = self._ring, self._start, self._count
        if not count:
            raise StopIteration
        index = (start + next(self._words) % count) % self._capacity
        item, ring[index] = ring[index], ring[start]
        ring[start] = None
        self._start, self._count = (start + 1) % self._capacity, count - 1
        return item


def _shuffled(source: Source, op: Operation, capacity: int, seeds: Any, epochs: str) -> Source:
    """Later `epochs` "restart" the numbers, "continue" them, or "reseed" from them."""
    scalars(buffer_size=capacity)
    require(capacity > 0, "buffer_size must be greater than zero.")

    def stage(opener: Opener, run: Pass) -> Cursor:
        words = random_words(*seeds_for(run, op, *seeds))
        if epochs != "restart":
            first = words
            words = run.remembered((op, epochs), lambda: first)
        if epochs == "reseed":
            words = random_words(next(words), next(words))
        return _Shuffling(opener(run), capacity, words)

    return source.reordered(stage, source.size)


@SHUFFLE.kernel
def _(
    source: Source, capacity: int, *seeds: int, op: Operation, reshuffle_each_iteration: bool
) -> Source:
    if not reshuffle_each_iteration:
        return _shuffled(source, op, capacity, seeds, "restart")
    # TensorFlow fuses a shuffle with a repeat right after it, and that draws other numbers.
    fused = _shuffled(source, op, capacity, seeds, "continue")
    return replace(_shuffled(source, op, capacity, seeds, "reseed"), repeating=fused)


@SHUFFLE_AND_REPEAT.kernel
def _(source: Source, capacity: int, seed: int, seed2: int, count: int, *, op: Operation) -> Source:
    return repeated(_shuffled(source, op, capacity, (seed, seed2), "continue"), count)
