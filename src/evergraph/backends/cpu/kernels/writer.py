"""Writes LLVM IR as ordinary Python: operators on Values, `with` blocks for loops and branches."""

from __future__ import annotations

import contextlib
import functools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from evergraph.backends.cpu.kernels.jit import LANES, Kernel

INT, BOOL, FLOAT, DOUBLE, POINTER = "i64", "i1", "float", "double", "ptr"
VECTOR = f"<{LANES} x float>"
INT_VECTOR = f"<{LANES} x i32>"
MASK = f"<{LANES} x i1>"
_FLOATING = (FLOAT, DOUBLE, VECTOR)
_FIELD_TYPES = {"int": INT, "bool": INT, "float": DOUBLE}


def _arithmetic(integer: str, floating: str = "", swap: bool = False) -> Callable[..., Value]:
    def operator(self: Value, other: Any) -> Value:
        f = self.function
        if self.type == POINTER:  # Pointers step over floats.
            return f.value(POINTER, f"getelementptr float, {self}, {f.cast(other, INT)}")
        left, right = f.unify(other, self) if swap else f.unify(self, other)
        opcode = f"{floating} contract" if left.type in _FLOATING else integer
        return f.value(left.type, f"{opcode} {left}, {right.name}")

    return operator


def _comparison(integer: str, floating: str) -> Callable[..., Value]:
    def operator(self: Value, other: Any) -> Value:
        left, right = self.function.unify(self, other)
        opcode = f"fcmp {floating}" if left.type in _FLOATING else f"icmp {integer}"
        result = MASK if left.type.startswith("<") else BOOL
        return self.function.value(result, f"{opcode} {left}, {right.name}")

    return operator


class Value:
    """An SSA value. `//` and `%` are for operands that are not negative."""

    def __init__(self, function: KernelWriter, type: str, name: str) -> None:
        self.function, self.type, self.name = function, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swap=True)
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__ = _arithmetic("and"), _arithmetic("or")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    equals, differs = _comparison("eq", "oeq"), _comparison("ne", "une")
    is_index = _comparison("ult", "")  # Not negative, and below the other.


class Variable:
    """A value that changes. It lives in a register once compiled."""

    def __init__(self, function: KernelWriter, initial: Value) -> None:
        self.function, self.type = function, initial.type
        self.slot = function.allocate(1, initial.type)
        self.set(initial)

    def get(self) -> Value:
        return self.function.value(self.type, f"load {self.type}, {self.slot}")

    def set(self, value: Any) -> None:
        self.function.emit(f"store {self.function.cast(value, self.type)}, {self.slot}")

    def add(self, value: Any) -> None:
        self.set(self.get() + value)


class KernelWriter:
    """The function `@kernel` under construction; by default with the signature a tape calls."""

    def __init__(self, name: str, types: Sequence[str] = (POINTER, INT, INT)) -> None:
        self.name = name
        self.parameters = [Value(self, type, f"%p{i}") for i, type in enumerate(types)]
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, None] = {}
        self._count = 0

    def finish(self) -> Kernel:
        header = f"define void @kernel({', '.join(map(str, self.parameters))}) nounwind {{"
        body = [*self._allocations, *self._lines, "ret void", "}"]
        lines = [header, *body, *self._declarations]
        return Kernel("\n".join(lines), optimize=False, name=self.name)

    # Values

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def value(self, type: str, instruction: str) -> Value:
        name = f"%{self._fresh()}"
        self.emit(f"{name} = {instruction}")
        return Value(self, type, name)

    def cast(self, value: Any, type: str) -> Value:
        """A Python number as a constant of `type`, or a scalar repeated in every lane."""
        if isinstance(value, Value):
            if value.type == type:
                return value
            if not type.startswith("<"):
                raise TypeError(f"{value} is used as {type}")
            first = self.value(type, f"insertelement {type} poison, {value}, i32 0")
            return self.shuffle(first, first, [0] * LANES)
        if type.startswith("<"):
            element = self.cast(value, type[:-1].split()[-1])
            return Value(self, type, f"splat ({element})")
        if type in _FLOATING:
            rounded = struct.unpack("f", struct.pack("f", value))[0] if type == FLOAT else value
            return Value(self, type, "0x" + struct.pack(">d", rounded).hex())
        return Value(self, type, str(int(value)))

    def unify(self, left: Any, right: Any) -> tuple[Value, Value]:
        types = [each.type for each in (left, right) if isinstance(each, Value)] or [INT]
        type = max(types, key=lambda name: name.startswith("<"))
        return self.cast(left, type), self.cast(right, type)

    def convert(self, opcode: str, value: Value, type: str) -> Value:
        return self.value(type, f"{opcode} {value} to {type}")

    def variable(self, initial: Any, type: str = INT) -> Variable:
        return Variable(self, initial if isinstance(initial, Value) else self.cast(initial, type))

    def select(self, condition: Value, chosen: Any, other: Any) -> Value:
        chosen, other = self.unify(chosen, other)
        return self.value(chosen.type, f"select {condition}, {chosen}, {other}")

    def minimum(self, left: Any, right: Any) -> Value:
        left, right = self.unify(left, right)
        return self.select(left < right, left, right)

    def maximum(self, left: Any, right: Any) -> Value:
        """`right` if either is NaN, so `maximum(0, x)` is a relu that keeps NaN."""
        left, right = self.unify(left, right)
        return self.select(left > right, left, right)

    def quotient(self, number: Value, divisor: Value) -> Value:
        """Divides numbers that fit 32 bits, which some CPUs do several times faster."""
        number, divisor = (self.convert("trunc", x, "i32") for x in (number, divisor))
        return self.convert("zext", number // divisor, INT)

    def shuffle(self, left: Value, right: Value, lanes: Sequence[int]) -> Value:
        indices = ", ".join(f"i32 {lane}" for lane in lanes)
        type = f"<{len(lanes)} x {left.type.split()[-1]}"
        return self.value(type, f"shufflevector {left}, {right}, <{len(lanes)} x i32> <{indices}>")

    def lane_sum(self, vector: Value) -> Value:
        half = LANES // 2
        while half:
            vector += self.shuffle(vector, vector, [lane ^ half for lane in range(LANES)])
            half //= 2
        return self.value(FLOAT, f"extractelement {vector}, i32 0")

    def first_lanes(self, count: Value) -> Value:
        """The mask of the lanes below `count`."""
        lanes = Value(self, INT_VECTOR, f"<{', '.join(f'i32 {i}' for i in range(LANES))}>")
        return lanes < self.convert("trunc", self.minimum(count, LANES), "i32")

    # Memory

    def allocate(self, count: int, type: str = FLOAT) -> Value:
        """Stack space that lasts for the whole function."""
        name = f"%{self._fresh()}"
        if count == 1:
            self._allocations.append(f"{name} = alloca {type}")
        else:
            self._allocations.append(f"{name} = alloca [{count} x {type}], align 64")
        return Value(self, POINTER, name)

    def load(self, address: Value, type: str = VECTOR, mask: Value | None = None) -> Value:
        """Lanes outside `mask` are not read, and come back as zero."""
        if mask is None:
            return self.value(type, f"load {type}, {address}, align 4")
        operands = [address, self.cast(4, "i32"), mask, self.cast(0, VECTOR)]
        return self.intrinsic(f"masked.load.v{LANES}f32.p0", VECTOR, *operands)

    def store(self, address: Value, value: Value, mask: Value | None = None) -> None:
        if mask is None:
            self.emit(f"store {value}, {address}, align 4")
        else:
            operands = [value, address, self.cast(4, "i32"), mask]
            self.intrinsic(f"masked.store.v{LANES}f32.p0", "void", *operands)

    def prefetch(self, *addresses: Value) -> None:
        """The addresses need not be valid."""
        for address in addresses:
            self.intrinsic(
                "prefetch.p0", "void", address, *(self.cast(n, "i32") for n in (0, 2, 1))
            )

    def word_address(self, table: Value, index: Any) -> Value:
        return self.value(POINTER, f"getelementptr i64, {table}, {self.cast(index, INT)}")

    def word(self, table: Value, index: Any, type: str = INT) -> Value:
        return self.load(self.word_address(table, index), type)

    def arguments(self, layout: Any, table: Value | None = None) -> Any:
        """Reads a call's args into `layout`, the NamedTuple class that the caller filled."""
        table = table or self.parameters[0]
        fields = []
        for index, annotation in enumerate(layout.__annotations__.values()):
            name = getattr(annotation, "__forward_arg__", None) or annotation.__name__
            field = self.word(table, index, _FIELD_TYPES.get(name, POINTER))
            if name == "float":
                field = self.convert("fptrunc", field, FLOAT)
            fields.append(field.differs(0) if name == "bool" else field)
        return layout(*fields)

    # Calls and control flow

    def call(self, callee: Value | str, *operands: Any, result: str = "void") -> Value:
        name = callee if isinstance(callee, str) else callee.name
        listed = ", ".join(str(x if isinstance(x, Value) else self.cast(x, INT)) for x in operands)
        if result != "void":
            return self.value(result, f"call {result} {name}({listed})")
        self.emit(f"call void {name}({listed})")
        return Value(self, result, "")

    def external(self, name: str, result: str, *operands: Value) -> Value:
        types = ", ".join(operand.type for operand in operands)
        self._declarations[f"declare {result} @{name}({types})"] = None
        return self.call(f"@{name}", *operands, result=result)

    def intrinsic(self, name: str, result: str, *operands: Value) -> Value:
        return self.external(f"llvm.{name}", result, *operands)

    def math(self, name: str, *operands: Value) -> Value:
        """An intrinsic on vectors, such as `sqrt` or `fmuladd`."""
        vectors = [self.cast(operand, VECTOR) for operand in operands]
        return self.intrinsic(f"{name}.v{LANES}f32", VECTOR, *vectors)

    def stop(self) -> None:
        self.emit(f"ret void\n{self._fresh()}:")

    @contextlib.contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, after = self._fresh(), self._fresh()
        self.emit(f"br {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self.emit(f"br label %{after}\n{after}:")

    def either(self, condition: Value) -> Iterator[bool]:
        """`for holds in f.either(c)` writes the loop's body once for each outcome of `c`."""
        yes, no, after = self._fresh(), self._fresh(), self._fresh()
        self.emit(f"br {condition}, label %{yes}, label %{no}\n{yes}:")
        yield True
        self.emit(f"br label %{after}\n{no}:")
        yield False
        self.emit(f"br label %{after}\n{after}:")

    @contextlib.contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop. `condition` is written twice: before the loop, and at its foot."""
        body, after = self._fresh(), self._fresh()
        self.emit(f"br {condition()}, label %{body}, label %{after}\n{body}:")
        yield
        self.emit(f"br {condition()}, label %{body}, label %{after}\n{after}:")

    @contextlib.contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
        counter = self.variable(start)
        with self.repeat(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(index + step)

    def _fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"


def generator(write: Callable[..., KernelWriter]) -> Callable[..., Kernel]:
    """Makes a function that writes IR return a Kernel, written once for each set of arguments."""

    @functools.cache
    @functools.wraps(write)
    def kernel(*variant: Any) -> Kernel:
        return write(*variant).finish()

    return kernel


Function = KernelWriter  # As `evergraph.runtime.native.ir` offered it.
