"""Runs a Lambda layer's function that Python 2.7 or 3.3 to 3.9 compiled, if it has no branches."""

import base64
import builtins
import inspect
import io
import operator
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple


class Code(NamedTuple):
    argument_count: int
    steps: list[tuple[int, int]]  # Each is an opcode and its argument.
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    variables: tuple[str, ...]
    counts_keywords: bool  # Before 3.6, a call's argument holds the number of keywords too.


class _Reader:
    """The `marshal` module reads code only as the running Python lays it out."""

    def __init__(self, data: bytes) -> None:
        self._data, self._file = data, io.BytesIO(data)
        self._is_python_2 = data[17:18] == b"s" and data[:1] == b"c"
        self._seen: list[Any] = []

    def _unpack(self, layout: str) -> Any:
        return struct.unpack(f"<{layout}", self._file.read(struct.calcsize(layout)))[0]

    def value(self) -> Any:
        mark = self._unpack("B")
        kind, place = chr(mark & 0x7F), len(self._seen)
        if is_kept := mark & 0x80 or (self._is_python_2 and kind == "t"):
            self._seen.append(None)
        value = self._value_of(kind)
        if is_kept:
            self._seen[place] = value
        return value

    def _value_of(self, kind: str) -> Any:
        if kind in "NTF.":
            return {"N": None, "T": True, "F": False, ".": ...}[kind]
        if kind in "iIg":
            return self._unpack({"i": "i", "I": "q", "g": "d"}[kind])
        if kind == "c":
            return self._code()
        size = self._unpack("B" if kind in "zZ)" else "I")
        if kind in "rR":
            return self._seen[size]
        if kind in "()":
            return tuple(self.value() for _ in range(size))
        if kind in "stuaAzZ":
            return self._file.read(size).decode("latin-1" if kind == "s" else "utf-8")
        raise ValueError(f"it has a constant of the kind {kind!r}")

    def _code(self) -> Code:
        if self._file.tell() > 1:
            raise ValueError("it defines a function or a comprehension")
        argument_count = self._unpack("i")
        while self._data[self._file.tell()] & 0x7F != ord("s"):  # Releases differ in these.
            self._unpack("i")
        code, constants, names, variables = (self.value() for _ in range(4))
        is_old = code.endswith(chr(_RETURN))
        steps = list(_steps(code.encode("latin-1"), is_old))
        return Code(argument_count, steps, constants, names, variables, is_old)


def _steps(code: bytes, is_old: bool) -> Iterator[tuple[int, int]]:
    file = io.BytesIO(code)
    while head := file.read(1):
        if (opcode := head[0]) not in _OPERATORS and opcode not in _ACTIONS:
            raise ValueError("it has a branch or a loop, or is from Python 3.11 or later")
        size = (2 if opcode >= _FIRST_WITH_ARGUMENT else 0) if is_old else 1
        yield opcode, int.from_bytes(file.read(size), "little")


def _classic_division(a: Any, b: Any) -> Any:
    return a // b if isinstance(a, int) and isinstance(b, int) else a / b


_RETURN, _FIRST_WITH_ARGUMENT = 83, 90
_BINARY = {
    16: "matmul", 19: "pow", 20: "mul", 22: "mod", 23: "add", 24: "sub", 25: "getitem",
    26: "floordiv", 27: "truediv", 28: "floordiv", 29: "truediv", 55: "add", 56: "sub", 57: "mul",
    64: "and_", 66: "or_", 67: "pow",
}  # fmt: skip
# Opcode: how many values it takes, and what it makes of them.
_OPERATORS: dict[int, tuple[int, Callable[..., Any]]] = {
    **{opcode: (2, getattr(operator, name)) for opcode, name in _BINARY.items()},
    **dict.fromkeys((21, 58), (2, _classic_division)),
    11: (1, operator.neg),
    15: (1, operator.invert),
    30: (1, lambda x: x[:]),
    31: (2, lambda x, start: x[start:]),
    32: (2, lambda x, stop: x[:stop]),
    33: (3, lambda x, start, stop: x[start:stop]),
    _RETURN: (1, lambda x: x),
}
_COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge
_ACTIONS = {
    1: "discard", 92: "unpack", 100: "constant", 102: "tuple", 103: "list", 106: "attribute",
    107: "compare", 108: "import", 109: "import_from", 116: "global", 124: "local", 125: "store",
    131: "call", 133: "slice", 136: "enclosed", 141: "call_with_names", 160: "attribute",
    161: "call",
}  # fmt: skip


class OldFunction:
    """`packed` is the function as Keras saved it: its code, defaults and enclosed values."""

    def __init__(self, packed: Any, names: Mapping[str, Any]) -> None:
        self.packed, self._names = packed, names
        parts: list[Any] = [packed, None, None] if isinstance(packed, str) else packed
        text, defaults, closure = parts[:3]
        is_raw = "\0" in text  # Before Keras 2.1.
        data = text.encode("raw_unicode_escape") if is_raw else base64.b64decode(text)
        try:
            self.code = _Reader(data).value()
            arguments = self.code.variables[: self.code.argument_count]
        except (AttributeError, IndexError, TypeError, struct.error):
            raise ValueError("it is damaged") from None
        self._closure, empty = closure or (), inspect.Parameter.empty
        defaults = [*[empty] * len(arguments), *(defaults or ())][-len(arguments) :]
        self.__signature__ = inspect.Signature(
            [
                inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
                for name, default in zip(arguments, defaults)
            ]
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = self.__signature__.bind(*args, **kwargs)
        given.apply_defaults()
        variables, stack = dict(enumerate(given.args)), list[Any]()
        for opcode, argument in self.code.steps:
            if opcode in _OPERATORS:
                count, function = _OPERATORS[opcode]
                stack.append(function(*_taken(stack, count)))
            else:
                stack.extend(self._step(_ACTIONS[opcode], argument, stack, variables))
        return stack[-1]

    def _step(self, action: str, n: int, stack: list[Any], variables: dict[int, Any]) -> list[Any]:
        """Takes an instruction's operands from the stack, and gives what it puts there."""
        code = self.code
        match action:
            case "constant":
                return [code.constants[n]]
            case "local":
                return [variables[n]]
            case "enclosed":
                return [self._closure[n]]
            case "global":
                return [self._global(code.names[n])]
            case "attribute":
                return [getattr(stack.pop(), code.names[n])]
            case "import" if code.names[n] == "tensorflow":
                _taken(stack, 2)
                return [self._global("tf")]
            case "import":
                return [__import__(code.names[n], fromlist=_taken(stack, 2)[1] or ())]
            case "import_from":
                return [getattr(stack[-1], code.names[n])]
            case "compare":
                return [_COMPARISONS[n](*_taken(stack, 2))]
            case "tuple" | "list":
                return [(tuple if action == "tuple" else list)(_taken(stack, n))]
            case "slice":
                return [slice(*_taken(stack, n))]
            case "unpack":
                return list(stack.pop())[::-1]
            case "store":
                variables[n] = stack.pop()
            case "discard":
                stack.pop()
            case "call_with_names" if not code.counts_keywords:
                names = stack.pop()
                kwargs = dict(zip(names, _taken(stack, len(names))))
                function, *args = _taken(stack, n - len(names) + 1)
                return [function(*args, **kwargs)]
            case _:
                kwargs = stack.pop() if action == "call_with_names" else {}
                pairs = _taken(stack, 2 * (n >> 8))
                function, *args = _taken(stack, (n & 0xFF) + 1)
                return [function(*args, **dict(zip(pairs[::2], pairs[1::2])), **kwargs)]
        return []

    def _global(self, name: str) -> Any:
        if name not in self._names and not hasattr(builtins, name):
            raise NameError(
                f"name {name!r} is not defined, and a saved Lambda layer uses it. Pass it as "
                f"custom_objects={{{name!r}: ...}}."
            )
        return self._names[name] if name in self._names else getattr(builtins, name)


def holds_code(config: Mapping[str, Any]) -> bool:
    """Whether a layer's config has a function that does more than arithmetic on its arguments."""
    is_merge = config.get("mode_type", "raw") != "raw"
    packed = config.get("mode" if is_merge else "function")
    if not packed or config.get("mask"):
        return bool(packed)
    try:
        # A function that Evergraph saved is run as it is, and not by the steps read here.
        return (
            isinstance(packed, dict)
            or is_current(packed)
            or bool(OldFunction(packed, {}).code.names)
        )
    except ValueError:
        return True


def is_current(packed: Any) -> bool:
    return isinstance(packed, list) and packed[4:] == [sys.implementation.cache_tag]


def _taken(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]
