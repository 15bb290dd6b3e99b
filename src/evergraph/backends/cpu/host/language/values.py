"""What a kernel's numbers and arrays are while it is translated: using one writes code."""

import functools
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evergraph.backends.cpu.host.language.code import HEAD, WORD, Code

BOOL, INT, SINGLE, DOUBLE = _TYPES = "i1", "i64", "float", "double"
_SUFFIXES = {INT: "i64", SINGLE: "f32", DOUBLE: "f64"}
_BYTE = np.dtype(np.uint8)
_IS_BYTES = 1 << 27  # A flag of Python's types.
_OUTSIDE = "An index is out of range"


def as_number(code: Code, value: Any, type: str | None = None) -> "Number":
    """A Python number as a constant, or a Number converted."""
    if isinstance(value, Number):
        return value.to(type or value.type)
    type = type or (BOOL if isinstance(value, bool) else INT if isinstance(value, int) else DOUBLE)
    if type in (BOOL, INT):
        return Number(code, type, str(bool(value) + 0 if type == BOOL else int(value) % 2**64))
    rounded = float(np.float32(value)) if type == SINGLE else value
    return Number(code, type, "0x" + struct.pack(">d", rounded).hex())


def alike(*values: Any, least: str = BOOL) -> list["Number"]:
    """In the widest of their types. A Python number takes the type of the others, as in NumPy."""
    numbers = [each for each in values if isinstance(each, Number)]
    type = max([least, *(each.type for each in numbers)], key=_TYPES.index)
    if type in (BOOL, INT):
        kinds = {each.__class__ for each in values}
        type = DOUBLE if float in kinds else INT if int in kinds else type
    return [as_number(numbers[0].code, each, type) for each in values]


def _operator(whole: str, real: str, least: str = INT) -> Callable[..., "Number"]:
    def apply(left: Any, right: Any) -> "Number":
        left, right = alike(left, right, least=least)
        opcode = real if left.is_real else whole
        if opcode in ("udiv", "urem"):
            left.code.require((right != 0).name, "Division by zero")
        elif opcode in ("shl", "lshr"):
            right &= 63
        type = BOOL if "cmp" in opcode else left.type
        return Number(left.code, type, left.code.value(f"{opcode} {left}, {right.name}"))

    return apply


def _both_ways(*how: str) -> tuple[Any, Any]:
    apply = _operator(*how)
    return apply, lambda right, left: apply(left, right)


class Number:
    """Integers have 64 bits and wrap around. `>>`, `//` and `%` take them as unsigned."""

    def __init__(self, code: Code, type: str, name: str, below: tuple[str, ...] = ()) -> None:
        self.code, self.type, self.name = code, type, name
        self.below = below  # The sizes that it is known to be an index for.
        self.is_real = type in (SINGLE, DOUBLE)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("Only a native function can branch on a kernel's number.")

    @property
    def dtype(self) -> str:
        return self.type

    def to(self, type: str) -> "Number":
        if type == self.type:
            return self
        if type == BOOL:
            return self != 0
        if type == INT and self.is_real:
            name = f"fptosi.sat.i64.{_SUFFIXES[self.type]}"
            return Number(self.code, INT, self.code.intrinsic(name, INT, str(self)))
        opcode = {
            BOOL: "zext" if type == INT else "uitofp", INT: "sitofp",
            SINGLE: "fpext", DOUBLE: "fptrunc",
        }[self.type]  # fmt: skip
        return Number(self.code, type, self.code.value(f"{opcode} {self} to {type}"))

    __add__, __radd__ = _both_ways("add", "fadd")
    __sub__, __rsub__ = _both_ways("sub", "fsub")
    __mul__, __rmul__ = _both_ways("mul", "fmul")
    __truediv__, __rtruediv__ = _both_ways("", "fdiv", SINGLE)
    __floordiv__, __rfloordiv__ = _both_ways("udiv", "")
    __mod__, __rmod__ = _both_ways("urem", "")
    __and__, __rand__ = _both_ways("and", "", BOOL)
    __or__, __ror__ = _both_ways("or", "", BOOL)
    __xor__, __rxor__ = _both_ways("xor", "", BOOL)
    __lshift__, __rlshift__ = _both_ways("shl", "")
    __rshift__, __rrshift__ = _both_ways("lshr", "")
    __lt__, __gt__ = _both_ways("icmp slt", "fcmp olt")
    __le__, __ge__ = _both_ways("icmp sle", "fcmp ole")
    __eq__, __ne__ = _operator("icmp eq", "fcmp oeq"), _operator("icmp ne", "fcmp une")  # type: ignore[assignment]

    def __neg__(self) -> "Number":
        return self * -1

    def __abs__(self) -> "Number":
        return _real_function("fabs", self) if self.is_real else select(self < 0, -self, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> "Number":
        return _FUNCTIONS[ufunc.__name__](*operands)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, operands: Any = ()) -> "Number":
        """So that a kernel can apply an op's formula to one element."""
        return _FUNCTIONS[function.__name__](*operands)


def select(condition: Number, chosen: Any, other: Any) -> Number:
    condition = condition.to(BOOL)
    _, chosen, other = alike(condition, chosen, other)
    picked = condition.code.value(f"select {condition}, {chosen}, {other}")
    return Number(condition.code, chosen.type, picked)


def _real_function(name: str, *operands: Any) -> Number:
    first, *_ = numbers = alike(*operands, least=SINGLE)
    name += f".{_SUFFIXES[first.type]}"
    return Number(
        first.code, first.type, first.code.intrinsic(name, first.type, *map(str, numbers))
    )


def _power(x: Number, exponent: Any) -> Number:
    if not isinstance(exponent, Number) and exponent == 0.5:
        return _real_function("sqrt", x)
    return _real_function("pow", x, exponent)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: functools.partial(_real_function, name)
    for name in ("sqrt", "exp", "log", "floor", "ceil")
} | {
    "abs": abs,
    "maximum": lambda x, y: select((x > y) | (x != x), x, y),
    "minimum": lambda x, y: select((x < y) | (x != x), x, y),
    "pow": _power,
    "sign": lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    "where": select,
    "zeros_like": lambda x: as_number(x.code, 0, x.type),
}


def _stored_type(dtype: np.dtype) -> str:
    if dtype.kind in "biu":
        return f"i{8 * dtype.itemsize}"
    return {"f": SINGLE, "d": DOUBLE, "O": "ptr"}[dtype.char]


@dataclass(frozen=True, eq=False)
class Array:
    """Contiguous elements. Every index is checked. A string is an Array of its bytes."""

    code: Code
    address: str
    dtype: np.dtype
    shape: tuple[Any, ...]
    argument: int | None = None

    @classmethod
    def of_bytes(cls, code: Code, item: str, is_sure: bool = False) -> "Array":
        if not is_sure:
            type = code.field("ptr", item, HEAD - WORD)
            flags = code.python("PyType_GetFlags", "i32", f"ptr {type}")
            flag = code.value(f"and i32 {flags}, {_IS_BYTES}")
            code.require(code.value(f"icmp ne i32 {flag}, 0"), "A string tensor must hold bytes")
        size = Number(code, INT, code.field(INT, item, HEAD))
        return cls(code, code.shifted(item, bytes.__basicsize__ - 1), _BYTE, (size,))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return functools.reduce(lambda a, b: a * b, self.shape, 1)

    def ravel(self) -> "Array":
        return replace(self, shape=(self.size,))

    def _require_below(self, index: Any, limit: Any, or_equal: bool = False) -> None:
        index, limit = (as_number(self.code, each, INT) for each in (index, limit))
        if limit.name not in index.below:
            test = f"icmp {'ule' if or_equal else 'ult'} {index}, {limit.name}"
            self.code.require(self.code.value(test), _OUTSIDE)

    def _part(self, index: Any) -> "Array":
        if isinstance(index, tuple):
            return functools.reduce(Array._part, index, self)
        length, rest = self.shape[0], replace(self, shape=self.shape[1:])
        if isinstance(index, slice):
            stop = length if index.stop is None else index.stop
            index = 0 if index.start is None else index.start
            self._require_below(stop, length, or_equal=True)
            self._require_below(index, stop, or_equal=True)
            shape = (stop - index, *rest.shape)
        else:
            self._require_below(index, length)
            shape = rest.shape
        offset = as_number(self.code, index * rest.size, INT).name
        address = self.code.shifted(self.address, offset, _stored_type(self.dtype))
        return replace(self, address=address, shape=shape)

    def __getitem__(self, index: Any) -> Any:
        part, code, type = self._part(index), self.code, _stored_type(self.dtype)
        if part.shape:
            return part
        item = code.value(f"load {type}, ptr {part.address}, align 1")
        if type == "ptr":
            return Array.of_bytes(code, item)
        if type in _TYPES:
            return Number(code, type, item)
        widen = "sext" if self.dtype.kind == "i" else "zext"
        number = Number(code, INT, code.value(f"{widen} {type} {item} to i64"))
        return number.to(BOOL) if self.dtype.kind == "b" else number

    def __setitem__(self, index: Any, value: Any) -> None:
        part, code, type = self._part(index), self.code, _stored_type(self.dtype)
        if part.shape or self.argument is None:
            raise TypeError("A kernel can set only one element, and only of an array argument.")
        code.written.add(self.argument)
        if type == "ptr":
            code.makes_objects = True
            size = str(as_number(code, value.size))
            item = code.python("PyBytes_FromStringAndSize", "ptr", f"ptr {value.address}", size)
            code.require(code.value(f"icmp ne ptr {item}, null"), "There is no memory for a string")
            code.python("Py_DecRef", "void", f"ptr {code.field('ptr', part.address, 0)}")
        elif type in _TYPES:
            item = as_number(code, value, type).name
        else:
            item = code.value(f"trunc {as_number(code, value, INT)} to {type}")
        code.lines.append(f"store {type} {item}, ptr {part.address}, align 1")


@dataclass
class Range:
    start: Any
    stop: Any
    step: int = 1
    also_below: tuple[Any, ...] = ()


def along(*arrays: Any) -> Any:
    """The indices of arrays that must be equally long. Using them needs no further check."""
    first, *others = lengths = [as_number(each.code, each.shape[0]) for each in arrays]
    for length in others:
        first.code.require((first == length).name, "The inputs' sizes do not match")
    return Range(0, first, 1, tuple(lengths))


def _read_as(text: Any, start: Any, dtype: str) -> Any:
    part = text[start : start + np.dtype(dtype).itemsize]
    return Array(part.code, part.address, np.dtype(dtype), ())[()]


def word_at(text: Any, start: Any, size: int = 8) -> Any:
    """The unsigned number in `size` bytes."""
    return _read_as(text, start, f"u{size}")


def single_at(text: Any, start: Any) -> Any:
    return _read_as(text, start, "f4")


def four_at(items: Any, start: Any) -> Any:
    """`items[start : start + 4]`, with one check in place of two."""
    items._require_below(start, BUILTINS["max"](items.size - 3, 0))
    offset = as_number(items.code, start, INT).name
    address = items.code.shifted(items.address, offset, _stored_type(items.dtype))
    return replace(items, address=address, shape=(4,))


def as_single(number: Any) -> Any:
    return number.to(SINGLE) if isinstance(number, Number) else number


def _extreme(is_better: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def pick(best: Any, other: Any) -> Any:
        better = is_better(other, best)
        return select(better, other, best) if isinstance(better, Number) else (best, other)[better]

    return lambda *numbers: functools.reduce(pick, numbers)


BUILTINS: dict[str, Any] = {
    "abs": abs,
    "float": lambda x: x.to(DOUBLE) if isinstance(x, Number) else float(x),
    "int": lambda x: x.to(INT) if isinstance(x, Number) else int(x),
    "len": lambda x: x.shape[0] if isinstance(x, Array) else len(x),
    "max": _extreme(lambda other, best: other > best),
    "min": _extreme(lambda other, best: other < best),
    "range": lambda *bounds: Range(*bounds) if len(bounds) > 1 else Range(0, *bounds),
    "zip": zip,
}
