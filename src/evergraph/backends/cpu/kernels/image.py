"""A tape's memory: words of 8 bytes, and the native program that fills in those that are Sizes."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterable
from typing import Any

from evergraph.backends.cpu.kernels.writer import INT, POINTER, KernelWriter, generator
from evergraph.ir.sizes import Size, Symbols

_MULTIPLY_ADD, _QUOTIENT, _MAX, _MIN = range(4)
_OPERATIONS = {"quotient": _QUOTIENT, "max": _MAX, "min": _MIN}
_WORD = (1 << 64) - 1


class Image:
    """An instruction is an operation, then the places of its result and of three operands."""

    def __init__(self, symbols: Symbols) -> None:
        self.words: list[int] = []
        self.instructions: list[int] = []
        self._symbols = symbols
        self._places: dict[Any, int] = {}
        self._atoms: list[int] = []

    def add_symbols(self) -> int:
        """The place of the first symbol's value."""
        start = self.extend([0] * len(self._symbols.symbols))
        self._atoms = list(range(start, len(self.words)))
        return start

    def extend(self, values: Iterable[Any]) -> int:
        """Adds ints and Sizes side by side, and gives the place of the first."""
        values, start = list(values), len(self.words)
        self.words += [0 if type(each) is Size else each & _WORD for each in values]
        for place, value in enumerate(values, start):
            if type(value) is Size:
                copy = self.place_of(value), self.place_of(1), self.place_of(0)
                self.instructions += (_MULTIPLY_ADD, place, *copy)
        return start

    def _computed(self, operation: int, *operands: int) -> int:
        key = operation, *operands
        if key not in self._places:
            self._places[key] = self.extend([0])
            self.instructions += (operation, self._places[key], *operands)
        return self._places[key]

    def place_of(self, value: Any) -> int:
        if value not in self._places:
            place = self._polynomial(value) if type(value) is Size else self.extend([value])
            self._places[value] = place
        return self._places[value]

    def _atom(self, number: int) -> int:
        while len(self._atoms) <= number:  # In order, so that nothing recurses far.
            operation, operands, *_ = self._symbols.atoms[len(self._atoms)]
            places = map(self.place_of, (*operands, 0))
            self._atoms.append(self._computed(_OPERATIONS[operation], *places))
        return self._atoms[number]

    def _polynomial(self, size: Size) -> int:
        total = zero = self.place_of(0)
        for atoms, factor in size.terms:
            product, *others = list(map(self._atom, atoms)) or [self.place_of(1)]
            for other in others:
                product = self._computed(_MULTIPLY_ADD, product, other, zero)
            total = self._computed(_MULTIPLY_ADD, product, self.place_of(factor), total)
        return total

    def add_guards(self) -> int:
        """The place of a word that is negative if any guard fails."""
        least = zero = self.place_of(0)
        for size, relation in list(self._symbols.guards):
            margin = self.place_of(size)
            if relation != ">=":
                distance = self._computed(_MAX, margin, self.place_of(-size), zero)
                scale, shift = map(self.place_of, (-1, 0) if relation == "==" else (1, -1))
                margin = self._computed(_MULTIPLY_ADD, distance, scale, shift)
            least = self._computed(_MIN, least, margin, zero)
        return least


@generator
def _interpreter() -> KernelWriter:
    f = KernelWriter("sizes", [POINTER, POINTER, INT])
    words, instructions, count = f.parameters
    with f.loop(0, count, 5) as at:
        operation, target, *places = (f.word(instructions, at + i) for i in range(5))
        a, b, c = (f.word(words, place) for place in places)
        extreme = f.select(operation.equals(_MAX), f.maximum(a, b), f.minimum(a, b))
        result = f.variable(f.select(operation.equals(_MULTIPLY_ADD), a * b + c, extreme))
        with f.when(operation.equals(_QUOTIENT)):
            divisor = f.maximum(b, 1)
            result.set(f.select(a < 0, -1 - (-1 - a) // divisor, a // divisor))
        f.store(f.word_address(words, target), result.get())
    return f


@functools.cache
def interpreter() -> Callable[[int, int, int], None]:
    """Takes the addresses of the words and of the instructions, and the instructions' length."""
    signature = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    return signature(_interpreter().address)
