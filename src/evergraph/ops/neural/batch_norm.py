"""Batch normalization, fused and composed."""

from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.base.old_signatures import renamed
from evergraph.graph import (
    OpDef,
    Operation,
    Tensor,
    TensorLike,
    attr,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.neural.convolution_ops import FORMAT_2D
from evergraph.ops.neural.geometry import channels
from evergraph.ops.neural.layouts import from_torch, to_torch
from evergraph.ops.values import Value

__all__ = ["batch_norm_with_global_normalization", "batch_normalization", "fused_batch_norm"]

# cuDNN's least epsilon, which TensorFlow applied on every device.
_LEAST_EPSILON = 1.001e-5
_ATTRS: dict[str, Any] = {
    "epsilon": attr.FLOAT(1e-4), "data_format": FORMAT_2D, "is_training": attr.BOOL(True),
}  # fmt: skip


def _shapes(x: Tensor, vectors: Any, op: Operation, count: int) -> list[Any]:
    sizes, data_format = x.shape.with_rank(4).as_list(), op.attrs["data_format"]
    depth = x.shape.with_rank(4)[1:2] if data_format == "NCHW" else x.shape.with_rank(4)[3:]
    for vector in vectors:
        depth = depth.merge_with(vector.shape)
    sizes[1 if data_format == "NCHW" else 3] = depth[0].value
    return [sizes, *[depth] * count]


def _forward_shapes(x: Tensor, *vectors: Tensor, op: Operation) -> list[Any]:
    shapes = _shapes(x, vectors[:2] if op.attrs["is_training"] else vectors, op, 4)
    return shapes + [None] * (len(op.outputs) - 5)


def _backward_shapes(grad: Tensor, x: Tensor, scale: Tensor, *kept: Tensor, op: Operation) -> Any:
    return [*_shapes(x, [scale], op, 2), [0], [0]]


def _check(x: Value, vectors: list[Value], data_format: str) -> None:
    if x.ndim != 4 or any(each.shape != (channels(x.shape, data_format),) for each in vectors):
        raise errors.InvalidArgumentError.of(
            "input must be 4-dimensional, with a scale, offset, mean and variance a channel, but "
            f"the shapes are {[list(each.shape) for each in (x, *vectors)]}"
        )


def _forward(
    x: Value, scale: Value, offset: Value, mean: Value, variance: Value, *, op: Operation
) -> list[Value]:
    """The two reserve spaces are the mean and variance that were used."""
    data_format, training = op.attrs["data_format"], op.attrs["is_training"]
    _check(x, [scale, offset] if training else [scale, offset, mean, variance], data_format)
    spare = [scale.new_zeros(())] * (len(op.outputs) - 5)
    if not x.numel():
        return [x, *[torch.full_like(scale, torch.nan)] * 4, *spare]
    data = to_torch(x.contiguous(), data_format).to(scale.dtype)
    reported = variance
    if training:
        if data.device.type == "mps":  # Which lacks the faster kernel.
            variance, mean = torch.var_mean(data, [0, *range(2, data.ndim)], correction=0)
        else:
            mean, variance = torch.batch_norm_update_stats(data, None, None, 0.0)
        count = data.numel() // data.shape[1]
        reported = variance * (count / max(count - 1, 1))
    y = torch.native_batch_norm(
        data, scale, offset, mean, variance, False, 0.0, op.attrs["epsilon"]
    )
    return [from_torch(y[0], data_format).to(x.dtype), mean, reported, mean, variance, *spare]


def _backward(
    grad: Value, x: Value, scale: Value, mean: Value, variance: Value, *spare: Value, op: Operation
) -> list[Value]:
    data_format, epsilon = op.attrs["data_format"], op.attrs["epsilon"]
    _check(x, [scale, mean, variance], data_format)
    if grad.shape != x.shape:
        raise errors.InvalidArgumentError.of("x and y_backprop must have same shape")
    empty = scale.new_zeros(0)
    if not x.numel():
        return [x, torch.zeros_like(scale), torch.zeros_like(scale), empty, empty]
    grad, data = (to_torch(each.contiguous(), data_format).to(scale.dtype) for each in (grad, x))
    by_x, by_scale, by_offset = torch.ops.aten.native_batch_norm_backward.default(
        grad, data, scale, mean, variance, mean, (variance + epsilon).rsqrt(),
        op.attrs["is_training"], epsilon, [True] * 3,
    )  # fmt: skip
    return [from_torch(by_x, data_format).to(x.dtype), by_scale, by_offset, empty, empty]


def _second_gradient(op: Operation, by_x: Any, by_scale: Any, by_offset: Any, *_: Any) -> list[Any]:
    dtype, training = op.inputs[2].dtype, op.attrs["is_training"]
    first = op.attrs["data_format"] == "NCHW"
    axes, spread = ([0, 2, 3], [-1, 1, 1]) if first else ([0, 1, 2], [-1])
    by_x, by_scale, by_offset = (
        ops.zeros_like(output) if each is None else each
        for each, output in zip((by_x, by_scale, by_offset), op.outputs)
    )
    grad, x, outer = (ops.cast(each, dtype) for each in (*op.inputs[:2], by_x))
    scale, mean, variance, by_scale, by_offset = (
        ops.reshape(each, spread) for each in (*op.inputs[2:5], by_scale, by_offset)
    )

    def average(values: Tensor) -> Tensor:
        return ops.reduce_mean(values, axes, keepdims=True)

    if training:
        mean = average(x)
        variance = average(ops.square(x - mean))
    inverse = ops.rsqrt(variance + op.attrs["epsilon"])
    normal = (x - mean) * inverse

    def projected(values: Tensor) -> Tensor:
        return values - average(values) - normal * average(values * normal) if training else values

    product = outer * projected(grad)
    to_grad = scale * inverse * projected(outer) + by_scale * normal + by_offset
    to_normal = by_scale * grad
    if training:
        mixed = outer * average(grad * normal) + grad * average(outer * normal)
        to_normal = projected(to_normal - scale * inverse * mixed)
        to_normal -= scale * inverse * normal * average(product)
    to_data = [ops.cast(each, op.inputs[1].dtype) for each in (to_grad, to_normal * inverse)]
    return [*to_data, ops.reduce_sum(product * inverse, axes), *[None] * (len(op.inputs) - 3)]


def _define(version: str) -> OpDef:
    u = "U" if version else "T"
    kept = ", ".join(f"reserve_space_{n}: {u}" for n in range(1, 4 if version == "V3" else 3))
    forward = OpDef(
        f"FusedBatchNorm{version}(x: T, scale: {u}, offset: {u}, mean: {u}, variance: {u}) -> "
        f"y: T, batch_mean: {u}, batch_variance: {u}, {kept}",
        T=attr.FLOATING,
        **_ATTRS,
    )
    backward = OpDef(
        f"FusedBatchNormGrad{version}(y_backprop: T, x: T, scale: {u}, {kept}) -> x_backprop: T, "
        f"scale_backprop: {u}, offset_backprop: {u}, reserve_space_4: {u}, reserve_space_5: {u}",
        **_ATTRS,
    )
    forward.shape(_forward_shapes)
    forward.kernel(_forward)
    backward.shape(_backward_shapes)
    backward.kernel(_backward)
    backward.gradient(_second_gradient)

    @forward.gradient
    def _(op: Operation, grad: Tensor | None, *_: Any) -> list[Any]:
        if grad is None:
            return [None] * 5
        statistics = op.outputs[3:5] if op.attrs["is_training"] else op.inputs[3:]
        attrs = {name: op.attrs[name] for name in _ATTRS}
        results = backward(grad, *op.inputs[:2], *statistics, *op.outputs[5:], **attrs)
        return [*results[:3], None, None]

    return forward


FUSED_BATCH_NORM, FUSED_BATCH_NORM_V2, FUSED_BATCH_NORM_V3 = map(_define, ("", "V2", "V3"))


def fused_batch_norm(
    x: TensorLike, scale: Any, offset: Any, mean: TensorLike | None = None,
    variance: TensorLike | None = None, epsilon: float = 0.001, data_format: str = "NHWC",
    is_training: bool = True, name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    if is_training and (mean is not None or variance is not None):
        raise ValueError("Both 'mean' and 'variance' must be None if is_training is True.")
    x = convert_to_tensor(x, name="input")
    wide = dtypes.float64 if x.dtype == dtypes.float64 else dtypes.float32
    vectors = [
        convert_to_tensor([] if each is None else each, preferred_dtype=wide)
        for each in (scale, offset, mean, variance)
    ]
    attrs: Any = {"data_format": data_format, "is_training": is_training, "name": name}
    return FUSED_BATCH_NORM_V3(x, *vectors, epsilon=max(epsilon, _LEAST_EPSILON), **attrs)[:3]


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """`(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`."""
    with name_scope(name, "batchnorm", [x, mean, variance, scale, offset]):
        factor = ops.rsqrt(variance + variance_epsilon)
        if scale is not None:
            factor *= scale
        x = convert_to_tensor(x, preferred_dtype=factor.dtype, name="x")
        scaled = x * ops.cast(factor, x.dtype)
        shift = -mean * factor if offset is None else offset - mean * factor
        return scaled + ops.cast(shift, x.dtype)


def batch_norm_with_global_normalization(
    t: TensorLike | None = None, m: Any = None, v: Any = None, beta: Any = None, gamma: Any = None,
    variance_epsilon: Any = None, scale_after_normalization: Any = None, name: str | None = None,
    input: TensorLike | None = None, mean: TensorLike | None = None,
    variance: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    t, m = renamed("input", input, "t", t), renamed("mean", mean, "m", m)
    v, gamma = renamed("variance", variance, "v", v), gamma if scale_after_normalization else None
    return batch_normalization(t, m, v, beta, gamma, variance_epsilon, name)


# Only imported graphs hold this op: Inception's published ones do.
GLOBAL_NORMALIZATION = OpDef(
    "BatchNormWithGlobalNormalization(t: T, m: T, v: T, beta: T, gamma: T) -> T",
    variance_epsilon=attr.FLOAT,
    scale_after_normalization=attr.BOOL,
)
GLOBAL_NORMALIZATION.shape(lambda x, *vectors: x.shape.with_rank(4))


@GLOBAL_NORMALIZATION.kernel
def _(x: Value, mean: Value, variance: Value, beta: Value, gamma: Value, *, op: Operation) -> Value:
    factor = (variance + op.attrs["variance_epsilon"]).rsqrt()
    factor = factor * gamma if op.attrs["scale_after_normalization"] else factor
    return torch.addcmul(beta - mean * factor, x, factor)


@GLOBAL_NORMALIZATION.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    x, mean, variance, _, gamma = op.inputs
    scaled = op.attrs["scale_after_normalization"]
    inverse = ops.rsqrt(variance + op.attrs["variance_epsilon"])
    factor = inverse * gamma if scaled else inverse
    total, moment = (ops.reduce_sum(each, [0, 1, 2]) for each in (grad, grad * (x - mean)))
    by_variance = -0.5 * moment * factor * inverse * inverse
    by_gamma = moment * inverse if scaled else ops.zeros_like(gamma)
    return [grad * factor, -total * factor, by_variance, total, by_gamma]
