"""Linear operators that convolve around a ring or a torus, given by their Fourier transforms."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.distributions.linear_operators import LinearOperator
from evergraph.graph import Operation, Tensor, convert_to_tensor


class LinearOperatorCirculant(LinearOperator):
    """The last `block_depth` axes of `spectrum` hold the eigenvalues."""

    block_depth = 1

    def __init__(
        self, spectrum: Any, input_output_dtype: Any = dtypes.complex64, *args: Any, **kwargs: Any
    ) -> None:
        spectrum, depth = convert_to_tensor(spectrum), self.block_depth
        is_wide = spectrum.dtype.real_dtype.base_dtype is dtypes.float64
        self.spectrum = ops.cast(spectrum, dtypes.complex128 if is_wide else dtypes.complex64)
        self.block_shape = spectrum.shape.with_rank_at_least(depth)[-depth:]
        self._dtype = dtypes.as_dtype(input_output_dtype)
        block = self.block_shape_tensor()
        count = ops.reduce_prod(block)
        units = ops.reshape(ops.eye(count, dtype=self.spectrum.dtype), ops.concat([[-1], block], 0))
        scaled = ops.expand_dims(self.spectrum, -depth - 1) * self._transform("fft", units)
        sizes = ops.concat([ops.shape(spectrum)[:-depth], [count, count]], 0)
        columns = ops.reshape(self._transform("ifft", scaled), sizes)
        columns.set_shape(
            spectrum.shape[:-depth].concatenate([self.block_shape.num_elements()] * 2)
        )
        super().__init__(ops.cast(ops.matrix_transpose(columns), self._dtype), *args, **kwargs)

    def _transform(self, kind: str, x: Tensor) -> Tensor:
        return getattr(ops, kind if self.block_depth == 1 else f"{kind}{self.block_depth}d")(x)

    def block_shape_tensor(self) -> Tensor:
        return ops.shape(self.spectrum)[-self.block_depth :]

    def convolution_kernel(self, name: str = "convolution_kernel") -> Tensor:
        return ops.cast(self._transform("ifft", self.spectrum), self.dtype, name)

    def assert_hermitian_spectrum(self, name: str = "assert_hermitian_spectrum") -> Operation:
        excess = ops.abs(ops.imag(self._transform("ifft", self.spectrum)))
        return ops.assert_less(excess, 1e-6, message="Spectrum was not Hermitian", name=name)


class LinearOperatorCirculant2D(LinearOperatorCirculant):
    block_depth = 2


class LinearOperatorCirculant3D(LinearOperatorCirculant):
    block_depth = 3
