"""Fourier transforms. ONNX has no complex numbers, so each is a pair of real tensors."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from evergraph.export.onnx.arithmetic import cast
from evergraph.export.onnx.arrays import arange, cat, stack
from evergraph.export.onnx.graphs import FUNCTIONS, Symbol, function, node, nodes

# What treats the real and the imaginary parts alike, and keeps them apart.
_BY_PARTS = """cat clone detach expand flatten flip getitem mean movedim pad permute repeat
reshape roll squeeze stack sum transpose unsqueeze where zeros_like""".split()  # noqa: SIM905


@function("complex")
@dataclass
class Complex:
    real: Any
    imag: Any

    def __post_init__(self) -> None:
        if self.real.sizes != self.imag.sizes:
            sizes = (self.real + self.imag).shape
            self.real, self.imag = self.real.expand(sizes), self.imag.expand(sizes)

    shape = property(lambda self: self.real.shape)
    T = mT = property(lambda self: self.transpose(-2, -1))

    def __getattr__(self, name: str) -> Any:
        if name not in (*_BY_PARTS, "exp", "to"):
            raise AttributeError(name)
        return functools.partial(FUNCTIONS[name], self)

    def __getitem__(self, index: Any) -> "Complex":
        return self.getitem(index)

    def __abs__(self) -> Symbol:
        return (self.real * self.real + self.imag * self.imag).sqrt()

    def __neg__(self) -> "Complex":
        return Complex(-self.real, -self.imag)

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return self + -other

    def _product(self, other: "Complex", times: Callable[[Any, Any], Any]) -> "Complex":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(times(a, c) - times(b, d), times(a, d) + times(b, c))

    def __mul__(self, other: "Complex") -> "Complex":
        return self._product(other, lambda a, b: a * b)

    def __matmul__(self, other: "Complex") -> "Complex":
        return self._product(other, lambda a, b: a @ b)

    def __truediv__(self, other: "Complex") -> "Complex":
        norm = other.real * other.real + other.imag * other.imag
        return self * Complex(other.real / norm, -other.imag / norm)


def _part(x: Any, name: str) -> Any:
    if isinstance(x, list):
        return [_part(each, name) for each in x]
    return getattr(x, name) if isinstance(x, Complex) else x


def _by_parts(plain: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*given: Any, **options: Any) -> Any:
        items = (each for x in given for each in (x if isinstance(x, list) else [x]))
        if not any(isinstance(each, Complex) for each in items):
            return plain(*given, **options)
        return Complex(*(plain(*_part(list(given), name), **options) for name in ("real", "imag")))

    return apply


for _name in _BY_PARTS:
    FUNCTIONS[_name] = _by_parts(FUNCTIONS[_name])


@function("to")
def _(x: Any, dtype: torch.dtype) -> Any:
    if not dtype.is_complex:
        return cast(x, dtype)
    parts = (x.real, x.imag) if isinstance(x, Complex) else (x, x.zeros_like())
    return Complex(*(cast(part, dtype.to_real()) for part in parts))


@function("exp")
def _(x: Any) -> Any:
    if isinstance(x, Symbol):
        return node("Exp", x)
    return Complex(x.real.exp() * x.imag.cos(), x.real.exp() * x.imag.sin())


function("real")(lambda x: x.real)
function("imag")(lambda x: x.imag)
function("abs")(abs)
function("angle")(lambda x: x.imag.atan2(x.real))
function("conj_physical")(lambda x: Complex(x.real, -x.imag))


def _transformed(parts: list[Any], axis: int, inverse: bool = False) -> Complex:
    """Of a real signal, which has one part, it gives the first half."""
    x: Any = stack(parts, -1).movedim(axis - 1, -2)
    length, is_real = x.shape[-2], len(parts) == 1
    like = x.like("", (None, None, 2))
    options = {"axis": 1, "inverse": int(inverse), "onesided": int(is_real)}
    (rows,) = nodes("DFT", x.reshape(-1, length, len(parts)), likes=[like], **options)
    x = rows.reshape([*x.shape[:-2], length // 2 + 1 if is_real else length, 2])
    return Complex(x[..., 0], x[..., 1]).movedim(-1, axis)


def _fitted(x: Any, *sizes: Any) -> Any:
    """Cuts the last axes to those sizes, or pads them."""
    return x.pad([n for new, old in zip(sizes[::-1], x.shape[::-1]) for n in (0, new - old)])


@function("fft")
def _fft(x: Complex, axis: int = -1, inverse: bool = False) -> Complex:
    return _transformed([x.real, x.imag], axis, inverse)


@function("rfft")
def _rfft(x: Symbol, length: Any) -> Complex:
    return _transformed([_fitted(x, length)], -1)


@function("irfft")
def _irfft(x: Complex, length: Any) -> Symbol:
    half, rest = _fitted(x, length // 2 + 1), arange((length - 1) // 2, 0, -1)
    real, imag = half.real, half.imag
    return _fft(
        Complex(cat([real, real[..., rest]], -1), cat([imag, -imag[..., rest]], -1)), -1, True
    ).real


function("ifft")(lambda x: _fft(x, -1, True))
function("fft2")(lambda x: _fft(_fft(x), -2))
function("ifft2")(lambda x: _fft(_fft(x, -1, True), -2, True))
function("rfft2")(lambda x, sizes: _fft(_rfft(_fitted(x, *sizes), sizes[1]), -2))
function("irfft2")(
    lambda x, sizes: _irfft(_fft(_fitted(x, sizes[0], x.shape[-1]), -2, True), sizes[1])
)
