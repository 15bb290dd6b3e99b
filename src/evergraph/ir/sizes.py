"""Sizes that are known only when a run starts: expressions in symbols.

A `Size` stands wherever an int can. It carries a *hint*, its value in the run that is being traced.
Comparing it gives the answer for the hint and records a *guard*, so code written for ints stays
right: what it compiles is used only for sizes that would have taken the same path.

Each guard narrows the sizes that the code serves. So a choice that is right either way is made on
`hint(size)`, a shortcut is taken only if `same` or `exact_quotient` proves it, and `larger` and
`smaller` stand for `max` and `min`.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from evergraph.ir.refusals import NeedsFixedSize

# A polynomial. Each term is a product of atoms, given by their numbers, and a coefficient.
Terms = tuple[tuple[tuple[int, ...], int], ...]
SMALLEST_SYMBOL = 2  # Zero and one change what broadcasting and reducing mean.

RELATIONS: dict[str, Callable[[int, int], bool]] = {
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_ATOMS: dict[str, Callable[[int, int], int]] = {
    "quotient": lambda number, divisor: number // max(divisor, 1),
    "max": max,
    "min": min,
}


class Atom(NamedTuple):
    """A symbol, or what a polynomial cannot express."""

    operation: str
    operands: tuple[Any, ...]
    hint: int
    least: float


class Guard(NamedTuple):
    """`size` stands in this relation to zero."""

    size: Size
    relation: str


class Symbols:
    """One trace's symbols, the expressions made of them, and what the trace assumed of those."""

    def __init__(self, hints: Sequence[int] = ()) -> None:
        self.atoms = [Atom("symbol", (), each, SMALLEST_SYMBOL) for each in hints]
        self.guards: dict[Guard, None] = {}
        self.lacked_a_number = False
        self._sizes: dict[Terms, Size] = {}
        self._results: dict[Any, Any] = {}
        self.symbols = [self._size({(number,): 1}) for number in range(len(hints))]
        for symbol in self.symbols:
            self.guards[Guard(symbol - SMALLEST_SYMBOL, ">=")] = None

    def _size(self, polynomial: dict[tuple[int, ...], int]) -> Any:
        """Equal polynomials are one object, and a constant one is an int."""
        terms = tuple(sorted([term for term in polynomial.items() if term[1]], key=_rank))
        if not terms or not terms[-1][0]:
            return terms[0][1] if terms else 0
        if terms not in self._sizes:
            self._sizes[terms] = Size(self, terms)
        return self._sizes[terms]

    def apply(self, operation: Callable[..., Any], left: Any, right: Any) -> Any:
        key = operation, left, right
        if (result := self._results.get(key)) is None:
            result = self._results[key] = operation(self, left, right)
        return result

    def add(self, left: Any, right: Any, sign: int = 1) -> Any:
        total = dict(_terms(left))
        for atoms, factor in _terms(right):
            total[atoms] = total.get(atoms, 0) + sign * factor
        return self._size(total)

    def subtract(self, left: Any, right: Any) -> Any:
        return self.add(left, right, -1)

    def multiply(self, left: Any, right: Any) -> Any:
        total: dict[tuple[int, ...], int] = {}
        for first, a in _terms(left):
            for second, b in _terms(right):
                atoms = tuple(sorted(first + second))
                total[atoms] = total.get(atoms, 0) + a * b
        return self._size(total)

    def divide_exactly(self, left: Any, right: Any) -> Any:
        """Long division. Gives NotImplemented if something is left over."""
        quotient, (divisor, b) = 0, _terms(right)[-1]
        while not same(left, 0):
            atoms, a = _terms(left)[-1]
            rest = list(atoms)
            for atom in divisor:
                if atom not in rest:
                    return NotImplemented
                rest.remove(atom)
            if a % b:
                return NotImplemented
            term = self._size({tuple(rest): a // b})
            quotient, left = quotient + term, left - term * right
        return quotient

    def floor_divide(self, left: Any, right: Any) -> Any:
        if not right > 0:
            if not right:
                raise ValueError("Integer division by zero")
            return -left // -right
        if (exact := self.apply(Symbols.divide_exactly, left, right)) is not NotImplemented:
            return exact
        whole = 0
        if type(right) is int:
            if _terms(left)[-1][1] < 0:  # The two ways to round up come to one form.
                return -((right - 1 - left) // right)
            whole = self._size(
                {atoms: n // right for atoms, n in _terms(left) if not atoms or not n % right}
            )
            left -= whole * right
            if type(left) is int:
                return whole
        least = (
            -math.inf if _least(left) < 0 else _least(left) // right if type(right) is int else 0
        )
        least = max(least, 1) if _least(left - right) >= 0 else least
        return whole + self._atom("quotient", left, right, least)

    def larger(self, left: Any, right: Any) -> Any:
        if _least(left - right) >= 0 or _least(right - left) >= 0:
            return left if _least(left - right) >= 0 else right
        return self._atom("max", left, right, max(_least(left), _least(right)))

    def smaller(self, left: Any, right: Any) -> Any:
        if _least(left - right) >= 0 or _least(right - left) >= 0:
            return right if _least(left - right) >= 0 else left
        return self._atom("min", left, right, min(_least(left), _least(right)))

    def _atom(self, operation: str, left: Any, right: Any, least: float) -> Size:
        key = operation, left, right
        if key not in self._results:
            value = _ATOMS[operation](hint(left), hint(right))
            self.atoms.append(Atom(operation, (left, right), value, least))
            self._results[key] = self._size({(len(self.atoms) - 1,): 1})
        return self._results[key]

    def assume_between(self, size: Size, low: int, high: int) -> None:
        self.is_natural(size - low)
        self.is_natural(high - size)

    def is_natural(self, size: Any) -> bool:
        """`size >= 0`."""
        holds = hint(size) >= 0
        claim = size if holds else -1 - size
        if _least(claim) < 0:
            self.guards[Guard(claim, ">=")] = None
        return holds

    def is_zero(self, size: Any) -> bool:
        holds = hint(size) == 0
        if type(size) is Size and size.least <= 0 and _least(-size) <= 0:
            self.guards[Guard(size, "==" if holds else "!=")] = None
        return holds

    def evaluator(self, values: Sequence[int]) -> Callable[[Any], int] | None:
        """What works out any size from the symbols' values. None if those fail a guard."""
        known = list(values)

        def value(size: Any) -> int:
            return sum(n * math.prod([known[a] for a in atoms]) for atoms, n in _terms(size))

        for operation, operands, *_ in self.atoms[len(values) :]:
            known.append(_ATOMS[operation](*map(value, operands)))
        holds = all(RELATIONS[relation](value(size), 0) for size, relation in self.guards)
        return value if holds else None


def _rank(term: tuple[tuple[int, ...], int]) -> Any:
    return len(term[0]), term[0]


def _terms(size: Any) -> Terms:
    return size.terms if type(size) is Size else (((), size),)


def _least(size: Any) -> float:
    return size.least if type(size) is Size else size


def _arithmetic(operation: Callable[..., Any], swap: bool = False) -> Callable[..., Any]:
    def method(self: Size, other: Any) -> Any:
        if type(other) is not Size and type(other) is not int:
            if not hasattr(other, "__index__"):
                return NotImplemented
            other = operator.index(other)
        return self.symbols.apply(operation, *((other, self) if swap else (self, other)))

    return method


class Size:
    __slots__ = ("hint", "least", "symbols", "terms")
    __array_ufunc__ = None  # NumPy's integers then leave their operators to this class.

    def __init__(self, symbols: Symbols, terms: Terms) -> None:
        self.symbols, self.terms = symbols, terms
        self.hint: int = 0
        self.least: float = 0
        for numbers, factor in terms:
            atoms = [symbols.atoms[number] for number in numbers]
            self.hint += factor * math.prod([atom.hint for atom in atoms])
            grows = not atoms or factor > 0 and all(atom.least >= 0 for atom in atoms)
            self.least += factor * math.prod([a.least for a in atoms]) if grows else -math.inf

    __add__ = __radd__ = _arithmetic(Symbols.add)
    __mul__ = __rmul__ = _arithmetic(Symbols.multiply)
    __sub__, __rsub__ = _arithmetic(Symbols.subtract), _arithmetic(Symbols.subtract, swap=True)
    __floordiv__ = _arithmetic(Symbols.floor_divide)
    __rfloordiv__ = _arithmetic(Symbols.floor_divide, swap=True)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __neg__(self) -> Size:
        return 0 - self

    def __abs__(self) -> Size:
        return self if self >= 0 else -self

    def __ge__(self, other: Any) -> bool:
        return self.symbols.is_natural(self - other)

    def __le__(self, other: Any) -> bool:
        return self.symbols.is_natural(other - self)

    def __lt__(self, other: Any) -> bool:
        return not self >= other

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __eq__(self, other: Any) -> bool:
        return hasattr(other, "__index__") and self.symbols.is_zero(self - other)

    def __bool__(self) -> bool:
        return not self.symbols.is_zero(self)

    __hash__ = object.__hash__  # So finding one in a dict assumes nothing.

    def __index__(self) -> int:
        self.symbols.lacked_a_number = True  # NumPy and torch may hide the exception.
        raise NeedsFixedSize()

    def __repr__(self) -> str:
        def atom(number: int) -> str:
            operation, operands, *_ = self.symbols.atoms[number]
            if operation == "quotient":
                return "({}//{})".format(*(f"({x})" if _is_sum(x) else x for x in operands))
            return f"{operation}{operands}".replace(" ", "") if operands else f"s{number}"

        parts = (
            "*".join([str(factor)] * (factor != 1 or not atoms) + list(map(atom, atoms)))
            for atoms, factor in self.terms[::-1]
        )
        return "+".join(parts).replace("-1*", "-").replace("+-", "-")


def _is_sum(size: Any) -> bool:
    return len(_terms(size)) > 1


def hint(size: Any) -> int:
    return size.hint if type(size) is Size else size


def hints(sizes: Iterable[Any]) -> tuple[int, ...]:
    return tuple(map(hint, sizes))


def is_symbolic(*sizes: Any) -> bool:
    return Size in map(type, sizes)


def same(left: Any, right: Any) -> bool:
    """Whether they are equal whatever the symbols are."""
    return left is right or (type(left) is not Size and type(right) is not Size and left == right)


def all_same(left: Sequence[Any], right: Sequence[Any]) -> bool:
    return len(left) == len(right) and all(map(same, left, right))


def exact_quotient(number: Any, divisor: Any) -> Any:
    """`number // divisor` if nothing is left over whatever the symbols are, and otherwise None."""
    if type(number) is not Size and type(divisor) is not Size:
        return None if number % divisor else number // divisor
    result = _with_symbols(Symbols.divide_exactly, None, number, divisor)
    return None if result is NotImplemented else result


def _with_symbols(operation: Callable[..., Any], plain: Any, left: Any, right: Any) -> Any:
    symbolic = left if type(left) is Size else right
    return (
        symbolic.symbols.apply(operation, left, right)
        if type(symbolic) is Size
        else plain(left, right)
    )


larger = functools.partial(_with_symbols, Symbols.larger, max)
smaller = functools.partial(_with_symbols, Symbols.smaller, min)


def ceil_divide(number: Any, divisor: Any) -> Any:
    return (number + divisor - 1) // divisor


def round_up(number: Any, multiple: Any) -> Any:
    return ceil_divide(number, multiple) * multiple


def settled(shape: Iterable[Any]) -> tuple[Any, ...]:
    """The shape with ints for the sizes that are too small for a symbol."""
    return tuple(
        n.hint if type(n) is Size and n.hint < SMALLEST_SYMBOL and n == n.hint else n for n in shape
    )
