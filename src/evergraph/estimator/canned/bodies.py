"""The models under the canned estimators' heads: linear, deep, both together, and a bias alone."""

import functools
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.estimator.specs import EstimatorSpec, ModeKeys
from evergraph.graph import GraphKeys, Tensor, get_collection
from evergraph.nn import scoped_layers as layers
from evergraph.nn.columns.models import input_layer, linear_model
from evergraph.train import optimizers
from evergraph.train.global_step import get_global_step
from evergraph.train.optimizer import Optimizer
from evergraph.variables import (
    get_variable,
    min_max_variable_partitioner,
    variable_scope,
    zeros_initializer,
)

ModelFn = Callable[..., EstimatorSpec]
_OPTIMIZERS = {
    "Adagrad": optimizers.AdagradOptimizer,
    "Adam": optimizers.AdamOptimizer,
    "Ftrl": optimizers.FtrlOptimizer,
    "RMSProp": optimizers.RMSPropOptimizer,
    "SGD": optimizers.GradientDescentOptimizer,
}
_SMALLEST_INPUT_SHARD = 64 << 20


def optimizer_from(given: Any, learning_rate: float) -> Optimizer:
    if isinstance(given, str):
        if given not in _OPTIMIZERS:
            raise ValueError(
                f"Unsupported optimizer name: {given}. Supported names are: {tuple(_OPTIMIZERS)}"
            )
        return _OPTIMIZERS[given](learning_rate)
    if not isinstance(made := given() if callable(given) else given, Optimizer):
        raise ValueError(f"The given object is not a tf.train.Optimizer instance. Given: {made}")
    return made


def linear_rate(columns: list[Any], most: float) -> float:
    return min(most, len(columns) ** -0.5)


def partitioners(config: Any, for_inputs: Any = None) -> tuple[Any, Any]:
    """How layers, and how the tables of the inputs, are spread over the parameter servers."""
    spread = functools.partial(min_max_variable_partitioner, config.num_ps_replicas)
    return spread(), for_inputs or spread(min_slice_size=_SMALLEST_INPUT_SHARD)


def linear_logit_fn_builder(
    units: int, feature_columns: Any, sparse_combiner: str = "sum"
) -> Callable[..., Tensor]:
    return lambda features: linear_model(features, feature_columns, units, sparse_combiner)


def dnn_logit_fn_builder(
    units: int, hidden_units: Any, feature_columns: Any, activation_fn: Any, dropout: Any,
    input_layer_partitioner: Any, batch_norm: bool,
) -> Callable[..., Tensor]:  # fmt: skip
    def logit_fn(features: Any, mode: str) -> Tensor:
        training = mode == ModeKeys.TRAIN
        with variable_scope("input_from_feature_columns", partitioner=input_layer_partitioner):
            net = input_layer(features, feature_columns)
        for index, width in enumerate(hidden_units):
            with variable_scope(f"hiddenlayer_{index}") as scope:
                net = layers.dense(net, width, activation_fn, name=scope)
                if dropout is not None and training:
                    net = layers.dropout(net, dropout, training=True)
                if batch_norm:
                    norm = layers.BatchNormalization(momentum=0.999, name=f"batchnorm_{index}")
                    net = norm(net, training=training)
        with variable_scope("logits") as scope:
            return layers.dense(net, units, name=scope)

    return logit_fn


def linear(head: Any, columns: Any, optimizer: Any, partitioner: Any, combiner: str) -> ModelFn:
    columns = list(columns or ())

    def model_fn(features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        with variable_scope("linear", partitioner=partitioners(config, partitioner)[1]):
            logits = linear_model(features, columns, head.logits_dimension, combiner)
            chosen = optimizer_from(optimizer or "Ftrl", linear_rate(columns, 0.2))
            return head.create_estimator_spec(features, mode, logits, labels, chosen)

    return model_fn


def deep(
    head: Any, hidden_units: Any, columns: Any, optimizer: Any, activation_fn: Any, dropout: Any,
    partitioner: Any, batch_norm: bool,
) -> ModelFn:  # fmt: skip
    network = head.logits_dimension, list(hidden_units), list(columns or ()), activation_fn, dropout

    def model_fn(features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        for_layers, for_inputs = partitioners(config, partitioner)
        with variable_scope("dnn", partitioner=for_layers):
            logits = dnn_logit_fn_builder(*network, for_inputs, batch_norm)(features, mode)
            chosen = optimizer_from(optimizer, 0.05)
            return head.create_estimator_spec(features, mode, logits, labels, chosen)

    return model_fn


def wide_and_deep(
    head: Any, wide_columns: Any, wide_optimizer: Any, deep_columns: Any, deep_optimizer: Any,
    hidden_units: Any, activation_fn: Any, dropout: Any, partitioner: Any, batch_norm: bool,
    combiner: str,
) -> ModelFn:  # fmt: skip
    wide_columns, deep_columns = list(wide_columns or ()), list(deep_columns or ())
    if not (wide_columns or deep_columns):
        raise ValueError("Either linear_feature_columns or dnn_feature_columns must be defined.")
    hidden_units = list(hidden_units or ())
    if deep_columns and not hidden_units:
        raise ValueError("dnn_hidden_units must be defined when dnn_feature_columns is specified.")
    units = head.logits_dimension

    def model_fn(features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        for_layers, for_inputs = (
            partitioners(config, partitioner) if config.num_ps_replicas else (None, partitioner)
        )
        logits, trainers = [], {}
        if deep_columns:
            network = units, hidden_units, deep_columns, activation_fn, dropout
            with variable_scope("dnn", partitioner=for_layers) as scope:
                logits.append(
                    dnn_logit_fn_builder(*network, for_inputs, batch_norm)(features, mode)
                )
            trainers[scope.name] = optimizer_from(deep_optimizer, 0.001)
        if wide_columns:
            with variable_scope("linear", partitioner=for_inputs) as scope:
                logits.append(linear_model(features, wide_columns, units, combiner))
            trainers[scope.name] = optimizer_from(wide_optimizer, linear_rate(wide_columns, 0.005))

        def train_op_fn(loss: Tensor) -> Any:
            steps = [
                each.minimize(loss, var_list=get_collection(GraphKeys.TRAINABLE_VARIABLES, scope))
                for scope, each in trainers.items()
            ]
            with loss.graph.control_dependencies(steps):
                return ops.assign_add(get_global_step(), 1).op

        total = ops.add_n(logits)
        return head.create_estimator_spec(features, mode, total, labels, train_op_fn=train_op_fn)

    return model_fn


def baseline(head: Any, optimizer: Any) -> ModelFn:
    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        first = next(iter(features.values()))
        rows = first.dense_shape[0] if hasattr(first, "dense_shape") else ops.shape(first)[0]
        with variable_scope("baseline"):
            bias = get_variable("bias", [head.logits_dimension], initializer=zeros_initializer())
            logits = ops.ones([rows, 1]) * bias
        chosen = optimizer_from(optimizer, 0.3)
        return head.create_estimator_spec(features, mode, logits, labels, chosen)

    return model_fn
