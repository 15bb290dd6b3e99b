"""Batch and layer normalization."""

import math
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, TensorShape, colocate_with, convert_to_tensor, name_scope
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.keras.layers.phases import by_phase, phase
from evergraph.keras.layers.settings import configured


class _Normalization(KerasLayer):
    """Has a gamma and a beta for each place along `axis`."""

    supports_masking = True
    axis: Any
    center: bool
    scale: bool
    gamma: Any = None
    beta: Any = None

    def _settle_axes(self, shape: TensorShape) -> list[int]:
        """Makes `axis` a list of nonnegative axes, and gives their sizes."""
        if not shape.rank:
            raise ValueError(f"Input has undefined rank: {shape}")
        axes = np.ravel(self.axis).tolist()
        if any(not -shape.rank <= axis < shape.rank for axis in axes):
            raise ValueError(f"Invalid axis: {self.axis}, for an input of shape {shape}")
        self.axis = self._axes = [axis % shape.rank for axis in axes]
        if len(set(self._axes)) != len(self._axes):
            raise ValueError(f"Duplicate axis: {self._axes}")
        found = {axis: shape[axis].value for axis in self._axes}
        if None in found.values():
            raise ValueError(f"Input has undefined `axis` dimension. Input shape: {shape}")
        self.input_spec = InputSpec(ndim=shape.rank, axes=found)
        return list(found.values())

    def _add_parameter(self, name: str, shape: Any) -> Any:
        kinds = ("initializer", "regularizer", "constraint")
        options = {kind: getattr(self, f"{name}_{kind}") for kind in kinds}
        return self.add_weight(name, shape, self._wide_dtype(), **options)

    def _wide_dtype(self) -> Any:
        return "float32" if self.dtype in ("float16", "bfloat16") else self.dtype

    def _add_parameters(self, shape: Any) -> None:
        self.gamma = self._add_parameter("gamma", shape) if self.scale else None
        self.beta = self._add_parameter("beta", shape) if self.center else None

    def _spread(self, value: Any, like: Tensor) -> Any:
        """A parameter, shaped to broadcast against the input."""
        rank = len(like.shape)
        if value is None or self._axes == [rank - 1]:
            return value
        return ops.reshape(
            value, [like.shape[n].value if n in self._axes else 1 for n in range(rank)]
        )


@configured
class BatchNormalization(_Normalization):
    axis: Any = -1
    momentum: Any = 0.99
    epsilon: Any = 1e-3
    center: bool = True
    scale: bool = True
    beta_initializer: Any = "zeros"
    gamma_initializer: Any = "ones"
    moving_mean_initializer: Any = "zeros"
    moving_variance_initializer: Any = "ones"
    beta_regularizer: Any = None
    gamma_regularizer: Any = None
    beta_constraint: Any = None
    gamma_constraint: Any = None
    renorm: bool = False
    renorm_clipping: Any = None
    renorm_momentum: Any = 0.99
    fused: Any = None
    trainable: Any = True  # type: ignore[assignment]
    virtual_batch_size: Any = None
    adjustment: Any = None
    name: Any = None  # type: ignore[assignment]

    def build(self, input_shape: Any) -> None:
        shape = TensorShape(input_shape)
        found = self._settle_axes(shape)
        if set(self.renorm_clipping or ()) - {"rmax", "rmin", "dmax"}:
            raise ValueError(f"renorm_clipping {self.renorm_clipping} may hold rmax, rmin and dmax")
        if self.virtual_batch_size is not None and (
            self.virtual_batch_size <= 0 or 0 in self._axes
        ):
            raise ValueError("virtual_batch_size must be positive, with the batch not in `axis`")
        plain = not self.renorm and self.virtual_batch_size is None and self.adjustment is None
        self.fused = (
            self.fused in (None, True) and plain and shape.rank == 4 and self._axes in ([1], [3])
        )
        if len(found) > 1 or self.virtual_batch_size:
            found = [shape[n].value if n in self._axes else 1 for n in range(len(shape))]
            if self.virtual_batch_size:
                found.insert(1, 1)
                self.axis = self._axes = [axis + 1 for axis in self._axes]
        self._add_parameters(found)

        def statistic(name: str, initializer: Any) -> Any:
            # It is updated in place, so it stays whole under a scope's partitioner.
            return self.add_weight(
                name, found, self._wide_dtype(), initializer, trainable=False, partitioner=False
            )

        self.moving_mean = statistic("moving_mean", self.moving_mean_initializer)
        self.moving_variance = statistic("moving_variance", self.moving_variance_initializer)
        if self.renorm:

            def root(shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
                return ops.sqrt(self.moving_variance_initializer(shape, dtype=dtype))

            self.moving_stddev = statistic("moving_stddev", root)
            self.renorm_mean = statistic("renorm_mean", self.moving_mean_initializer)
            self.renorm_stddev = statistic("renorm_stddev", root)
        self.built = True

    def call(self, inputs: Any, training: Any = None) -> Tensor:
        x, training = convert_to_tensor(inputs), phase(training)
        if self.virtual_batch_size:
            sizes = ops.shape(x)
            groups = ops.reshape(x, [self.virtual_batch_size, -1, *x.shape[1:].as_list()])
            y = ops.reshape(self._composed(groups, training), sizes)
            y.set_shape(x.shape)
            return y
        return self._fused(x, training) if self.fused else self._composed(x, training)

    def _fused(self, x: Tensor, training: Any) -> Tensor:
        shape, dtype = self.moving_mean.shape, self.moving_mean.dtype.base_dtype
        gamma = ops.constant(1.0, dtype, shape) if self.gamma is None else self.gamma
        beta = ops.constant(0.0, dtype, shape) if self.beta is None else self.beta
        data_format = "NCHW" if self._axes == [1] else "NHWC"

        def normalize(mean: Any = None, variance: Any = None) -> Any:
            return ops.fused_batch_norm(
                x, gamma, beta, mean, variance, self.epsilon, data_format, mean is None
            )

        y, mean, variance = by_phase(
            training, normalize, lambda: normalize(self.moving_mean, self.moving_variance)
        )
        if training is not False:
            self._track(training, x, mean, variance)
        return y

    def _moments(self, x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
        return ops.moments(x, axes, keepdims=len(self.moving_mean.shape) > 1)

    def _composed(self, x: Tensor, training: Any) -> Tensor:
        gamma, beta = self._spread(self.gamma, x), self._spread(self.beta, x)
        mean, variance = self.moving_mean, self.moving_variance
        if training is not False:
            kept = [*self._axes, *[1] * bool(self.virtual_batch_size)]
            axes = [axis for axis in range(len(x.shape)) if axis not in kept]
            mean, variance = self._moments(ops.cast(x, mean.dtype.base_dtype), axes)
            corrections = [self.adjustment(ops.shape(x))] if self.adjustment else []
            tracked = [mean, variance]
            if self.virtual_batch_size:
                tracked = [ops.reduce_mean(each, 1, keepdims=True) for each in tracked]
            if self.renorm:
                corrections.append([self._spread(c, x) for c in self._renorm(training, *tracked)])
            else:
                self._track(training, x, *tracked)
            for factor, shift in corrections:
                factor, shift = or_else(training, factor, 1.0), or_else(training, shift, 0.0)
                shift = shift if gamma is None else shift * gamma
                gamma = factor if gamma is None else factor * gamma
                beta = shift if beta is None else shift + beta
            mean = or_else(training, mean, self.moving_mean)
            variance = or_else(training, variance, self.moving_variance)
        if len(self.moving_mean.shape) == 1:
            mean, variance = self._spread(mean, x), self._spread(variance, x)
        y = ops.batch_normalization(x, mean, variance, beta, gamma, self.epsilon)
        y.set_shape(x.shape)
        return y

    def _renorm(self, training: Any, mean: Tensor, variance: Tensor) -> list[Tensor]:
        """Batch renormalization's factor and shift, which gradients do not pass through."""
        limits = self.renorm_clipping or {}
        stddev = ops.sqrt(variance + self.epsilon)
        usual = ops.maximum(self.renorm_stddev, math.sqrt(self.epsilon))
        factor, shift = stddev / usual, (mean - self.renorm_mean) / usual
        factor = ops.minimum(
            ops.maximum(factor, limits.get("rmin", 0.0)), limits.get("rmax", np.inf)
        )
        widest = limits.get("dmax", np.inf)
        shift = ops.minimum(ops.maximum(shift, -widest), widest)
        mean, stddev = (ops.with_dependencies([factor, shift], each) for each in (mean, stddev))
        moved = [
            self._average(self.renorm_mean, mean, self.renorm_momentum, training),
            self._average(self.renorm_stddev, stddev, self.renorm_momentum, training),
        ]
        mean, stddev = (ops.with_dependencies(moved, each) for each in (mean, stddev))
        self.add_update(self._average(self.moving_mean, mean, self.momentum, training))
        stddev = self._average(self.moving_stddev, stddev, self.momentum, training)
        variance = or_else(training, ops.relu(stddev * stddev - self.epsilon), self.moving_variance)
        self.add_update(ops.assign(self.moving_variance, variance))
        return [ops.stop_gradient(factor), ops.stop_gradient(shift)]

    def _track(self, training: Any, x: Tensor, mean: Tensor, variance: Tensor) -> None:
        for variable, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
            self.add_update(self._average(variable, value, self.momentum, training))

    def _average(self, variable: Any, value: Tensor, momentum: Any, training: Any) -> Tensor:
        with name_scope("AssignMovingAvg") as scope, colocate_with(variable):
            dtype = variable.dtype.base_dtype
            rate = ops.cast(convert_to_tensor(1.0 - momentum, preferred_dtype=dtype), dtype)
            step = (variable - or_else(training, value, variable)) * rate
            return ops.assign_sub(variable, step, name=scope)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


def or_else(training: Any, value: Any, otherwise: Any) -> Any:
    """`value` while training. Selecting, unlike a branch, leaves the ops around it free to fuse."""
    if training is True:
        return value
    value = convert_to_tensor(value)
    return ops.where(training, value, otherwise + ops.zeros_like(value))


@configured
class LayerNormalization(_Normalization):
    axis: Any = -1
    epsilon: Any = 1e-3
    center: bool = True
    scale: bool = True
    beta_initializer: Any = "zeros"
    gamma_initializer: Any = "ones"
    beta_regularizer: Any = None
    gamma_regularizer: Any = None
    beta_constraint: Any = None
    gamma_constraint: Any = None
    trainable: Any = True  # type: ignore[assignment]
    name: Any = None  # type: ignore[assignment]

    def build(self, input_shape: Any) -> None:
        self._add_parameters(self._settle_axes(TensorShape(input_shape)))
        self.built = True

    def call(self, inputs: Any) -> Tensor:
        x = ops.cast(inputs, self._wide_dtype() or dtypes.float32)
        mean, variance = ops.moments(x, self._axes, keepdims=True)
        beta, gamma = self._spread(self.beta, x), self._spread(self.gamma, x)
        y = ops.batch_normalization(x, mean, variance, beta, gamma, self.epsilon)
        return ops.cast(y, inputs.dtype.base_dtype)
