"""LLVM IR for each elementwise operation, on vectors of any element type.

Sums, products, quotients and roots are rounded one at a time, exactly as torch rounds them.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evergraph.backends.cpu.kernels.jit import find_symbol
from evergraph.backends.cpu.kernels.writer import KernelWriter, Value

# These call Sleef where torch has it for this vector width, and otherwise the C library.
LIBRARY_FUNCTIONS = (
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh",
    "erf", "erfc", "pow", "fmod",
)  # fmt: skip

_INTRINSICS = {
    "sqrt": "sqrt",
    "abs": "fabs",
    "floor": "floor",
    "ceil": "ceil",
    "round": "roundeven",
    "trunc": "trunc",
}
# For floats, signed and unsigned integers.
_OPCODES = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv",),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "less": ("fcmp olt", "icmp slt", "icmp ult"),
    "less_equal": ("fcmp ole", "icmp sle", "icmp ule"),
    "equal": ("fcmp oeq", "icmp eq", "icmp eq"),
    "not_equal": ("fcmp une", "icmp ne", "icmp ne"),
}
_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)
_EXPONENTIALS = "exp", "expm1", "tanh"


class _Format(NamedTuple):
    """What the exponentials need to know of a type of float."""

    real: np.dtype
    whole: np.dtype
    mantissa: int  # Bits.
    terms: int  # Of the series.
    ln2: tuple[float, float]  # A part whose multiples are exact, and the rest.
    limits: tuple[float, float]  # Beyond these, exp is 0 or infinite.
    negligible: float  # exp(-negligible) is lost beside 1.


_SINGLE = _Format(
    _FLOAT32, _INT32, 23, 7, (0.693359375, math.log(2) - 0.693359375), (-104.0, 89.0), 20.0
)
_DOUBLE = _Format(
    np.dtype(np.float64), np.dtype(np.int64), 52, 13,
    (0.6931471803691238, 1.9082149292705877e-10), (-746.0, 710.0), 40.0,
)  # fmt: skip


def _format_of(*values: Any) -> _Format:
    is_wide = any(isinstance(x, Value) and x.type.endswith(("double>", "i64>")) for x in values)
    return _DOUBLE if is_wide else _SINGLE


def element_type(dtype: np.dtype) -> str:
    """The type in a register. In memory a boolean takes a byte."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


class Vectors:
    """Writes operations on vectors of one length into a function."""

    def __init__(self, function: KernelWriter, lanes: int) -> None:
        self.f, self.lanes = function, lanes

    def type(self, element: str) -> str:
        return f"<{self.lanes} x {element}>"

    def suffix(self, element: str) -> str:
        return f"v{self.lanes}" + {"float": "f32", "double": "f64"}.get(element, element)

    def literal(self, value: Any, dtype: np.dtype = _FLOAT32) -> Value:
        text = (
            "0x" + struct.pack(">d", dtype.type(value)).hex() if dtype.kind == "f" else int(value)
        )
        element = element_type(dtype)
        return Value(self.f, self.type(element), f"splat ({element} {text})")

    def repeated(self, scalar: Value) -> Value:
        first = self.f.value(
            self.type(scalar.type),
            f"insertelement {self.type(scalar.type)} poison, {scalar}, i32 0",
        )
        return self.f.shuffle(first, first, [0] * self.lanes)

    def binary(self, opcode: str, left: Value, right: Value) -> Value:
        result = self.type("i1") if "cmp" in opcode else left.type
        return self.f.value(result, f"{opcode} {left}, {right.name}")

    def select(self, condition: Value, chosen: Value, other: Value) -> Value:
        return self.f.value(chosen.type, f"select {condition}, {chosen}, {other}")

    def apply(
        self, operation: str, operands: Sequence[Value], dtype: np.dtype, result: np.dtype
    ) -> Value:
        """`dtype` is that of the last operand."""
        x, element = operands[0], element_type(dtype)
        if operation == "copy":
            return x
        if operation == "select":
            return self.select(*operands)
        if operation == "convert":
            return self._convert(x, dtype, result)
        if operation == "pair":
            return self._pair(*operands)
        if operation == "quotient":
            return self._quotient(x, operands[1], dtype)
        if operation in _OPCODES:
            return self.binary(_OPCODES[operation]["fiu".find(dtype.kind)], *operands)
        if operation in ("maximum", "minimum"):
            return self._extreme(operation == "maximum", x, operands[1], dtype)
        if operation == "negate":
            return (
                self.f.value(x.type, f"fneg {x}")
                if dtype.kind == "f"
                else self.binary("sub", self.literal(0, dtype), x)
            )
        if operation in _INTRINSICS:
            return self.f.intrinsic(f"{_INTRINSICS[operation]}.{self.suffix(element)}", x.type, x)
        if operation in _EXPONENTIALS or (dtype == _FLOAT32 and operation not in LIBRARY_FUNCTIONS):
            return getattr(self, f"_{operation}")(x)
        return self._library_call(operation, operands, element)

    def _extreme(self, larger: bool, x: Value, y: Value, dtype: np.dtype) -> Value:
        """NaN if either is."""
        less = _OPCODES["less"]["fiu".find(dtype.kind)]
        result = self.select(self.binary(less, x, y) if larger else self.binary(less, y, x), y, x)
        return (
            self.select(self.binary("fcmp uno", y, y), y, result) if dtype.kind == "f" else result
        )

    def _bfloat16_bits(self, x: Value) -> Value:
        """The bits of the nearest bfloat16, in the upper half of each word."""
        bits = self.f.convert("bitcast", x, self.type("i32"))

        def with_number(opcode: str, value: Value, number: int) -> Value:
            return self.binary(opcode, value, self.literal(number, _INT32))

        odd = with_number("and", with_number("lshr", bits, 16), 1)
        rounded = self.binary("add", with_number("add", bits, 0x7FFF), odd)
        nan = self.literal(0x7FC00000, _INT32)
        return self.select(
            self.binary("fcmp uno", x, x), nan, with_number("and", rounded, -1 << 16)
        )

    def _bfloat16(self, x: Value) -> Value:
        return self.f.convert("bitcast", self._bfloat16_bits(x), x.type)

    def _pair(self, low: Value, high: Value) -> Value:
        shifted = self.binary("lshr", self._bfloat16_bits(low), self.literal(16, _INT32))
        both = self.binary("or", shifted, self._bfloat16_bits(high))
        return self.f.convert("bitcast", both, low.type)

    def _quotient(self, x: Value, y: Value, dtype: np.dtype) -> Value:
        """Anything at all for a divisor of 0 or -1, on which the processor could trap."""
        one = self.literal(1, dtype)
        traps = self.binary("icmp ule", self.binary("add", y, one), one)
        return self.binary("sdiv" if dtype.kind == "i" else "udiv", x, self.select(traps, one, y))

    def _convert(self, x: Value, source: np.dtype, target: np.dtype) -> Value:
        if source.kind == "f" and target.kind != "f" and target.itemsize < 4:
            return self._convert(self._convert(x, source, _INT32), _INT32, target)
        signed, wider = source.kind == "i", target.itemsize > source.itemsize or source.kind == "b"
        if source.kind == "f":
            opcode = "fptosi" if target.kind != "f" else "fpext" if wider else "fptrunc"
        elif target.kind == "f":
            opcode = "sitofp" if signed else "uitofp"
        elif wider:
            opcode = "sext" if signed else "zext"
        else:
            opcode = "trunc" if target.itemsize < source.itemsize else "bitcast"
        result = self.f.convert(opcode, x, self.type(element_type(target)))
        # A float out of range gives some integer, as it does in torch, but not LLVM's poison.
        return self.f.value(result.type, f"freeze {result}") if opcode == "fptosi" else result

    def _library_call(self, name: str, operands: Sequence[Value], element: str) -> Value:
        vector = operands[0].type
        sleef = f"Sleef_{name}f{self.lanes}_u10"
        if element == "float" and self.lanes > 1 and find_symbol(sleef):
            return self.f.external(sleef, vector, *operands)
        half = self.lanes // 2  # Doubles fill two registers.
        sleef = f"Sleef_{name}d{half}_u10"
        if element == "double" and half > 1 and find_symbol(sleef):
            parts = [
                [self.f.shuffle(x, x, range(at, at + half)) for x in operands] for at in (0, half)
            ]
            low, high = (self.f.external(sleef, part[0].type, *part) for part in parts)
            return self.f.shuffle(low, high, range(self.lanes))
        result = Value(self.f, vector, "poison")
        for lane in range(self.lanes):
            scalars = [self.f.value(element, f"extractelement {x}, i32 {lane}") for x in operands]
            value = self.f.external(name + "f" * (element == "float"), element, *scalars)
            result = self.f.value(vector, f"insertelement {result}, {value}, i32 {lane}")
        return result

    # The functions that models lean on, written out so that they fuse.

    def _vectors(self, *values: Any) -> list[Value]:
        dtype = _format_of(*values).real
        return [x if isinstance(x, Value) else self.literal(x, dtype) for x in values]

    def _float(self, opcode: str, left: Any, right: Any) -> Value:
        return self.binary(opcode, *self._vectors(left, right))

    def _integer(self, opcode: str, left: Value, right: int) -> Value:
        return self.binary(opcode, left, self.literal(right, _format_of(left).whole))

    def _bits(self, x: Value, dtype: np.dtype) -> Value:
        return self.f.convert("bitcast", x, self.type(element_type(dtype)))

    def _intrinsic(self, name: str, *operands: Any) -> Value:
        values, element = self._vectors(*operands), element_type(_format_of(*operands).real)
        return self.f.intrinsic(f"{name}.{self.suffix(element)}", values[0].type, *values)

    def _multiply_add(self, *terms: Any) -> Value:
        return self._intrinsic("fmuladd", *terms)

    def _polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        """The coefficients go from the highest power down."""
        result: Any = coefficients[0]
        for coefficient in coefficients[1:]:
            result = self._multiply_add(result, x, coefficient)
        return result

    def _replace(
        self, comparison: str, x: Value, bound: float, replacement: Any, otherwise: Value
    ) -> Value:
        holds = self._float(f"fcmp {comparison}", x, bound)
        return self.select(holds, *self._vectors(replacement, otherwise))

    def _reduced(self, x: Value) -> tuple[Value, Value]:
        """An integer n and a small p with exp(x) = 2**n * (1 + p)."""
        form = _format_of(x)
        # Adding this leaves the nearest integer in the mantissa's low bits.
        shift = form.real.type(1.5 * 2**form.mantissa)
        shifted = self._multiply_add(x, 1 / math.log(2), shift)
        n = self._float("fsub", shifted, shift)
        rest = self._multiply_add(n, -form.ln2[1], self._multiply_add(n, -form.ln2[0], x))
        series = self._polynomial(rest, [1 / math.factorial(k) for k in range(form.terms, 1, -1)])
        small = self._multiply_add(self._float("fmul", rest, rest), series, rest)
        return self._integer("sub", self._bits(shifted, form.whole), shift.view(form.whole)), small

    def _power_of_two(self, n: Value) -> Value:
        form = _format_of(n)
        biased = self._integer("add", n, np.finfo(form.real).maxexp - 1)
        return self._bits(self._integer("shl", biased, form.mantissa), form.real)

    def _exp(self, x: Value) -> Value:
        low, high = _format_of(x).limits
        x = self._replace("olt", x, low, low, x)
        n, small = self._reduced(self._replace("ogt", x, high, high, x))
        # Two factors reach the powers that one float cannot hold.
        half = self._integer("ashr", n, 1)
        first, second = self._power_of_two(half), self._power_of_two(self.binary("sub", n, half))
        return self._float("fmul", self._multiply_add(small, first, first), second)

    def _moderate_expm1(self, x: Value) -> Value:
        n, small = self._reduced(x)
        power = self._power_of_two(n)
        return self._multiply_add(small, power, self._float("fsub", power, 1.0))

    def _expm1(self, x: Value) -> Value:
        least = -_format_of(x).negligible
        moderate = self._moderate_expm1(self._replace("olt", x, least, least, x))
        return self._replace("ogt", x, 80.0, self._exp(x), moderate)

    def _tanh(self, x: Value) -> Value:
        doubled, most = self._intrinsic("fabs", self._float("fadd", x, x)), _format_of(x).negligible
        grown = self._moderate_expm1(self._replace("ogt", doubled, most, most, doubled))
        magnitude = self._float("fdiv", grown, self._float("fadd", grown, 2.0))
        return self._intrinsic("copysign", magnitude, x)

    def _log(self, x: Value) -> Value:
        # x = 2**n * m with m between sqrt(1/2) and sqrt(2), and log m = 2 atanh((m - 1) / (m + 1)).
        bits = self._bits(x, _INT32)
        n = self._integer("ashr", self._integer("sub", bits, 0x3F3504F3), 23)
        m = self._bits(self.binary("sub", bits, self._integer("shl", n, 23)), _FLOAT32)
        ratio = self._float("fdiv", self._float("fsub", m, 1.0), self._float("fadd", m, 1.0))
        series = self._polynomial(
            self._float("fmul", ratio, ratio), [2 / k for k in (9, 7, 5, 3, 1)]
        )
        power = self.f.convert("sitofp", n, x.type)
        result = self._multiply_add(power, math.log(2), self._float("fmul", ratio, series))
        result = self._replace(
            "oeq", x, 0.0, -math.inf, self._replace("oeq", x, math.inf, x, result)
        )
        return self._replace("ult", x, 0.0, math.nan, result)
