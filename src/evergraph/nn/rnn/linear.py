"""The affine map that cells were built from, and that programs import for cells of their own."""

from typing import Any

from evergraph import ops
from evergraph.base import nest, releases
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.nn.rnn.naming import named
from evergraph.variables import (
    constant_initializer,
    get_variable,
    get_variable_scope,
    variable_scope,
)


def affine(parts: list[Any], kernel: Any, bias: Any = None) -> Tensor:
    product = ops.matmul(parts[0] if len(parts) == 1 else ops.concat(parts, 1), kernel)
    return product if bias is None else ops.bias_add(product, bias)


def _matrices(args: Any) -> list[Tensor]:
    if args is None or (nest.is_sequence(args) and not args):
        raise ValueError("`args` must be specified")
    return [convert_to_tensor(each) for each in (args if nest.is_sequence(args) else [args])]


class _Linear:
    """Gets its variables from the current scope when it is made."""

    def __init__(
        self, args: Any, output_size: Any, build_bias: bool, bias_initializer: Any = None,
        kernel_initializer: Any = None, *, names: tuple[str, str] | None = None,
    ) -> None:  # fmt: skip
        parts = _matrices(args)
        shapes = [each.shape for each in parts]
        if any(shape.rank != 2 for shape in shapes):
            raise ValueError(f"linear is expecting 2D arguments: {shapes}")
        if any(shape[1].value is None for shape in shapes):
            raise ValueError(f"linear expects shape[1] to be provided for shapes {shapes}")
        depth, dtype = sum(shape[1].value for shape in shapes), parts[0].dtype.base_dtype
        kernel, bias = names or (named("kernel"), named("bias"))
        self._weights = get_variable(kernel, [depth, output_size], dtype, kernel_initializer)
        self._biases = None
        if build_bias:
            with variable_scope(get_variable_scope(), auxiliary_name_scope=False) as scope:
                scope.set_partitioner(None)
                start = constant_initializer(0.0) if bias_initializer is None else bias_initializer
                self._biases = get_variable(bias, [output_size], dtype, start)

    def __call__(self, args: Any) -> Tensor:
        return affine(_matrices(args), self._weights, self._biases)


def linear(
    args: Any, output_size: Any, bias: bool, bias_initializer: Any = None,
    kernel_initializer: Any = None, bias_start: float | None = None, scope: Any = None,
) -> Tensor:  # fmt: skip
    """Early releases had `bias_start` and `scope` in the places of the two initializers."""
    if isinstance(bias_initializer, int | float):
        bias_start = bias_initializer
        if not callable(kernel_initializer):
            scope, kernel_initializer = scope or kernel_initializer, None
    if bias_start is not None:
        bias_initializer = constant_initializer(bias_start)
    names = ("Matrix", "Bias") if scope and releases.CAPITALIZED_CELL_NAMES.meant else None
    with variable_scope(scope or get_variable_scope(), auxiliary_name_scope=bool(scope)):
        layer = _Linear(args, output_size, bias, bias_initializer, kernel_initializer, names=names)
        return layer(args)
