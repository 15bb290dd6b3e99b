"""Makes translated functions callable, as builtins that read NumPy's arrays themselves.

A call costs a fraction of a microsecond, where ctypes would take several.
"""

import ctypes
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from evergraph.backends.cpu.host.language.code import HEAD, WORD, Code
from evergraph.backends.cpu.host.language.values import DOUBLE, INT, Array, Number, as_number

# The fields of NumPy's array and dtype objects that are the same in NumPy 1 and 2.
_DATA, _RANK, _SIZES, _DTYPE, _FLAGS = (HEAD + WORD * place for place in (0, 1, 2, 5, 6))
_TYPE_NUMBER = HEAD + WORD + 4
_FAST_CALL = 0x80
_SHORT_ROW = 4
# With fewer elements a kernel keeps the GIL, since getting it back can take milliseconds.
_WORTH_RELEASING = 20_000

_making = threading.RLock()


class _ArrayKind(NamedTuple):
    dtype: np.dtype
    number: int
    rank: int
    row: int | None  # The last size, if it is short and the kernel asked; -1 for any long one.


class _Constant(NamedTuple):
    value: Any


class _Method(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    ]


def native(function: Any = None, *, short_rows: bool = False) -> Any:
    """Runs the function as machine code, made once for each set of argument types.

    Arrays, bytes, ints and floats are read at run time. Any other argument, a bool too, is a
    constant. With `short_rows`, so is an array's last size if that is at most 4.
    """
    if function is None:
        return functools.partial(native, short_rows=short_rows)
    variants: dict[Hashable, _Variant] = {}
    builtins: list[Callable[..., Any]] = []

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        for builtin in builtins:
            if (result := builtin(*arguments)) is not NotImplemented:
                return result
        usable = [_usable(each) for each in arguments]
        kinds = tuple([_kind(each, short_rows) for each in usable])
        if kinds not in variants:
            with _making:
                if kinds not in variants:
                    variants[kinds] = _Variant(function, kinds)
                    builtins.append(variants[kinds].builtin)
        return variants[kinds].call(arguments, usable)

    call.translated = function  # type: ignore[attr-defined]
    return call


def _usable(argument: Any) -> Any:
    is_array = isinstance(argument, np.ndarray | np.generic)
    return np.asarray(argument, order="C") if is_array else argument


def _kind(argument: Any, short_rows: bool) -> Any:
    if type(argument) is not np.ndarray:
        return type(argument) if type(argument) in (int, float, bytes) else _Constant(argument)
    row = None
    if short_rows and argument.ndim > 1:
        row = argument.shape[-1] if argument.shape[-1] <= _SHORT_ROW else -1
    return _ArrayKind(argument.dtype, argument.dtype.num, argument.ndim, row)


class _Variant:
    def __init__(self, function: Callable[..., Any], kinds: tuple[Any, ...]) -> None:
        from evergraph.backends.cpu.kernels.jit import Kernel  # Most programs never need LLVM here.

        try:
            code = _translated(function, kinds)
        except Exception as error:  # Or it would pass for a complaint about the inputs.
            raise SystemError(f"{function.__name__} cannot take {kinds}: {error!r}") from error
        self._kinds, self._written = kinds, code.written
        address = Kernel(code.text(), name=function.__name__).address
        self._method = _Method(function.__name__.encode(), address, _FAST_CALL, None)
        # A thread may still call it while the interpreter takes modules apart.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        make = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )(("PyCFunction_NewEx", ctypes.pythonapi))
        self.builtin = make(ctypes.addressof(self._method), code.table_array(), None)

    def call(self, given: tuple[Any, ...], usable: list[Any]) -> Any:
        if any(given[place] is not usable[place] for place in self._written):
            raise TypeError("An array that a kernel writes must be contiguous.")
        pairs = zip(usable, self._kinds)
        return self.builtin(*[k.value if type(k) is _Constant else each for each, k in pairs])


def _translated(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Code:
    """It gives NotImplemented for arguments of other kinds, and otherwise an int."""
    from evergraph.backends.cpu.host.language.statements import inline

    code = Code()
    code.unless(code.value(f"icmp eq i64 %count, {len(kinds)}"), "refuse")
    arguments = [_argument(code, place, kind) for place, kind in enumerate(kinds)]
    size = as_number(code, sum(each.size for each in arguments if isinstance(each, Array)))
    state = code.stack("ptr")
    is_large, before_body = (size >= _WORTH_RELEASING).name, len(code.lines)
    result = inline(code, function, *arguments)
    body, code.lines = code.lines[before_body:], code.lines[:before_body]

    def release() -> None:
        code.lines.append(f"store ptr {code.python('PyEval_SaveThread', 'ptr')}, ptr {state}")

    def take_back() -> None:
        code.python("PyEval_RestoreThread", "void", f"ptr {code.field('ptr', state, 0)}")

    releases = "false" if code.makes_objects else is_large
    code.when(releases, release)
    code.lines += body
    code.when(releases, take_back)
    number = as_number(code, 0 if result is None else result, INT)
    code.lines.append(f"ret ptr {code.python('PyLong_FromLongLong', 'ptr', str(number))}")
    code.write_failures(lambda: code.when(releases, take_back))
    code.lines.append("refuse:")
    code.python("Py_IncRef", "void", f"ptr {code.address(id(NotImplemented))}")
    code.lines.append(f"ret ptr {code.address(id(NotImplemented))}")
    return code


def _argument(code: Code, place: int, kind: Any) -> Any:
    def expect(type: str, found: str, wanted: Any, test: str = "eq") -> None:
        code.unless(code.value(f"icmp {test} {type} {found}, {wanted}"), "refuse")

    item = code.field("ptr", "%args", WORD * place)
    if type(kind) is _Constant:
        expect("ptr", item, code.address(id(kind.value)))
        return kind.value
    wanted = np.ndarray if type(kind) is _ArrayKind else kind
    expect("ptr", code.field("ptr", item, HEAD - WORD), code.address(id(wanted)))
    if kind is int:
        return Number(code, INT, code.python("PyLong_AsUnsignedLongLongMask", INT, f"ptr {item}"))
    if kind is float:
        return Number(code, DOUBLE, code.python("PyFloat_AsDouble", DOUBLE, f"ptr {item}"))
    if kind is bytes:
        return Array.of_bytes(code, item, is_sure=True)
    expect("i32", code.field("i32", item, _RANK), kind.rank)
    expect("i32", code.field("i32", code.field("ptr", item, _DTYPE), _TYPE_NUMBER), kind.number)
    expect("i32", code.value(f"and i32 {code.field('i32', item, _FLAGS)}, 1"), 1)  # Contiguous.
    sizes = code.field("ptr", item, _SIZES)
    shape: list[Any] = [
        Number(code, INT, code.field(INT, sizes, WORD * axis)) for axis in range(kind.rank)
    ]
    if kind.row == -1:
        expect(INT, shape[-1].name, _SHORT_ROW, "sgt")
    elif kind.row is not None:
        expect(INT, shape[-1].name, kind.row)
        shape[-1] = kind.row
    return Array(code, code.field("ptr", item, _DATA), kind.dtype, tuple(shape), place)
