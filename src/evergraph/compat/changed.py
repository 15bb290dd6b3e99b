"""The names of `tf.compat.v2` whose meaning differs by more than their parameters."""

from collections.abc import Sequence
from typing import Any

from evergraph import ops, variables
from evergraph.graph import Tensor, convert_to_tensor, name_scope

_VARIABLE_ARGUMENTS = (
    "initial_value", "trainable", "validate_shape", "caching_device", "name", "variable_def",
    "dtype", "import_scope", "constraint", "synchronization", "aggregation", "shape",
)  # fmt: skip


class _EveryVariable(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not Variable:
            return super().__call__(*args, **kwargs)
        named = dict(zip(_VARIABLE_ARGUMENTS, args))
        return variables.Variable(**named, **kwargs, use_resource=True)

    def __instancecheck__(cls, instance: Any) -> bool:
        is_built_in = cls is Variable and isinstance(instance, variables.Variable)
        return is_built_in or super().__instancecheck__(instance)


class Variable(metaclass=_EveryVariable):
    """Makes resource variables, and counts every variable as an instance."""


class Reduction:
    AUTO = "auto"
    NONE = "none"
    SUM = "sum"
    SUM_OVER_BATCH_SIZE = "sum_over_batch_size"

    @classmethod
    def all(cls) -> tuple[str, ...]:
        return cls.AUTO, cls.NONE, cls.SUM, cls.SUM_OVER_BATCH_SIZE


def _sparse_reduction(dense: Any, sparse: Any) -> Any:
    def reduce(
        sp_input: Any, axis: Any = None, keepdims: Any = None, output_is_sparse: bool = False,
        name: str | None = None,
    ) -> Any:  # fmt: skip
        with name_scope(name, "SparseReduce"):
            return (sparse if output_is_sparse else dense)(sp_input, axis, keepdims)

    return reduce


sparse_reduce_max = _sparse_reduction(ops.sparse_reduce_max, ops.sparse_reduce_max_sparse)
sparse_reduce_sum = _sparse_reduction(ops.sparse_reduce_sum, ops.sparse_reduce_sum_sparse)


def _channels_last(data_format: str) -> None:
    if data_format != "NHWC":
        raise ValueError("Data formats other than NHWC are not yet supported")


def dilation2d(
    input: Any, filters: Any, strides: Any, padding: str, data_format: str, dilations: Any,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    _channels_last(data_format)
    return ops.dilation2d(input, filters, strides, dilations, padding, name)


def erosion2d(
    value: Any, filters: Any, strides: Any, padding: str, data_format: str, dilations: Any,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    _channels_last(data_format)
    return ops.erosion2d(value, filters, strides, dilations, padding, name)


def _fractional(first: Any) -> Any:
    def pool(
        value: Any, pooling_ratio: Any, pseudo_random: bool = False, overlapping: bool = False,
        seed: int = 0, name: str | None = None,
    ) -> Any:  # fmt: skip
        """With a seed, every run pools the same regions."""
        ratios = list(pooling_ratio) if isinstance(pooling_ratio, Sequence) else [pooling_ratio]
        ratios = ratios if len(ratios) > 2 else [1, ratios[0], ratios[-1], 1]
        return first(value, ratios, pseudo_random, overlapping, bool(seed), seed, name=name)

    return pool


fractional_avg_pool = _fractional(ops.fractional_avg_pool)
fractional_max_pool = _fractional(ops.fractional_max_pool)


def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    losses = convert_to_tensor(per_example_loss)
    count = ops.shape(losses)[0] if global_batch_size is None else global_batch_size
    if sample_weight is not None:
        losses *= ops.cast(sample_weight, losses.dtype)
    return ops.reduce_sum(losses) / ops.cast(count, losses.dtype)
