"""The op types of max and average pooling, in two and three dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from evergraph import ops
from evergraph.base import dtypes, errors
from evergraph.graph import OpDef, Operation, Tensor, attr
from evergraph.ops.arrays.gathering import check_indices
from evergraph.ops.neural.convolution_ops import FORMAT_2D, FORMAT_3D, PADDING
from evergraph.ops.neural.geometry import (
    Axis,
    arranged,
    channels,
    geometry,
    running_geometry,
    slide,
    spatial,
)
from evergraph.ops.neural.layouts import from_torch, to_torch
from evergraph.ops.static import static_ints, static_shape
from evergraph.ops.values import Value, torch_dtype

Attrs = dict[str, Any]


class Pool:
    """One pooling of an input of known sizes, in torch's terms.

    torch pads both ends alike. SAME's one extra element at the end comes from rounding the
    output's size up, or at stride 1 from padding both ends and dropping the first output.
    """

    def __init__(self, sizes: Sequence[int], attrs: Attrs) -> None:
        self.data_format = data_format = attrs.get("data_format", "NHWC")
        window, strides = attrs["ksize"], attrs["strides"]
        axes: list[Axis] = running_geometry(sizes, spatial(window, data_format), attrs)
        if window[0] != 1 or strides[0] != 1:
            raise errors.UnimplementedError.of(
                "Pooling is not yet supported on the batch dimension."
            )
        depth = _depth_axis(sizes, attrs)
        self.output = arranged(sizes[0], [each.output for each in axes], depth.output, data_format)
        self.across_depth = (depth.window, depth.stride) != (1, 1)
        if self.across_depth and len(axes) == 3:
            raise errors.UnimplementedError.of(
                "3D pooling is not supported on the depth dimension."
            )
        self.axes = axes = [depth, *axes] if self.across_depth else axes
        self.dropped = [each.after - each.before if each.stride == 1 else 0 for each in axes]
        self.window = [each.window for each in axes]
        self.strides = [each.stride for each in axes]
        self.padding = [each.before + dropped for each, dropped in zip(axes, self.dropped)]
        self.round_up = attrs["padding"] == "SAME"

    def enter(self, x: Value) -> Value:
        x = to_torch(x, self.data_format)
        return x.unsqueeze(1) if self.across_depth else x

    def leave(self, x: Value) -> Value:
        return from_torch(x.squeeze(1) if self.across_depth else x, self.data_format)

    def _cropped(self, y: Value) -> Value:
        for axis, count in enumerate(self.dropped, 2):
            y = y.narrow(axis, count, y.shape[axis] - count) if count else y
        return y

    def maxima(self, x: Value) -> tuple[Value, Value]:
        """The maxima and their places in each flattened plane, both in torch's order."""
        aten = torch.ops.aten
        pool = aten.max_pool2d_with_indices if len(self.axes) == 2 else aten.max_pool3d_with_indices
        ones = [1] * len(self.axes)
        y, places = pool.default(
            self.enter(x), self.window, self.strides, self.padding, ones, self.round_up
        )
        return self._cropped(y), self._cropped(places)

    def spread_to_maxima(self, x: Value, grad: Value) -> Value:
        places, grad, x = self.maxima(x)[1], self.enter(grad), self.enter(x)
        if len(self.axes) == 3 or any(self.dropped) or not x.is_floating_point():
            flat = x.new_zeros(x.shape).flatten(2)
            return flat.scatter_add_(2, places.flatten(2), grad.flatten(2)).reshape(x.shape)
        return torch.ops.aten.max_pool2d_with_indices_backward.default(
            grad, x, self.window, self.strides, self.padding, [1, 1], self.round_up, places
        )

    def means(self, x: Value) -> Value:
        x = self.enter(x)
        if len(self.axes) == 3:
            return _mix_axes(x, [_averaging(each, x) for each in self.axes])
        y = torch.nn.functional.avg_pool2d(
            x, self.window, self.strides, self.padding, self.round_up, count_include_pad=False
        )
        return self._cropped(y)

    def spread_evenly(self, sizes: Sequence[int], grad: Value) -> Value:
        blank, grad = self.enter(grad.new_empty(sizes)), self.enter(grad)
        if len(self.axes) == 3:
            return _mix_axes(grad, [_averaging(each, grad).T for each in self.axes])
        if any(self.dropped):
            grad = torch.constant_pad_nd(grad, [self.dropped[1], 0, self.dropped[0], 0])
        return torch.ops.aten.avg_pool2d_backward.default(
            grad, blank, self.window, self.strides, self.padding, self.round_up, False, None
        )


def _depth_axis(sizes: Sequence[int], attrs: Attrs) -> Axis:
    data_format = attrs.get("data_format", "NHWC")
    size, window, stride = (
        channels(x, data_format) for x in (sizes, attrs["ksize"], attrs["strides"])
    )
    if (window, stride) == (1, 1):
        return Axis(size, 1, 1, 1, 0, 0, size)
    return slide(size, window, stride, 1, attrs["padding"])


def _averaging(axis: Axis, like: Value) -> Value:
    """The matrix that averages along an axis. torch's 3D pool refuses an oversized window."""
    starts = torch.arange(axis.output, device=like.device) * axis.stride - axis.before
    offsets = torch.arange(axis.size, device=like.device)[:, None] - starts
    inside = ((offsets >= 0) & (offsets < axis.window)).to(like.dtype)
    return inside / inside.sum(0)


def _mix_axes(x: Value, matrices: list[Value]) -> Value:
    for matrix in matrices:
        x = torch.tensordot(x, matrix, ([2], [0]))
    return x


def _pooled_shape(x: Tensor, rank: int, attrs: Attrs) -> Any:
    sizes, data_format = x.shape.with_rank(rank + 2).as_list(), attrs.get("data_format", "NHWC")
    if len(attrs["ksize"]) != rank + 2:
        raise ValueError(
            f"The op requires the ksize attribute to contain {rank + 2} values, "
            f"but got: {len(attrs['ksize'])}"
        )
    axes = geometry(sizes, spatial(attrs["ksize"], data_format), attrs)
    depth = channels(sizes, data_format) and _depth_axis(sizes, attrs).output
    return arranged(sizes[0], [axis and axis.output for axis in axes], depth, data_format)


def _max_pool(x: Value, attrs: Attrs) -> Value:
    pool = Pool(x.shape, attrs)
    return pool.leave(pool.maxima(x)[0]) if x.numel() else x.new_zeros(pool.output)


def _max_pool_grad(x: Value, grad: Value, attrs: Attrs) -> Value:
    pool = _backward_pool(x.shape, grad, attrs)
    return pool.leave(pool.spread_to_maxima(x, grad)) if x.numel() else x


def _max_pool_grad_grad(x: Value, grad: Value, attrs: Attrs) -> Value:
    pool = Pool(x.shape, attrs)
    if not x.numel():
        return x.new_zeros(pool.output)
    places = pool.maxima(x)[1]
    picked = pool.enter(grad).flatten(2).gather(2, places.flatten(2))
    return pool.leave(picked.reshape(places.shape))


def _avg_pool(x: Value, *, op: Operation) -> Value:
    pool = Pool(x.shape, op.attrs)
    return pool.leave(pool.means(x)) if x.numel() else x.new_zeros(pool.output)


def _avg_pool_grad(sizes: list[int], grad: Value, *, op: Operation) -> Value:
    pool = _backward_pool(sizes, grad, op.attrs)
    return pool.leave(pool.spread_evenly(sizes, grad)) if grad.numel() else grad.new_zeros(sizes)


def _backward_pool(sizes: Sequence[int], grad: Value, attrs: Attrs) -> Pool:
    pool = Pool(sizes, attrs)
    if list(grad.shape) != pool.output:
        raise errors.InvalidArgumentError.of(
            f"Expected grad shape to be {pool.output}, but got {list(grad.shape)}"
        )
    return pool


def _settings(op: Operation) -> Attrs:
    names = ("ksize", "strides", "padding", "data_format")
    return {name: op.attrs[name] for name in names if name in op.attrs}


def _link_max_pool(forward: OpDef, backward: OpDef, twice: OpDef) -> None:
    """Sets the gradients. Inputs after the third are the V2 ops' window and strides."""
    backward.shape(lambda x, *rest: x.shape)
    twice.shape(lambda x, y, *rest: y.shape)

    @forward.gradient
    def _(op: Operation, grad: Tensor) -> list[Any]:
        x, *window = op.inputs
        return [backward(x, op.outputs[0], grad, *window, **_settings(op)), *[None] * len(window)]

    @backward.gradient
    @twice.gradient
    def _(op: Operation, grad: Tensor) -> list[Any]:
        x, y, _, *window = op.inputs
        transpose = twice if op.definition is backward else backward
        result = transpose(x, y, grad, *window, **_settings(op))
        return [ops.zeros_like(x), ops.zeros_like(y), result, *[None] * len(window)]


def _define_pools(
    suffix: str, rank: int, data_format: attr.Attr
) -> tuple[OpDef, OpDef, OpDef, OpDef]:
    attrs: Attrs = {
        "ksize": attr.INTS, "strides": attr.INTS, "padding": PADDING, "data_format": data_format,
    }  # fmt: skip
    real, kept = attr.REAL(dtypes.float32), "TInput" if rank == 3 else "T"
    maximum = OpDef(f"MaxPool{suffix}(input: T) -> T", T=real, **attrs)
    backward = OpDef(
        f"MaxPool{suffix}Grad(orig_input: {kept}, orig_output: {kept}, grad: T) -> T",
        **{"T": real, kept: real, **attrs},
    )
    twice = OpDef(f"MaxPool{suffix}GradGrad(orig_input: T, orig_output: T, grad: T) -> T", **attrs)
    maximum.kernel(lambda x, *, op: _max_pool(x, op.attrs))
    backward.kernel(lambda x, y, grad, *, op: _max_pool_grad(x, grad, op.attrs))
    twice.kernel(lambda x, y, grad, *, op: _max_pool_grad_grad(x, grad, op.attrs))
    _link_max_pool(maximum, backward, twice)

    mean = OpDef(f"AvgPool{suffix}(value: T) -> T", T=attr.FLOATING, **attrs)
    spread = OpDef(f"AvgPool{suffix}Grad(#orig_input_shape: int32, grad: T) -> T", **attrs)
    mean.kernel(_avg_pool)
    mean.gradient(lambda op, grad: spread(ops.shape(op.inputs[0]), grad, **_settings(op)))
    spread.shape(lambda sizes, grad: static_shape(sizes).with_rank(rank + 2))
    spread.kernel(_avg_pool_grad)
    spread.gradient(lambda op, grad: [None, mean(grad, **_settings(op))])
    for definition in (maximum, mean):
        definition.shape(lambda x, *, op: _pooled_shape(x, rank, op.attrs))
    return maximum, backward, mean, spread


MAX_POOL, MAX_POOL_GRAD, AVG_POOL, AVG_POOL_GRAD = _define_pools("", 2, FORMAT_2D)
MAX_POOL_3D, AVG_POOL_3D = _define_pools("3D", 3, FORMAT_3D)[::2]

_WINDOW = "#ksize: int32, #strides: int32"
MAX_POOL_V2, _GRAD_V2, _GRAD_GRAD_V2 = (
    OpDef(signature, T=attr.REAL(dtypes.float32), padding=PADDING, data_format=FORMAT_2D)
    for signature in (
        f"MaxPoolV2(input: T, {_WINDOW}) -> T",
        f"MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, {_WINDOW}) -> T",
        f"MaxPoolGradGradV2(orig_input: T, orig_output: T, grad: T, {_WINDOW}) -> T",
    )
)
_link_max_pool(MAX_POOL_V2, _GRAD_V2, _GRAD_GRAD_V2)


def _with_window(op: Operation, ksize: Any, strides: Any) -> Attrs:
    return op.attrs | {"ksize": ksize, "strides": strides}


MAX_POOL_V2.kernel(lambda x, *window, op: _max_pool(x, _with_window(op, *window)))
_GRAD_V2.kernel(lambda x, y, g, *window, op: _max_pool_grad(x, g, _with_window(op, *window)))
_GRAD_GRAD_V2.kernel(
    lambda x, y, g, *window, op: _max_pool_grad_grad(x, g, _with_window(op, *window))
)


@MAX_POOL_V2.shape
def _(x: Tensor, *window: Tensor, op: Operation) -> Any:
    known = [static_ints(each) for each in window]
    if any(each is None or None in each for each in known):
        return [x.shape.with_rank(4)[0], None, None, None]
    return _pooled_shape(x, 2, _with_window(op, *known))


_ARGMAX_ATTRS: Attrs = {
    "ksize": attr.INTS, "strides": attr.INTS, "padding": PADDING, "T": attr.REAL,
    "Targmax": attr.INDEX(dtypes.int64), "include_batch_in_index": attr.BOOL(False),
}  # fmt: skip
MAX_POOL_WITH_ARGMAX = OpDef(
    "MaxPoolWithArgmax(input: T) -> output: T, argmax: Targmax", **_ARGMAX_ATTRS
)
_GRAD_WITH_ARGMAX, _GRAD_GRAD_WITH_ARGMAX = (
    OpDef(f"MaxPool{kind}WithArgmax(input: T, grad: T, argmax: Targmax) -> T", **_ARGMAX_ATTRS)
    for kind in ("Grad", "GradGrad")
)
MAX_POOL_WITH_ARGMAX.shape(lambda x, *, op: [_pooled_shape(x, 2, op.attrs)] * 2)
_GRAD_WITH_ARGMAX.shape(lambda x, grad, places: x.shape)
_GRAD_GRAD_WITH_ARGMAX.shape(lambda x, grad, places: places.shape)


def _batch_starts(x: Value) -> Value:
    return torch.arange(len(x), device=x.device).reshape(-1, 1, 1, 1) * math.prod(x.shape[1:])


@MAX_POOL_WITH_ARGMAX.kernel
def _(x: Value, *, op: Operation) -> tuple[Value, Value]:
    pool = Pool(x.shape, op.attrs)
    if pool.across_depth:
        raise errors.UnimplementedError.of("MaxPoolWithArgmax cannot pool across depth.")
    y, places = map(pool.leave, pool.maxima(x))
    places = places * x.shape[3] + torch.arange(x.shape[3], device=x.device)
    if op.attrs["include_batch_in_index"]:
        places = places + _batch_starts(x)
    return y, places.to(torch_dtype(op.attrs["Targmax"]))


def _flat_places(x: Value, places: Value, op: Operation) -> Value:
    flat = (places + (0 if op.attrs["include_batch_in_index"] else _batch_starts(x))).long()
    check_indices(flat, x.numel(), "argmax")
    return flat


@_GRAD_WITH_ARGMAX.kernel
def _(x: Value, grad: Value, places: Value, *, op: Operation) -> Value:
    return x.new_zeros(x.shape).put_(_flat_places(x, places, op), grad, accumulate=True)


@_GRAD_GRAD_WITH_ARGMAX.kernel
def _(x: Value, grad: Value, places: Value, *, op: Operation) -> Value:
    return grad.take(_flat_places(x, places, op))


def _argmax_attrs(op: Operation) -> Attrs:
    return {name: op.attrs[name] for name in _ARGMAX_ATTRS}


@MAX_POOL_WITH_ARGMAX.gradient
def _(op: Operation, grad: Tensor, _: Any) -> Tensor:
    return _GRAD_WITH_ARGMAX(op.inputs[0], grad, op.outputs[1], **_argmax_attrs(op))


@_GRAD_WITH_ARGMAX.gradient
@_GRAD_GRAD_WITH_ARGMAX.gradient
def _(op: Operation, grad: Tensor) -> list[Any]:
    transpose = _GRAD_GRAD_WITH_ARGMAX if op.definition is _GRAD_WITH_ARGMAX else _GRAD_WITH_ARGMAX
    return [None, transpose(op.inputs[0], grad, op.inputs[2], **_argmax_attrs(op)), None]
