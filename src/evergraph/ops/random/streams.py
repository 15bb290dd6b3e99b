"""Seeds, and the streams of random bits that they name.

A seeded op reads Philox-4x32-10 (Salmon et al., 2011), laid out as TensorFlow lays it out, so that
the same seeds give the same numbers. The generator maps a 64-bit key and a 128-bit counter to a
block of four 32-bit words, and has no other state.
"""

import secrets
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from evergraph.graph import Operation, attr, get_default_graph
from evergraph.ops.context import Context

__all__ = ["get_seed", "set_random_seed"]

SEED_ATTRS: dict[str, Any] = {"seed": attr.INT(0), "seed2": attr.INT(0)}
LARGEST_SEED = 2**31 - 1
# A run moves the counter on by this much for each number that it gives, whatever it reads.
BLOCKS_PER_NUMBER = 256
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85

_WORD = 2**32 - 1
DEFAULT_GRAPH_SEED = 87654321
_STATELESS_KEY = 0x02461E29_3EC8F720
_SHORT_ROW, _STOCKED_ROWS = 4, 64
_FEW_BLOCKS = 8
_LOAN = 2**48 + 2**31 + 1  # Odd, so that loans that go round the counter never start alike.


def set_random_seed(seed: int | None) -> None:
    """Seeds the random ops that are built in the default graph from now on."""
    get_default_graph().seed = seed


def get_seed(op_seed: int | None) -> tuple[Any, Any]:
    """The two seeds for the next random op; Nones if neither it nor the graph is seeded."""
    graph = get_default_graph()
    if graph.seed is None and op_seed is None:
        return None, None
    first = DEFAULT_GRAPH_SEED if graph.seed is None else int(graph.seed) % LARGEST_SEED
    second = int(graph.version if op_seed is None else op_seed) % LARGEST_SEED
    # In an op's attributes two zeros mean that it has no seed.
    return (first, second) if first or second else (0, LARGEST_SEED)


def seed_attrs(op_seed: int | None) -> dict[str, Any]:
    return dict(zip(SEED_ATTRS, get_seed(op_seed)))


def _rounds(key: int, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, ...]:
    """Philox itself, on words held in Python ints or in uint64 arrays."""
    low, high = key & _WORD, key >> 32
    for _ in range(10):
        p, q = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ low, q & _WORD, (p >> 32) ^ d ^ high, p & _WORD
        low, high = (low + KEY_STEPS[0]) & _WORD, (high + KEY_STEPS[1]) & _WORD
    return a, b, c, d


class Philox(NamedTuple):
    """Blocks from the counter `(family << 64) + start` on."""

    key: int
    family: int
    start: int = 0
    # For several runs at once: how many blocks each reads, and how far apart they start.
    runs: tuple[int, int] | None = None

    def blocks(self, offsets: np.ndarray) -> np.ndarray:
        """A row of four uint32 for each uint64 offset."""
        key, family = self.key, (self.family & _WORD, self.family >> 32)
        if self.runs:
            run, offsets = np.divmod(offsets, np.uint64(self.runs[0]))
            offsets += run * np.uint64(self.runs[1])
        if len(offsets) <= _FEW_BLOCKS:
            counters = [(self.start + offset) % 2**64 for offset in offsets.tolist()]
            rows = [_rounds(key, n & _WORD, n >> 32, *family) for n in counters]
            return np.array(rows, np.uint32).reshape(-1, 4)
        counter = offsets + np.uint64(self.start)
        words = np.empty((len(offsets), 4), np.uint32)
        for column, word in enumerate(_rounds(key, counter & _WORD, counter >> 32, *family)):
            words[:, column] = word
        return words


class Noise:
    """Stands in for Philox where nobody can ask for the same numbers again. It is faster."""

    def __init__(self) -> None:
        self._bits = np.random.SFC64(secrets.randbits(128))

    def blocks(self, offsets: np.ndarray) -> np.ndarray:
        return np.asarray(self._bits.random_raw(2 * len(offsets))).view(np.uint32).reshape(-1, 4)


Source = Philox | Noise


class Stream:
    """One op's place in its random numbers, for as long as a session lasts.

    `key` is the op's `seed` and `family`, the counter's upper half, is its `seed2`. Both are drawn
    afresh for an op with no seed. A uniform op that gives n numbers takes `start = reserve(n *
    BLOCKS_PER_NUMBER)`. Its float32 number i is then the low 23 bits, as a fraction, of word i % 4
    of the block whose counter has the lower half `start + i // 4`.
    """

    def __init__(self, seed: int, seed2: int) -> None:
        self._noise = None if seed or seed2 else Noise()
        if self._noise:
            seed, seed2 = secrets.randbits(64), secrets.randbits(64)
        self.key, self.family = seed % 2**64, seed2 % 2**64
        self._next = 0
        self._reader, self._since = 0, 0  # The thread that drew last, and from where.
        self._stock: tuple[Any, Iterator[np.ndarray]] = None, iter(())
        self._lock = threading.Lock()

    def reserve(self, count: int) -> int:
        """The first of `count` counters that no other run will be given."""
        with self._lock:
            start, self._next = self._next, (self._next + count) % 2**64
            if self._reader != (reader := threading.get_ident()):
                self._reader, self._since = reader, start
        return start

    def borrow(self) -> int:
        """The first of as many counters as any run can use."""
        return self.reserve(_LOAN)

    def give_back(self, start: int, used: int) -> None:
        """Frees the rest of a loan, unless another run has drawn since."""
        with self._lock:
            if self._next == (start + _LOAN) % 2**64:
                self._next = (start + used) % 2**64

    @property
    def place(self) -> int:
        return self._next

    def undo(self, place: int) -> None:
        """Frees what this thread has drawn from `place` on, back to another thread's last draw."""
        with self._lock:
            if self._reader == threading.get_ident():
                self._next = min(place, self._since, key=lambda at: (self._next - at) % 2**64)

    def rewind(self) -> None:
        self._next = self._since = 0

    def source(self, count: int, runs: tuple[int, int] | None = None) -> Source:
        """Where a run reads up to `count` blocks."""
        return self._noise or Philox(self.key, self.family, self.reserve(count), runs)

    def next_row(self, count: int, kind: Any, rows: Callable[[int], np.ndarray]) -> np.ndarray:
        """One of `rows(n)`. With no seed, short rows of one `kind` are drawn many at a time."""
        if not self._noise or count > _SHORT_ROW:
            return rows(1)
        stocked, stock = self._stock
        if stocked != (count, kind) or (row := next(stock, None)) is None:
            row = next(stock := iter(rows(_STOCKED_ROWS)))
            self._stock = (count, kind), stock
        return row

    def generator(self) -> np.random.Generator:
        """For the distributions whose numbers need not be TensorFlow's own."""
        return np.random.default_rng(self.source(1).blocks(np.zeros(1, np.uint64))[0])


def stream_of(op: Operation, context: Context) -> Stream:
    return context.private(op, lambda: Stream(op.attrs["seed"], op.attrs["seed2"]))


def stateless_source(seed: list[int]) -> Philox:
    """The source for a stateless op's pair of seeds, which are scrambled first."""
    if not isinstance(seed, list) or len(seed) != 2:
        raise ValueError(f"seed must have shape [2], but is {seed}")
    first, second = (each % 2**64 for each in seed)
    a, b, c, d = _rounds(_STATELESS_KEY, first & _WORD, first >> 32, second & _WORD, second >> 32)
    return Philox(a | b << 32, c | d << 32)
