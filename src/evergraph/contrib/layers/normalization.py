"""contrib's batch, layer, instance and group normalization."""

from typing import Any

from evergraph import ops
from evergraph.contrib.framework.arg_scopes import add_arg_scope
from evergraph.contrib.framework.variables import model_variable
from evergraph.contrib.layers import utils
from evergraph.contrib.layers.building import file_under, finish, layer_format, model_scope, within
from evergraph.graph import GraphKeys, Tensor, add_to_collections, convert_to_tensor, name_scope
from evergraph.keras import initializers
from evergraph.keras.layers.phases import by_phase
from evergraph.nn import scoped_layers as scoped
from evergraph.train.moving_averages import assign_moving_average
from evergraph.variables import variable_scope

_PARAMETERS = {"beta": "zeros", "gamma": "ones", "moving_mean": "zeros", "moving_variance": "ones"}


class _BatchNorm(scoped.BatchNormalization):  # type: ignore[name-defined]
    """Keeps its updates for `batch_norm` to place, and has that function's extra options."""

    beta_first = False
    debiases = False
    batch_weights: Any = None

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        self._own_updates.append((updates, True))

    def _add_parameters(self, shape: Any) -> None:
        wanted = {"gamma": self.scale, "beta": self.center}
        for name in sorted(wanted) if self.beta_first else wanted:
            setattr(self, name, self._add_parameter(name, shape) if wanted[name] else None)

    def _moments(self, x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
        if self.batch_weights is None:
            return super()._moments(x, axes)
        weights = ops.reshape(self.batch_weights, [-1] + [1] * (len(x.shape) - 1))
        return ops.weighted_moments(x, axes, weights)

    def _average(self, variable: Any, value: Tensor, momentum: Any, training: Any) -> Tensor:
        if not (self.debiases and variable is self.moving_mean):
            return super()._average(variable, value, momentum, training)
        return by_phase(
            training,
            lambda: ops.identity(assign_moving_average(variable, value, momentum, True)),
            lambda: ops.identity(variable),
        )


@add_arg_scope
def batch_norm(
    inputs: Any, decay: Any = 0.999, center: bool = True, scale: bool = False, epsilon: Any = 0.001,
    activation_fn: Any = None, param_initializers: Any = None, param_regularizers: Any = None,
    updates_collections: Any = GraphKeys.UPDATE_OPS, is_training: Any = True, reuse: Any = None,
    variables_collections: Any = None, outputs_collections: Any = None, trainable: Any = True,
    batch_weights: Any = None, fused: Any = None, data_format: str = "NHWC",
    zero_debias_moving_mean: bool = False, scope: Any = None, renorm: bool = False,
    renorm_clipping: Any = None, renorm_decay: Any = 0.99, adjustment: Any = None,
) -> Tensor:  # fmt: skip
    """With `updates_collections=None`, computing the output also moves the averages."""
    options = {f"{name}_initializer": each for name, each in _PARAMETERS.items()}
    for kind, given in (("initializer", param_initializers), ("regularizer", param_regularizers)):
        names = list(_PARAMETERS)[: 4 if kind == "initializer" else 2]
        options |= {f"{name}_{kind}": given[name] for name in names if name in (given or ())}
    is_first = layer_format(data_format) == "channels_first"
    x, rank = _ranked(inputs)
    fused = fused in (None, True) and batch_weights is None and not (renorm or adjustment)
    # What a debiased average keeps is among the model's variables, except in the fused form.
    unlisted = ("biased", "local_step") if fused and rank in (2, 4) else ()
    with model_scope(scope, "BatchNorm", x, reuse, unlisted) as opened:
        as_image = fused and rank == 2
        axis = 1 if is_first and not as_image else -1
        layer = _BatchNorm(
            axis, decay, epsilon, center, scale, renorm=renorm, renorm_clipping=renorm_clipping,
            renorm_momentum=renorm_decay, fused=fused, trainable=trainable, adjustment=adjustment,
            **options, **within(opened, reuse, x),
        )  # fmt: skip
        layer.debiases, layer.batch_weights = zero_debias_moving_mean, batch_weights
        usual = updates_collections == GraphKeys.UPDATE_OPS and batch_weights is None
        # Only the plainest use was a tf.layers layer, which stops updating when it is frozen.
        layer.beta_first = layer.stateful = as_image or zero_debias_moving_mean or not usual
        if as_image:
            y = layer(ops.reshape(x, [-1, 1, 1, utils.last_dimension(x.shape)]), is_training)
            y = ops.reshape(y, ops.shape(x))
            y.set_shape(x.shape)
        else:
            y = layer(x, is_training)
        if updates_collections is not None:
            for update in layer.updates:
                add_to_collections(updates_collections, update)
        elif layer.updates:
            y = ops.with_dependencies(layer.updates, y, "Identity")
        for name in reversed(_PARAMETERS) if usual else _PARAMETERS:
            file_under(variables_collections, name, getattr(layer, name))
        return finish(y, opened, outputs_collections, activation_fn)


def _beta_and_gamma(
    x: Tensor, shape: Any, wanted: tuple[Any, Any], given: Any, collections: Any, trainable: Any
) -> list[Any]:
    return [
        model_variable(
            name,
            shape=shape,
            dtype=x.dtype.base_dtype,
            initializer=(given or {}).get(name, initializers.get(_PARAMETERS[name])),
            collections=utils.get_variable_collections(collections, name),
            trainable=trainable,
        )
        if want
        else None
        for name, want in zip(("beta", "gamma"), wanted)
    ]


def _ranked(inputs: Any) -> tuple[Tensor, int]:
    x = convert_to_tensor(inputs)
    if x.shape.rank is None:
        raise ValueError(f"Inputs {x.name} has undefined rank. Give it with set_shape.")
    return x, x.shape.rank


def _reshaped(parameters: list[Any], shape: list[Any]) -> list[Any]:
    return [None if each is None else ops.reshape(each, shape) for each in parameters]


@add_arg_scope
def layer_norm(
    inputs: Any, center: bool = True, scale: bool = True, activation_fn: Any = None,
    reuse: Any = None, variables_collections: Any = None, outputs_collections: Any = None,
    trainable: Any = True, begin_norm_axis: int = 1, begin_params_axis: int = -1, scope: Any = None,
) -> Tensor:  # fmt: skip
    with variable_scope(scope, "LayerNorm", [inputs], reuse=reuse) as opened:
        x, rank = _ranked(inputs)
        if max(begin_norm_axis, begin_params_axis) >= rank:
            raise ValueError(
                f"begin_params_axis ({begin_params_axis}) and begin_norm_axis ({begin_norm_axis}) "
                f"must be < rank(inputs) ({rank})"
            )
        shape = x.shape[begin_params_axis:]
        if not shape.is_fully_defined():
            raise ValueError(
                f"Inputs {x.name}: shape(inputs)[{begin_params_axis}:] is not fully defined: "
                f"{x.shape}"
            )
        beta, gamma = _beta_and_gamma(
            x, shape, (center, scale), None, variables_collections, trainable
        )
        mean, variance = ops.moments(x, list(range(rank))[begin_norm_axis:], keepdims=True)
        epsilon = 1e-3 if x.dtype == "float16" else 1e-12
        y = ops.batch_normalization(x, mean, variance, beta, gamma, epsilon)
        y.set_shape(x.shape)
        return finish(y, opened, outputs_collections, activation_fn)


@add_arg_scope
def instance_norm(
    inputs: Any, center: bool = True, scale: bool = True, epsilon: Any = 1e-6,
    activation_fn: Any = None, param_initializers: Any = None, reuse: Any = None,
    variables_collections: Any = None, outputs_collections: Any = None, trainable: Any = True,
    data_format: str = "NHWC", scope: Any = None,
) -> Tensor:  # fmt: skip
    with variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse) as opened:
        x, rank = _ranked(inputs)
        first = layer_format(data_format) == "channels_first"
        shape = [utils.channel_dimension(x.shape, data_format)]
        parameters = _beta_and_gamma(
            x, shape, (center, scale), param_initializers, variables_collections, trainable
        )
        beta, gamma = _reshaped(parameters, shape + [1] * (rank - 2)) if first else parameters
        mean, variance = ops.moments(x, list(range(1 + first, rank - 1 + first)), keepdims=True)
        y = ops.batch_normalization(x, mean, variance, beta, gamma, epsilon, "instancenorm")
        return finish(y, opened, outputs_collections, activation_fn)


@add_arg_scope
def group_norm(
    inputs: Any, groups: int = 32, channels_axis: int = -1, reduction_axes: Any = (-3, -2),
    center: bool = True, scale: bool = True, epsilon: Any = 1e-6, activation_fn: Any = None,
    param_initializers: Any = None, reuse: Any = None, variables_collections: Any = None,
    outputs_collections: Any = None, trainable: Any = True, scope: Any = None,
    mean_close_to_zero: bool = False,
) -> Tensor:  # fmt: skip
    """`mean_close_to_zero` only chose a cheaper formula for the same variance."""
    with variable_scope(scope, "GroupNorm", [inputs], reuse=reuse) as opened:
        x, rank = _ranked(inputs)
        if max([channels_axis, *reduction_axes]) >= rank:
            raise ValueError("Axis is out of bounds.")
        axis, reduced = channels_axis % rank, [each % rank for each in reduction_axes]
        depth = x.shape[axis].value
        if axis in reduced:
            raise ValueError("reduction_axis must be mutually exclusive with channels_axis")
        if depth is None:
            raise ValueError(f"Inputs {x.name} has undefined channel dimension: {x.shape}.")
        if groups > depth:
            raise ValueError(f"Invalid groups {groups} for {depth} channels.")
        if depth % groups:
            raise ValueError(f"{depth} channels is not commensurate with {groups} groups.")
        running, split = ops.shape(x), [groups, depth // groups]
        sizes = [running[each] if n is None else n for each, n in enumerate(x.shape.as_list())]
        grouped = ops.reshape(x, sizes[:axis] + split + sizes[axis + 1 :])
        parameters = _beta_and_gamma(
            x, [depth], (center, scale), param_initializers, variables_collections, trainable
        )
        beta, gamma = _reshaped(parameters, split + [1] * (rank - axis - 1))
        axes = [axis + 1, *(each + (each > axis) for each in reduced)]
        mean, variance = ops.moments(grouped, axes, keepdims=True)
        y = ops.batch_normalization(grouped, mean, variance, beta, gamma, epsilon)
        return finish(ops.reshape(y, sizes), opened, outputs_collections, activation_fn)


@add_arg_scope
def unit_norm(inputs: Any, dim: int, epsilon: Any = 1e-7, scope: Any = None) -> Tensor:
    with variable_scope(scope, "UnitNorm", [inputs]):
        x, rank = _ranked(inputs)
        if not 0 <= dim < rank:
            raise ValueError("dim must be positive but smaller than the input rank.")
        return x / ops.sqrt(epsilon + ops.reduce_sum(ops.square(x), dim, keepdims=True))


def poincare_normalize(x: Any, axis: Any = 1, epsilon: float = 1e-5, name: Any = None) -> Tensor:
    """Scales what lies outside the ball of radius `1 - epsilon` onto its surface."""
    with name_scope(name, "poincare_normalize", [x]) as scope:
        x = convert_to_tensor(x, name="x")
        inverse_norm = ops.rsqrt(ops.reduce_sum(ops.square(x), axis, keepdims=True))
        return ops.multiply(x, ops.minimum((1.0 - epsilon) * inverse_norm, 1.0), scope)
