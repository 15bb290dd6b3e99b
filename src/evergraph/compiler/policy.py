"""When compiling pays, which sizes become symbols, and what is kept.

It goes by counts and static sizes and never by the clock, because compiled sums round differently,
and a seeded program must give the same numbers every time.
"""

import math
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import torch

from evergraph.compiler.lowering import LIBRARY_OPS
from evergraph.ir.sizes import SMALLEST_SYMBOL, Symbols
from evergraph.runtime import heap
from evergraph.runtime.program import Kind, Program

# What code is compiled for: nested tuples, in which each `torch.Size` holds numbers that may
# become symbols. Everything else must be equal. The first item is never looked into.
Key = tuple[Any, ...]

_USUAL_WAIT, _COSTLY_WAIT = 20, 100
_FEW_KEYS = 8
_MOST_COUNTED = 1024
_MOST_VARIANTS = 64
_MOST_CONSTANT_BYTES = 64 << 20  # Beyond those of the newest variant.

# Rough costs in microseconds, and guesses at what only a run can tell.
_PLAIN_STEP, _PLAIN_ELEMENT = 5, 0.001
_LIBRARY_WEIGHT = 10
_HEAVY_RUN = 2000
_UNKNOWN_SIZE, _UNKNOWN_TRIPS = 32, 30


class Pace(NamedTuple):
    """Counted in plain runs, or in a loop's turns."""

    first: int  # Before anything is compiled.
    later: int  # With one key, before it is compiled beside others.
    fixed_keys: int = 2  # Symbols wait until more keys than this have been seen.
    share: float = 0  # Of all plain runs, that the first key to be compiled must have had.


AT_ONCE = Pace(1, 1, 1)
TURNS = Pace(64, 16)
DUE = 1 << 40  # As many runs as any pace waits for.


def _extent(program: Program) -> tuple[int, int]:
    """The steps that a run takes, and the elements that they make."""
    steps = elements = 0
    for step in program.steps:
        for block in step.programs:
            trips = _UNKNOWN_TRIPS if step.kind is Kind.WHILE else 1
            inner = _extent(block)
            steps, elements = steps + trips * inner[0], elements + trips * inner[1]
        if step.kind in (Kind.KERNEL, Kind.WRITE, Kind.INSPECT):
            steps += 1
            weight = _LIBRARY_WEIGHT if step.op.type in LIBRARY_OPS else 1
            for output in step.op.outputs:
                sizes = output.shape.sizes or ()
                elements += weight * math.prod(_UNKNOWN_SIZE if n is None else n for n in sizes)
    return steps, elements


def pace_of(program: Program, unrolls: bool, may_vary: bool) -> Pace:
    steps, elements = _extent(program)
    # Unrolling is slow, and gains little on loops that are compiled turn by turn.
    later, share = (_COSTLY_WAIT, 0.7) if unrolls else (2, 0)
    if steps * _PLAIN_STEP + elements * _PLAIN_ELEMENT < _HEAVY_RUN:
        return Pace(_USUAL_WAIT, later, share=share)
    # A training step is sure to be run again. An initializer is not.
    trains = any(step.op.definition.trains for step in program.steps)
    return Pace(1 if trains and not (unrolls and may_vary) else 2, later, share=share)


class Compiled(Protocol):
    constants: dict[int, int]  # The bytes at each address.

    def sized(self, values: tuple[int, ...]) -> Any: ...


class _Variant(NamedTuple):
    compiled: Compiled
    # For each of a key's numbers, its place among the symbols' values followed by `fixed`.
    places: list[int]
    fixed: tuple[int, ...]
    sources: list[int]  # For each symbol, a number that gives its value.

    def fit(self, numbers: list[int]) -> Any:
        values = tuple([numbers[source] for source in self.sources])
        expected = list(map((values + self.fixed).__getitem__, self.places))
        return self.compiled.sized(values) if expected == numbers else None


class _Family:
    """The keys that differ only in their numbers."""

    def __init__(self, numbers: list[int]) -> None:
        self.variants: list[_Variant] = []
        self.keys = self.misses = 0
        self._first = numbers
        self._varies = [False] * len(numbers)
        self._classes = [0] * len(numbers)  # Numbers that have always been equal share one.

    def observe(self, numbers: list[int]) -> None:
        names: dict[tuple[int, int], int] = {}
        self._classes = [names.setdefault(x, len(names)) for x in zip(self._classes, numbers)]
        self._varies = [v or a != b for v, a, b in zip(self._varies, self._first, numbers)]
        self.keys += 1

    def symbols_for(self, numbers: list[int]) -> list[int | None]:
        """For each number, the first one that is always equal to it, or None if it stays fixed."""
        firsts: dict[int, int] = {}
        return [
            firsts.setdefault(kind, place) if varies and n >= SMALLEST_SYMBOL else None
            for place, (n, kind, varies) in enumerate(zip(numbers, self._classes, self._varies))
        ]


class Variants:
    """The code compiled for one region or loop, and the counts that say when to compile more.

    `build(key, symbols)` compiles for a key whose numbers may be symbols, or gives None.
    """

    def __init__(self, pace: Pace, takes_symbols: bool) -> None:
        self._pace, self._takes_symbols = pace, takes_symbols
        self.recent: dict[Key, Any] = {}  # What `find` gave, for the callers' fast path.
        self._families: dict[Hashable, _Family] = {}
        self._kept: list[tuple[_Family, _Variant]] = []
        self._misses: Counter[Key] = Counter()
        self._total = self._attempts = 0
        self.keys_vary = False
        self._lock = threading.RLock()

    def find(
        self, key: Key, build: Callable[[Key, Symbols], Compiled | None], runs: int = 1
    ) -> Any:
        """Code sized for the key, or None. `runs` is how many plain ones this call stands for."""
        with self._lock:
            if key in self.recent:
                return self.recent[key]
            numbers: list[int] = []
            form = key[0], _form(key[1:], numbers)
            if (family := self._families.get(form)) is None:
                self._forget_if_crowded()
                family = self._families[form] = _Family(numbers)
            found = next(filter(None, (each.fit(numbers) for each in family.variants[::-1])), None)
            if found is None:
                if not self._is_due(key, family, numbers, runs):
                    return None
                with heap.collector_paused():
                    found = self._compile(key, family, numbers, build)
            if len(self.recent) >= _MOST_COUNTED:
                self.recent.clear()
            if found is not None:
                self.recent[key] = found
            return found

    @property
    def is_outrun(self) -> bool:
        """Whether new keys keep coming that no code serves."""
        return self.keys_vary and (not self._takes_symbols or self._attempts > _FEW_KEYS)

    def refuse(self, key: Key) -> None:
        self._misses[key] = -(2**62)

    def prefer_fixed_sizes(self) -> bool:
        """After a trace that could not use symbols: whether few enough keys recur to do without."""
        if self.keys_vary:
            return False
        self._pace = self._pace._replace(fixed_keys=_FEW_KEYS)
        self._attempts -= 1
        return True

    def forgo_symbols(self) -> None:
        self._takes_symbols = False

    def _forget_if_crowded(self) -> None:
        if len(self._families) >= _MOST_COUNTED:
            self._families = {f: each for f, each in self._families.items() if each.variants}

    def _uses_symbols(self, family: _Family) -> bool:
        return self._takes_symbols and family.keys > self._pace.fixed_keys

    def _is_due(self, key: Key, family: _Family, numbers: list[int], runs: int) -> bool:
        first, later, _, share = self._pace
        if key not in self._misses:
            family.observe(numbers)
            if len(self._misses) >= _MOST_COUNTED:
                self._misses = Counter(dict(self._misses.most_common(2 * _FEW_KEYS)))
        self._misses[key] += runs
        family.misses += runs
        self._total = min(self._total + runs, DUE)
        self.keys_vary |= len(self._misses) > _FEW_KEYS
        if self._total < first or self._misses[key] < 0:
            return False
        if first == later == 1:
            return True
        # Ever longer waits bound the cost of traces whose guards keep failing.
        patience = 1 << self._attempts // 4
        if self._uses_symbols(family):
            return family.misses >= max(first, later) * patience
        if self.keys_vary:
            return self._misses[key] >= max(later, _USUAL_WAIT) * min(patience, 8)
        if self._kept:
            return self._misses[key] >= later
        return self._misses[key] >= max(min(first, later), share * self._total)

    def _compile(self, key: Key, family: _Family, numbers: list[int], build: Any) -> Any:
        family.misses = self._misses[key] = 0
        firsts = (
            family.symbols_for(numbers) if self._uses_symbols(family) else [None] * len(numbers)
        )
        sources = sorted({first for first in firsts if first is not None})
        fixed = tuple(dict.fromkeys(n for n, first in zip(numbers, firsts) if first is None))
        places = [
            len(sources) + fixed.index(n) if first is None else sources.index(first)
            for n, first in zip(numbers, firsts)
        ]
        symbols = Symbols([numbers[source] for source in sources])
        for symbol in symbols.symbols:
            # Algorithms are chosen for the hint, and suit only sizes of its class.
            symbols.assume_between(symbol, symbol.hint // 16, max(64, 4 * symbol.hint))
        sizes = (*symbols.symbols, *fixed)
        described = key[0], *_with_numbers(key[1:], map(sizes.__getitem__, places))
        compiled = build(described, symbols)
        self._attempts += 1
        if compiled is None:
            return None
        family.variants.append(variant := _Variant(compiled, places, fixed, sources))
        self._kept.append((family, variant))
        self._evict()
        return variant.fit(numbers)

    def _evict(self) -> None:
        newest = self._kept[-1][1].compiled.constants
        while len(self._kept) > 1:
            tables = {k: n for _, each in self._kept for k, n in each.compiled.constants.items()}
            held = sum(size for address, size in tables.items() if address not in newest)
            if held <= _MOST_CONSTANT_BYTES and len(self._kept) <= _MOST_VARIANTS:
                return
            del self._kept.pop(0)[0].variants[0]
            self.recent.clear()


def _form(part: Any, numbers: list[int]) -> Hashable:
    if type(part) is torch.Size:
        numbers += part
        return (None, len(part))
    return tuple([_form(each, numbers) for each in part]) if type(part) is tuple else part


def _with_numbers(part: Sequence[Any], numbers: Iterator[Any]) -> Any:
    if type(part) is torch.Size:
        return tuple([next(numbers) for _ in part])
    return tuple([_with_numbers(each, numbers) for each in part]) if type(part) is tuple else part
