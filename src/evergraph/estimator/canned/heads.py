"""Heads: from a model's logits to its loss, predictions, metrics and exports."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes
from evergraph.estimator import signatures
from evergraph.estimator.specs import EstimatorSpec, ModeKeys, call_with_wanted
from evergraph.graph import (
    GraphKeys,
    SparseTensor,
    Tensor,
    convert_to_tensor,
    get_collection,
    name_scope,
)
from evergraph.nn.columns.base import Inputs
from evergraph.nn.columns.dense import numeric_column
from evergraph.nn.losses import Reduction, compute_weighted_loss
from evergraph.nn.metrics.means import mean
from evergraph.summaries import builders as summary
from evergraph.train.global_step import get_global_step

BY_BATCH = Reduction.SUM_OVER_BATCH_SIZE
_KERAS_REDUCTIONS = {"sum": Reduction.SUM, "sum_over_batch_size": BY_BATCH}
Tensors = dict[str, Tensor]


class LossSpec(NamedTuple):
    training_loss: Tensor
    unreduced_loss: Tensor
    weights: Any
    processed_labels: Tensor


def train_op_for(
    loss: Tensor, optimizer: Any, train_op_fn: Any, variables: Any = None, updates: Any = None
) -> Any:
    if (optimizer is None) == (train_op_fn is None):
        raise ValueError("Exactly one of train_op_fn and optimizer must be set.")
    if train_op_fn:
        step = train_op_fn(loss)
    elif hasattr(optimizer, "get_updates"):  # One of Keras's.
        step = ops.group(optimizer.get_updates(loss, variables))
    else:
        step = optimizer.minimize(loss, get_global_step(), variables)
    updates = get_collection(GraphKeys.UPDATE_OPS) if updates is None else updates
    return ops.group(step, *updates) if updates else step


class Head(abc.ABC):
    def __init__(
        self, logits_dimension: int, weight_column: Any, loss_reduction: str, loss_fn: Any,
        name: str | None,
    ) -> None:  # fmt: skip
        loss_reduction = _KERAS_REDUCTIONS.get(loss_reduction, loss_reduction)
        if loss_reduction not in Reduction.all() or loss_reduction == Reduction.NONE:
            raise ValueError(f"Invalid loss_reduction: {loss_reduction}")
        self.logits_dimension, self.name = logits_dimension, name
        self._weight_column, self._reduction, self._loss_fn = weight_column, loss_reduction, loss_fn

    @abc.abstractmethod
    def _labels(self, labels: Any, logits: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor: ...

    @abc.abstractmethod
    def predictions(self, logits: Tensor) -> Tensors: ...

    @abc.abstractmethod
    def _exports(self, predictions: Tensors) -> dict[str, signatures.ExportOutput]:
        """The first is the default."""

    @abc.abstractmethod
    def _metrics(self, labels: Tensor, predictions: Tensors, weights: Any) -> dict[str, Any]: ...

    def _weights(self, features: Any, logits: Tensor) -> Any:
        if (column := self._weight_column) is None:
            return 1.0
        column = numeric_column(column) if isinstance(column, str) else column
        weights = Inputs(features).get(column)
        return weights[..., None] if weights.shape.rank + 1 == logits.shape.rank else weights

    def create_loss(self, features: Any, mode: str, logits: Any, labels: Any) -> LossSpec:
        if labels is None:
            raise ValueError("You must provide a labels Tensor: input_fn gave only features.")
        labels = self._labels(labels, logits := convert_to_tensor(logits))
        losses = call_with_wanted(
            self._loss_fn or self._losses, labels=labels, logits=logits, features=features
        )
        weights = self._weights(features, logits)
        total = compute_weighted_loss(losses, weights, reduction=self._reduction)
        return LossSpec(total, losses, weights, labels)

    def _key(self, key: str) -> str:
        return f"{key}/{self.name}" if self.name else key

    def create_estimator_spec(
        self, features: Any, mode: str, logits: Any, labels: Any = None, optimizer: Any = None,
        train_op_fn: Any = None, regularization_losses: Any = None,
        trainable_variables: Any = None, update_ops: Any = None,
    ) -> EstimatorSpec:  # fmt: skip
        logits = convert_to_tensor(logits)
        if not logits.shape[-1:].is_compatible_with([self.logits_dimension]):
            raise ValueError(
                f"logits shape must be [D0, ... DN, {self.logits_dimension}], got {logits.shape}."
            )
        with name_scope(self.name, "head") as scope:
            with name_scope("predictions"):
                predictions = self.predictions(logits)
            if mode == ModeKeys.PREDICT:
                outputs = self._exports(predictions)
                outputs[signatures.DEFAULT_KEY] = next(iter(outputs.values()))
                outputs["predict"] = signatures.PredictOutput(predictions)
                return EstimatorSpec(mode, predictions, export_outputs=outputs)
            loss, losses, weights, labels = self.create_loss(features, mode, logits, labels)
            penalty = ops.add_n(regularization_losses) if regularization_losses else None
            total = loss if penalty is None else loss + penalty
            if mode == ModeKeys.EVAL:
                metrics = self._metrics(labels, predictions, weights)
                metrics["average_loss"] = mean(losses, weights)
                if penalty is not None:
                    metrics["regularization_loss"] = mean(penalty)
                named = {self._key(key): metric for key, metric in metrics.items()}
                return EstimatorSpec(mode, predictions, total, eval_metric_ops=named)
            step = train_op_for(total, optimizer, train_op_fn, trainable_variables, update_ops)
        with name_scope(""):
            summary.scalar(self._key("loss"), total)
            if self._reduction == Reduction.SUM:
                count = ops.reduce_sum(weights * ops.ones_like(losses))
                average = ops.truediv(loss, count, name=f"{scope}truediv")
                summary.scalar(self._key("average_loss"), average)
        return EstimatorSpec(mode, predictions, total, step)


def dense_labels(labels: Any, logits: Tensor, width: int) -> Tensor:
    """Labels with the rank of the logits, and `width` values an example."""
    if isinstance(labels, SparseTensor):
        raise ValueError("SparseTensor labels are not supported. labels must be a dense Tensor.")
    labels = convert_to_tensor(labels)
    if None not in (rank := labels.shape.rank, logits.shape.rank) and rank < logits.shape.rank:
        labels = labels[..., None]
    if not labels.shape[-1:].is_compatible_with([width]):
        raise ValueError(
            f"Mismatched label shape. Expected labels dimension={width}. Received "
            f"{labels.shape[-1]}. A classifier takes class ids, not one-hot rows; a regressor "
            "takes label_dimension values."
        )
    return ops.reshape(labels, ops.concat([ops.shape(logits)[:-1], [width]], 0))


class RegressionHead(Head):
    def __init__(
        self, weight_column: Any = None, label_dimension: int = 1, loss_reduction: str = BY_BATCH,
        loss_fn: Any = None, inverse_link_fn: Callable[[Tensor], Tensor] | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        if label_dimension < 1:
            raise ValueError(f"Invalid label_dimension {label_dimension}.")
        super().__init__(label_dimension, weight_column, loss_reduction, loss_fn, name)
        self._inverse_link_fn = inverse_link_fn

    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        return ops.cast(dense_labels(labels, logits, self.logits_dimension), dtypes.float32)

    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return ops.squared_difference(logits, labels)

    def predictions(self, logits: Tensor) -> Tensors:
        if self._inverse_link_fn is None:
            return {"predictions": logits}
        return {"predictions": self._inverse_link_fn(logits), "logits": logits}

    def _exports(self, predictions: Tensors) -> dict[str, signatures.ExportOutput]:
        return {"regression": signatures.RegressionOutput(predictions["predictions"])}

    def _metrics(self, labels: Tensor, predictions: Tensors, weights: Any) -> dict[str, Any]:
        return {
            "label/mean": mean(labels, weights),
            "prediction/mean": mean(predictions["predictions"], weights),
        }


def poisson_regression_head(
    weight_column: Any = None, label_dimension: int = 1, loss_reduction: str = BY_BATCH,
    compute_full_loss: bool = True, name: str | None = None,
) -> RegressionHead:  # fmt: skip
    def loss_fn(labels: Tensor, logits: Tensor) -> Tensor:
        return ops.log_poisson_loss(labels, logits, compute_full_loss)

    return RegressionHead(weight_column, label_dimension, loss_reduction, loss_fn, ops.exp, name)


def logistic_losses(labels: Tensor, logits: Tensor) -> Tensor:
    return ops.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits)


def logistic_regression_head(
    weight_column: Any = None, loss_reduction: str = BY_BATCH, name: str | None = None
) -> RegressionHead:
    return RegressionHead(weight_column, 1, loss_reduction, logistic_losses, ops.sigmoid, name)


class MultiHead:
    """Several heads on one model. Labels, and optionally logits, are dicts by the heads' names."""

    def __init__(self, heads: Any, head_weights: Any = None) -> None:
        self._heads = tuple(heads)
        self._head_weights = tuple(head_weights or [1.0] * len(self._heads))
        if not self._heads or not all(head.name for head in self._heads):
            raise ValueError("Must specify heads, and all given heads must have name specified.")
        if len(self._head_weights) != len(self._heads):
            raise ValueError("heads and head_weights must have the same size.")
        self.name = "_".join(head.name for head in self._heads)
        self.logits_dimension = sum(head.logits_dimension for head in self._heads)

    def create_estimator_spec(
        self, features: Any, mode: str, logits: Any, labels: Any = None, optimizer: Any = None,
        train_op_fn: Any = None, regularization_losses: Any = None,
    ) -> EstimatorSpec:  # fmt: skip
        if not isinstance(logits, dict):
            parts = ops.split(logits, [head.logits_dimension for head in self._heads], axis=-1)
            logits = {head.name: part for head, part in zip(self._heads, parts)}
        predicting = mode == ModeKeys.PREDICT
        if not (predicting or isinstance(labels, dict)):
            raise ValueError(f"labels must be a dict by the heads' names. Given: {labels}")
        specs = {
            head.name: head.create_estimator_spec(
                features,
                mode if predicting else ModeKeys.EVAL,
                logits[head.name],
                None if predicting else labels[head.name],
            )
            for head in self._heads
        }
        predictions = {
            (name, key): x for name, spec in specs.items() for key, x in spec.predictions.items()
        }
        if predicting:
            return EstimatorSpec(mode, predictions, export_outputs=_merged_exports(specs))
        losses = [weight * spec.loss for weight, spec in zip(self._head_weights, specs.values())]
        total = ops.add_n([*losses, *(regularization_losses or ())])
        if mode == ModeKeys.TRAIN:
            step = train_op_for(total, optimizer, train_op_fn)
            return EstimatorSpec(mode, predictions, total, step)
        metrics = {f"loss/{name}": mean(spec.loss) for name, spec in specs.items()}
        for spec in specs.values():
            metrics |= spec.eval_metric_ops
        return EstimatorSpec(mode, predictions, total, eval_metric_ops=metrics)


def _merged_exports(specs: dict[str, EstimatorSpec]) -> dict[str, signatures.ExportOutput]:
    default = signatures.DEFAULT_KEY
    outputs = {
        name if key == default else f"{name}/{key}": output
        for name, spec in specs.items()
        for key, output in spec.export_outputs.items()
    }
    every = {f"{name}/{key}": x for name, s in specs.items() for key, x in s.predictions.items()}
    return outputs | {
        default: outputs[next(iter(specs))],
        "predict": signatures.PredictOutput(every),
    }
