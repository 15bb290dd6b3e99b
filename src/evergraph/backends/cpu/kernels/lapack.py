"""Factors and solutions of square matrices, by the LAPACK that torch carries.

It counts by columns, so it sees the transpose of each matrix, and it works in place.
"""

import math
from typing import Any

import numpy as np

from evergraph.backends.cpu.kernels.blas import call_alone
from evergraph.backends.cpu.kernels.calls import Call, View
from evergraph.backends.cpu.kernels.jit import find_symbol
from evergraph.backends.cpu.kernels.writer import (
    DOUBLE,
    FLOAT,
    POINTER,
    KernelWriter,
    generator,
)
from evergraph.ir.sizes import hint

_NAMES = "potrf", "getrf", "getrs", "trsm"
_OPERATIONS_PER_THREAD = 100_000


def is_available() -> bool:
    return all(find_symbol(f"{kind}{name}_") for name in _NAMES for kind in "sd")


@generator
def _kernel(name: str, kinds: str) -> KernelWriter:
    """A task is one matrix. An "a" is an address and its step in bytes, and an "n" is a number."""
    f = KernelWriter(name)
    (args, task, _), operands, place = f.parameters, [], 0
    for kind in kinds:
        if kind == "a":
            start, step = f.word(args, place, POINTER), f.word(args, place + 1)
            operands.append(f.value(POINTER, f"getelementptr i8, {start}, {step * task}"))
        else:
            value = (
                f.word(args, place)
                if kind == "n"
                else f.cast(1, DOUBLE if name[0] == "d" else FLOAT)
            )
            operands.append(f.allocate(1, value.type))
            f.store(operands[-1], value)
        place += {"a": 2, "n": 1, "1": 0}[kind]
    call_alone(f, f"{name}_", *operands)
    return f


def _call(name: str, matrices: View, operands: list[Any], writes: list[View]) -> list[Call]:
    """An operand is a view, a letter, a size, or None for the factor one."""
    count, args, kinds = math.prod(matrices.shape[:-2]), list[Any](), ""
    for each in operands:
        if isinstance(each, View):
            args += [each, math.prod(each.shape[len(matrices.shape) - 2 :]) * each.dtype.itemsize]
        elif each is not None:
            args.append(ord(each) if isinstance(each, str) else each)
        kinds += "a" if isinstance(each, View) else "1" if each is None else "n"
    kernel = _kernel(("d" if matrices.dtype == np.float64 else "s") + name, kinds)
    threads = max(1, hint(matrices.size * matrices.shape[-1]) // _OPERATIONS_PER_THREAD)
    reads = [each.buffer for each in operands if isinstance(each, View)]
    return [Call(kernel, args, count, reads, [each.buffer for each in writes], threads)]


def cholesky(x: View, failures: View) -> list[Call]:
    size = x.shape[-1]
    return _call("potrf", x, ["U", size, x, size, failures], [x, failures])


def lu(x: View, pivots: View, failures: View) -> list[Call]:
    size = x.shape[-1]
    return _call("getrf", x, [size, size, x, size, pivots, failures], [x, pivots, failures])


def lu_solve(factors: View, pivots: View, x: View, failures: View, adjoint: bool) -> list[Call]:
    count, size = x.shape[-2:]
    operands = ["N" if adjoint else "T", size, count, factors, size, pivots, x, size, failures]
    return _call("getrs", factors, operands, [x, failures])


def triangular_solve(matrix: View, x: View, lower: bool, adjoint: bool) -> list[Call]:
    size, count = x.shape[-2:]
    flags = ["R", "U" if lower else "L", "T" if adjoint else "N", "N"]
    return _call("trsm", matrix, [*flags, count, size, None, matrix, size, x, count], [x])
