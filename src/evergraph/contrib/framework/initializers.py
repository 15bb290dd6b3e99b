"""Kernels that make a convolution keep norms (Xiao et al., 2018), and zeroing in place."""

import itertools
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, control_dependencies, name_scope
from evergraph.variables.initializers import Orthogonal


class ConvolutionDeltaOrthogonal(Orthogonal):
    """An orthogonal matrix at the centre of the window, and zeros around it."""

    _ranks: tuple[int, ...] = (3, 4, 5)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        sizes = [int(size) for size in shape]
        if len(sizes) not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueError(f"The kernel must have rank {ranks}, but its shape is {sizes}.")
        *window, inputs, outputs = sizes
        if inputs > outputs:
            raise ValueError(f"The kernel has more input than output channels: {sizes}.")
        seeds = itertools.repeat(None) if self.seed is None else itertools.count(self.seed)

        def draw() -> Tensor:
            return Orthogonal(1.0, next(seeds), dtype or self.dtype)([outputs, outputs])

        centre = ops.reshape(draw()[:inputs], [1] * len(window) + [inputs, outputs])
        return self.gain * self._spread(centre, window, draw)

    def _spread(self, kernel: Tensor, window: list[int], draw: Callable[[], Tensor]) -> Tensor:
        return ops.pad(kernel, [[(size - 1) // 2, size // 2] for size in window] + [[0, 0]] * 2)


class _ConvolutionOrthogonal(ConvolutionDeltaOrthogonal):
    def _spread(self, kernel: Tensor, window: list[int], draw: Callable[[], Tensor]) -> Tensor:
        if len(set(window)) > 1:
            raise ValueError(f"Kernel sizes must be equal, but they are {window}.")
        axes = range(len(window) + 2)
        # Shifting one random subspace of the channels by a pixel keeps every norm.
        for _, axis in itertools.product(range(window[0] - 1), axes[:-2]):
            basis = draw()
            basis *= ops.cast(draw()[0] > 0, basis.dtype)
            kept = ops.tensordot(kernel, ops.matmul(basis, basis, transpose_b=True), 1)
            after = [[0, int(each == axis)] for each in axes]
            kernel = ops.pad(kept, after) + ops.pad(kernel - kept, [pair[::-1] for pair in after])
        return kernel


class ConvolutionOrthogonal1D(_ConvolutionOrthogonal):
    _ranks = (3,)


class ConvolutionOrthogonal2D(_ConvolutionOrthogonal):
    _ranks = (4,)


class ConvolutionOrthogonal3D(_ConvolutionOrthogonal):
    _ranks = (5,)


def zero_initializer(ref: Any, use_locking: bool = True, name: str = "zero_initializer") -> Tensor:
    """Initializes a variable to zeros. It is an error if the variable has a value."""
    with name_scope(name, values=[ref]) as scope:
        problem = f"{ref.name} is already initialized"
        with control_dependencies([ops.Assert(~ops.is_variable_initialized(ref), [problem])]):
            zeros = ops.zeros(ref.shape, dtypes.as_dtype(ref.dtype).base_dtype)
            return ops.assign(ref, zeros, use_locking=use_locking, name=scope)
