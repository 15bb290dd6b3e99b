"""Spectra of real signals. ONNX has no complex numbers, so each is a pair of real tensors."""

from dataclasses import dataclass
from typing import Any

from evergraph.export.onnx.graphs import Symbol, function, node, nodes


@function("complex")
@dataclass
class Complex:
    real: Any
    imag: Any

    @property
    def shape(self) -> Any:
        return self.real.shape

    def __getitem__(self, index: Any) -> "Complex":
        return Complex(self.real[index], self.imag[index])

    def __abs__(self) -> Symbol:
        return (self.real * self.real + self.imag * self.imag).sqrt()

    def exp(self) -> "Complex":
        return Complex(self.real.exp() * self.imag.cos(), self.real.exp() * self.imag.sin())

    def __truediv__(self, other: "Complex") -> "Complex":
        norm = other.real * other.real + other.imag * other.imag
        return self * Complex(other.real / norm, -other.imag / norm)

    def __mul__(self, other: "Complex") -> "Complex":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)


@function("rfft")
def _(x: Any, length: Any) -> Complex:
    rows = x.pad((0, length - x.shape[-1])).reshape(-1, length, 1)
    (parts,) = nodes("DFT", rows, likes=[x.like("", (None, None, 2))], axis=1, onesided=1)
    parts = parts.reshape([*x.shape[:-1], length // 2 + 1, 2])
    return Complex(parts[..., 0], parts[..., 1])


function("real")(lambda x: x.real)
function("imag")(lambda x: x.imag)
function("abs")(abs)
function("exp")(lambda x: x.exp() if isinstance(x, Complex) else node("Exp", x))
