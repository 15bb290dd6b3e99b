"""Fourier and cosine transforms over the last axes."""

import math
from collections.abc import Callable
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.arrays.common import size_along
from evergraph.ops.static import static_ints
from evergraph.ops.values import Value

__all__ = [
    "dct", "fft", "fft2d", "fft3d", "fftshift", "idct", "ifft", "ifft2d", "ifft3d", "ifftshift",
    "irfft", "irfft2d", "irfft3d", "rfft", "rfft2d", "rfft3d",
]  # fmt: skip

Transform = Callable[..., Tensor]


def _applied(transform: Any, x: Value, rank: int, lengths: Any = None) -> Value:
    axes = list(range(-rank, 0))
    if x.numel():
        return transform(x, lengths, axes)
    # The FFT libraries refuse an empty batch.
    one = transform(x.new_zeros([max(n, 1) for n in x.shape[-rank:]]), lengths, axes)
    return one.new_zeros(x.shape[:-rank] + one.shape if lengths else x.shape)


def fitted(x: Tensor, sizes: Any, rank: int = 1) -> Tensor:
    """`x` with its last axes cut or padded with zeros to the sizes."""
    leading = ops.shape(x)[:-rank]
    shape = ops.concat([leading, sizes], 0)
    lacking = ops.maximum(shape - ops.shape(x), 0)
    padded = ops.pad(x, ops.stack([ops.zeros_like(lacking), lacking], 1))
    result = ops.slice(padded, ops.zeros_like(shape), shape)
    result.set_shape(x.shape[:-rank] + (static_ints(convert_to_tensor(sizes)) or [None] * rank))
    return result


def _transforms(rank: int) -> tuple[Transform, Transform, Transform, Transform]:
    suffix = f"{rank}D" if rank > 1 else ""
    kinds = attr.one_of(dtypes.complex64, dtypes.complex128)(dtypes.complex64)
    forward = OpDef(f"FFT{suffix}(input: Tcomplex) -> Tcomplex", Tcomplex=kinds)
    inverse = OpDef(f"IFFT{suffix}(input: Tcomplex) -> Tcomplex", Tcomplex=kinds)
    from_real = OpDef(f"RFFT{suffix}(input: float32, #fft_length: int32) -> complex64")
    to_real = OpDef(f"IRFFT{suffix}(input: complex64, #fft_length: int32) -> float32")
    forward.kernel(lambda x: _applied(torch.fft.fftn, x, rank))
    inverse.kernel(lambda x: _applied(torch.fft.ifftn, x, rank))
    from_real.kernel(lambda x, lengths: _applied(torch.fft.rfftn, x, rank, lengths))
    to_real.kernel(lambda x, lengths: _applied(torch.fft.irfftn, x, rank, lengths))

    def real_shape(x: Tensor, lengths: Tensor, *, op: Operation) -> Any:
        lengths.shape.assert_is_compatible_with([rank])
        sizes = static_ints(lengths) or [None] * rank
        if op.definition is from_real and sizes[-1]:
            sizes[-1] = sizes[-1] // 2 + 1
        return x.shape.with_rank_at_least(rank)[:-rank] + sizes

    for definition in (forward, inverse):
        definition.shape(lambda x: x.shape.with_rank_at_least(rank))
    from_real.shape(real_shape)
    to_real.shape(real_shape)

    def count(x: Tensor) -> Tensor:
        return ops.cast(ops.reduce_prod(ops.shape(x)[-rank:]), x.dtype)

    forward.gradient(lambda op, grad: inverse(grad) * count(grad))
    inverse.gradient(lambda op, grad: forward(grad) / count(grad))

    @from_real.gradient
    def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
        x, lengths = op.inputs
        whole = fitted(grad, lengths, rank)
        return [fitted(ops.real(inverse(whole) * count(whole)), ops.shape(x)[-rank:], rank), None]

    @to_real.gradient
    def _(op: Operation, grad: Tensor) -> list[Tensor | None]:
        x, lengths = op.inputs
        # All but the real bins stand for a conjugate pair.
        bins = ops.range(lengths[-1] // 2 + 1)
        uses = ops.where_v2(ops.equal(2 * bins % lengths[-1], 0), 1.0, 2.0)
        spectrum = from_real(grad, lengths) * ops.to_complex64(uses / count(grad))
        return [fitted(spectrum, ops.shape(x)[-rank:], rank), None]

    def real_builder(definition: OpDef) -> Transform:
        def build(input_tensor: Any, fft_length: Any = None, name: str | None = None) -> Tensor:
            with name_scope(name, definition.type.lower(), [input_tensor, fft_length]) as scope:
                x = convert_to_tensor(input_tensor, definition.inputs[0].dtype)
                if fft_length is None:
                    fft_length = [size_along(x, axis) for axis in range(-rank, 0)]
                    if definition is to_real:
                        fft_length[-1] = 2 * (fft_length[-1] - 1)
                return definition(x, fft_length, name=scope)

        return build

    return (
        lambda input, name=None: forward(input, name=name),
        lambda input, name=None: inverse(input, name=name),
        real_builder(from_real),
        real_builder(to_real),
    )


fft, ifft, rfft, irfft = _transforms(1)
fft2d, ifft2d, rfft2d, irfft2d = _transforms(2)
fft3d, ifft3d, rfft3d, irfft3d = _transforms(3)


def _shifted(x: Any, axes: Any, direction: int, name: str) -> Tensor:
    with name_scope(name, values=[x]):
        x = convert_to_tensor(x)
        axes = ops.range(ops.rank(x)) if axes is None else ops.reshape(axes, [-1]) % ops.rank(x)
        return ops.roll(x, direction * (ops.gather(ops.shape(x), axes) // 2), axes)


def fftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    return _shifted(x, axes, 1, name or "fftshift")


def ifftshift(x: TensorLike, axes: Any = None, name: str | None = None) -> Tensor:
    return _shifted(x, axes, -1, name or "ifftshift")


def dct(
    input: TensorLike,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: Any = None,
    name: Any = None,
) -> Tensor:
    if type not in (1, 2, 3) or norm not in (None, "ortho") or (type == 1 and norm):
        raise ValueError(
            f"Types 1, 2 and 3 are supported, 2 and 3 with 'ortho'; got {type}, {norm}"
        )
    if axis != -1:
        raise NotImplementedError(f"axis must be -1. Got: {axis}")
    with name_scope(name, "dct", [input]):
        x = convert_to_tensor(input, dtypes.float32)
        x = x if n is None else fitted(x, [n])
        if type == 1:
            return ops.real(rfft(ops.concat([x, x[..., -2:0:-1]], -1)))
        size = size_along(x, -1)
        places, length = ops.to_float(ops.range(size)), ops.to_float(size)
        turns = ops.exp(ops.complex(0.0, places * (math.pi / 2) / length))
        scale: Any = 2.0
        if norm:
            scale = ops.sqrt(ops.where_v2(places > 0, 2.0, 1.0) / length)
        if type == 2:
            return scale * ops.real(rfft(x, [2 * size])[..., :size] / turns)
        if norm:
            x *= scale * ops.where_v2(places > 0, 0.5, 1.0)
        return 2 * length * irfft(ops.to_complex64(x) * turns, [2 * size])[..., :size]


def idct(
    input: TensorLike,
    type: int = 2,
    n: Any = None,
    axis: int = -1,
    norm: Any = None,
    name: Any = None,
) -> Tensor:
    return dct(input, {2: 3, 3: 2}.get(type, type), n, axis, norm, name)
