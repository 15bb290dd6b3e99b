"""The many spellings of pooling."""

from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base.old_signatures import renamed
from evergraph.graph import OpDef, Tensor, TensorLike, convert_to_tensor, is_tensor, name_scope
from evergraph.ops.neural import pooling_ops
from evergraph.ops.neural.convolutions import as_2d, check_not_strided_and_dilated
from evergraph.ops.neural.geometry import per_axis

__all__ = [
    "avg_pool", "avg_pool1d", "avg_pool3d", "avg_pool_v2", "max_pool", "max_pool1d", "max_pool2d",
    "max_pool3d", "max_pool_v2", "max_pool_with_argmax", "pool",
]  # fmt: skip

Name = str | None
_DEFINITIONS: dict[tuple[str, int], OpDef] = {
    ("MAX", 2): pooling_ops.MAX_POOL,
    ("AVG", 2): pooling_ops.AVG_POOL,
    ("MAX", 3): pooling_ops.MAX_POOL_3D,
    ("AVG", 3): pooling_ops.AVG_POOL_3D,
}


def _pool(
    kind: str,
    rank: int,
    x: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: Any,
    name: Name,
) -> Tensor:
    if rank == 1:
        with name_scope(name, f"{kind.title()}Pool1d", [x]) as scope:
            axis, settings = as_2d(data_format, ksize=ksize, strides=strides)
            y = _pool(kind, 2, ops.expand_dims(x, axis), padding=padding, name=scope, **settings)
            return ops.squeeze(y, [axis])
    settings = {"padding": padding, "data_format": data_format, "name": name}
    if not is_tensor(ksize):
        ksize = per_axis(ksize, rank, data_format, "ksize")
    if not is_tensor(strides):
        strides = per_axis(strides, rank, data_format, "strides")
    given = [y for each in (ksize, strides) for y in (each if isinstance(each, list) else [each])]
    if (kind, rank) == ("MAX", 2) and any(map(is_tensor, given)):
        return pooling_ops.MAX_POOL_V2(x, ksize, strides, **settings)
    return _DEFINITIONS[kind, rank](x, ksize=ksize, strides=strides, **settings)


def _spatial_rank(x: Any, data_format: Any) -> int:
    rank = convert_to_tensor(x).shape.rank or len(data_format or "")
    if rank not in (3, 4, 5):
        raise ValueError(f"Input tensor must be of rank 3, 4 or 5 but was {rank or 'unknown'}.")
    return rank - 2


def max_pool(
    value: TensorLike | None = None, ksize: Any = None, strides: Any = None, padding: Any = None,
    data_format: Any = "NHWC", name: Name = None, input: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    """The largest element of each window."""
    value = renamed("input", input, "value", value)
    return _pool("MAX", 2, value, ksize, strides, padding, data_format, name)


def avg_pool(
    value: TensorLike | None = None, ksize: Any = None, strides: Any = None, padding: Any = None,
    data_format: Any = "NHWC", name: Name = None, input: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    """The mean of each window, in which padding does not count."""
    value = renamed("input", input, "value", value)
    return _pool("AVG", 2, value, ksize, strides, padding, data_format, name)


def _spelling(function_name: str, kind: str, rank: int | None, default_name: Name = None) -> Any:
    def function(
        input: TensorLike,
        ksize: Any,
        strides: Any,
        padding: str,
        data_format: Any = None,
        name: Name = None,
    ) -> Tensor:
        count = rank or _spatial_rank(input, data_format)
        return _pool(kind, count, input, ksize, strides, padding, data_format, name or default_name)

    function.__name__ = function.__qualname__ = function_name
    return function


max_pool1d = _spelling("max_pool1d", "MAX", 1)
max_pool2d = _spelling("max_pool2d", "MAX", 2, "MaxPool2d")
max_pool3d = _spelling("max_pool3d", "MAX", 3)
max_pool_v2 = _spelling("max_pool_v2", "MAX", None)
avg_pool1d = _spelling("avg_pool1d", "AVG", 1)
avg_pool3d = _spelling("avg_pool3d", "AVG", 3)
avg_pool_v2 = _spelling("avg_pool_v2", "AVG", None)


class MaxPoolWithArgmax(NamedTuple):
    output: Tensor
    argmax: Tensor


def max_pool_with_argmax(
    input: TensorLike, ksize: Any, strides: Any, padding: str, data_format: str = "NHWC",
    Targmax: Any = None, name: Name = None, output_dtype: Any = None,
    include_batch_in_index: bool = False,
) -> MaxPoolWithArgmax:  # fmt: skip
    if data_format != "NHWC":
        raise ValueError("Data formats other than 'NHWC' are not yet supported")
    outputs = pooling_ops.MAX_POOL_WITH_ARGMAX(
        input,
        ksize=per_axis(ksize, 2, data_format, "ksize"),
        strides=per_axis(strides, 2, data_format, "strides"),
        padding=padding,
        Targmax=renamed("output_dtype", output_dtype, "Targmax", Targmax),
        include_batch_in_index=include_batch_in_index,
        name=name,
    )
    return MaxPoolWithArgmax(*outputs)


def pool(
    input: TensorLike, window_shape: Any, pooling_type: str, padding: str,
    dilation_rate: Any = None, strides: Any = None, name: Name = None, data_format: Any = None,
    dilations: Any = None,
) -> Tensor:  # fmt: skip
    rank = len(window_shape)
    if pooling_type not in ("MAX", "AVG") or rank not in (1, 2, 3):
        raise ValueError(f"{rank}-D {pooling_type} pooling is not supported.")
    rates = renamed("dilations", dilations, "dilation_rate", dilation_rate)
    rates, strides = ([1] * rank if each is None else list(each) for each in (rates, strides))
    if len(rates) != rank or len(strides) != rank:
        raise ValueError(f"strides and dilation_rate must have {rank} values, like window_shape")
    check_not_strided_and_dilated(strides, rates)
    if padding == "SAME" and max(rates) > 1:
        raise ValueError("pooling with SAME padding is not implemented for dilation_rate > 1")
    with name_scope(name, f"{pooling_type.lower()}_pool", [input]) as scope:

        def undilated(x: Tensor, _: int, padding: str) -> Tensor:
            return _pool(pooling_type, rank, x, window_shape, strides, padding, data_format, scope)

        return ops.with_space_to_batch(input, rates, padding, undilated, data_format=data_format)
