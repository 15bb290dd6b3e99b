"""Local response normalisation, which takes PyTorch twenty passes over memory with its gradient."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph.backends.cpu.kernels.writer import FLOAT, Value
from evergraph.backends.cuda.ptx import Launch, Memory, Writer, generator
from evergraph.backends.cuda.rows import kernel, routine
from evergraph.ir.views import View, fresh

_REAL = np.dtype(np.float32)


def _nearby(f: Writer, depth: Value, radius: int, term: Callable[[Value], Value]) -> Value:
    """The sum over the channels around the thread's own."""
    first = f.number - (channel := f.number % depth)
    total = f.variable(0.0, FLOAT)
    with f.loop(f.maximum(channel - radius, 0), f.minimum(channel + radius + 1, depth)) as other:
        total.add(term(first + other))
    return total.get()


def _inverse_power(f: Writer, x: Value, beta: float) -> Value:
    def function(name: str, value: Value) -> Value:
        result = f.elements.apply(name, [f.convert("bitcast", value, "<1 x float>")], _REAL, _REAL)
        return f.convert("bitcast", result, FLOAT)

    return function("exp", function("log", x) * -beta)


def _norm(f: Writer, x: Memory, depth: Value, radius: int, bias: float, alpha: float) -> Value:
    return _nearby(f, depth, radius, lambda at: x.number(at) * x.number(at)) * alpha + bias


@generator
def _forward(radius: int, bias: float, alpha: float, beta: float) -> Writer:
    f = kernel("lrn")
    depth, x, out = f.parameter(), f.array(_REAL), f.array(_REAL)
    norm = _norm(f, x, depth, radius, bias, alpha)
    out[f.number] = x.number(f.number) * _inverse_power(f, norm, beta)
    return f


@routine
def lrn(status: View, x: View, out: View, **options: Any) -> Iterator[Launch]:
    yield Launch(_forward(**options), x.size, [status, x.size, x.shape[-1], x, out])


@generator
def _direct(radius: int, bias: float, alpha: float, beta: float) -> Writer:
    """The gradient as if the norm were fixed, and what each element gives its neighbours."""
    f = kernel("lrn_gradient")
    depth, (x, dy, dx, shares) = f.parameter(), (f.array(_REAL) for _ in range(4))
    norm = _norm(f, x, depth, radius, bias, alpha)
    dx[f.number] = direct = dy.number(f.number) * _inverse_power(f, norm, beta)
    shares[f.number] = direct * x.number(f.number) / norm * (-2 * alpha * beta)
    return f


@generator
def _through_norm(radius: int) -> Writer:
    f = kernel("lrn_gradient_sums")
    depth, (x, shares, dx) = f.parameter(), (f.array(_REAL) for _ in range(3))
    total = _nearby(f, depth, radius, shares.number)
    dx[f.number] = dx.number(f.number) + x.number(f.number) * total
    return f


@routine
def lrn_gradient(status: View, x: View, dy: View, dx: View, **options: Any) -> Iterator[Launch]:
    shares, common = fresh(x.shape, x.dtype), [status, x.size, x.shape[-1], x]
    yield Launch(_direct(**options), x.size, [*common, dy, dx, shares])
    yield Launch(_through_norm(options["radius"]), x.size, [*common, shares, dx])
