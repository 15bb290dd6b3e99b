"""The LLVM text of one function, as it is being written."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

WORD = ctypes.sizeof(ctypes.c_void_p)
HEAD = object.__basicsize__  # Where an object's own fields begin. The word before is its type.


class Code:
    """Addresses in this process come from a table, so that the machine code can be cached."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.start: list[str] = []  # Runs first: stack space, and reading the table.
        self.outside: dict[str, None] = {}
        self.table: list[int] = []
        self.makes_objects = False
        self.written: set[int] = set()  # The places of the arguments that it changes.
        self._failures: dict[str, str] = {}
        self._count = 0

    def fresh(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def value(self, instruction: str) -> str:
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def stack(self, type: str) -> str:
        name = f"%{self.fresh()}"
        self.start += [f"{name} = alloca {type}", f"store {type} zeroinitializer, ptr {name}"]
        return name

    def field(self, type: str, address: str, offset: int) -> str:
        return self.value(f"load {type}, ptr {self.shifted(address, offset)}")

    def shifted(self, address: str, offset: int | str, type: str = "i8") -> str:
        return self.value(f"getelementptr inbounds {type}, ptr {address}, i64 {offset}")

    def address(self, address: int) -> str:
        if address not in self.table:
            place = len(self.table)
            self.table.append(address)
            self.start += [
                f"%entry{place} = getelementptr ptr, ptr %table, i64 {place}",
                f"%known{place} = load ptr, ptr %entry{place}",
            ]
        return f"%known{self.table.index(address)}"

    def python(self, name: str, result: str, *operands: str) -> str:
        """Calls a function of Python's C interface."""
        address = ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0
        call = f"call {result} {self.address(address)}({', '.join(operands)})"
        if result != "void":
            return self.value(call)
        self.lines.append(call)
        return ""

    def intrinsic(self, name: str, result: str, *operands: str) -> str:
        types = ", ".join(each.split()[0] for each in operands)
        self.outside[f"declare {result} @llvm.{name}({types})"] = None
        return self.value(f"call {result} @llvm.{name}({', '.join(operands)})")

    def label(self, name: str) -> None:
        self.lines += [f"br label %{name}", f"{name}:"]

    def jump(self, name: str) -> None:
        self.lines += [f"br label %{name}", f"{self.fresh()}:"]

    def unless(self, condition: str, target: str) -> None:
        onward = self.fresh()
        self.lines += [f"br i1 {condition}, label %{onward}, label %{target}", f"{onward}:"]

    def require(self, condition: str, message: str) -> None:
        self.unless(condition, self._failures.setdefault(message, self.fresh()))

    def when(self, condition: str, write: Callable[[], Any]) -> None:
        after = self.fresh()
        self.unless(condition, after)
        write()
        self.label(after)

    def write_failures(self, leave: Callable[[], Any]) -> None:
        for message, label in self._failures.items():
            text = "".join(f"\\{byte:02x}" for byte in message.encode() + b"\0")
            self.outside[f'@{label} = private constant [{len(text) // 3} x i8] c"{text}"'] = None
            self.lines.append(f"{label}:")
            leave()
            error = self.address(id(ValueError))
            self.python("PyErr_SetString", "void", f"ptr {error}", f"ptr @{label}")
            self.lines.append("ret ptr null")

    def text(self) -> str:
        header = "define ptr @kernel(ptr %self, ptr %args, i64 %count) nounwind {"
        table = [f"%data = getelementptr i8, ptr %self, i64 {HEAD}", "%table = load ptr, ptr %data"]
        return "\n".join([header, *table, *self.start, *self.lines, "}", *self.outside])

    def table_array(self) -> np.ndarray:
        return np.array(self.table, np.uintp)
