"""contrib.learn's ready-made models. Their losses are means, and `predict` gives bare values."""

import dataclasses
from typing import Any

from evergraph import ops
from evergraph.contrib.layers import columns, plain, weighted
from evergraph.contrib.layers.optimizers import optimize_loss
from evergraph.contrib.learn.estimator import Estimator, ModeKeys, ModelFnOps
from evergraph.estimator.canned import bodies
from evergraph.estimator.canned.class_heads import BinaryClassHead, classifier_head
from evergraph.estimator.canned.heads import BY_BATCH, Head, RegressionHead
from evergraph.graph import GraphKeys, Tensor, get_collection
from evergraph.train.global_step import get_global_step
from evergraph.train.optimizers import AdagradOptimizer
from evergraph.variables import get_variable, variable_scope, zeros_initializer

_OLD_METRIC_NAMES = {"accuracy": ["accuracy"]}
_OLD_BINARY_METRIC_NAMES = {
    "auc": ["auc"],
    "auc_precision_recall": ["auc_precision_recall"],
    "accuracy": ["accuracy", "accuracy/threshold_0.500000_mean"],
    "label/mean": ["accuracy/baseline_label_mean", "labels/actual_label_mean"],
    "prediction/mean": ["labels/prediction_mean"],
    "precision": ["precision/positive_threshold_0.500000_mean"],
    "recall": ["recall/positive_threshold_0.500000_mean"],
}


@dataclasses.dataclass
class _Model:
    head: Head
    clip_norm: float | None
    centered_bias: bool
    wide_columns: Any = None
    wide_optimizer: Any = None
    deep_columns: Any = None
    deep_optimizer: Any = None
    hidden_units: Any = None
    activation_fn: Any = None
    dropout: Any = None
    multipliers: Any = None
    # Unless told otherwise, a combined model counted a step for each of its two optimizers.
    counts_each_optimizer: bool = False

    def __post_init__(self) -> None:
        self.wide_columns = list(self.wide_columns or ())
        self.deep_columns = list(self.deep_columns or ())
        self.hidden_units = list(self.hidden_units or ())
        if not (self.wide_columns or self.deep_columns):
            raise ValueError("The model needs feature columns.")

    def _deep_logits(self, features: Any, mode: str) -> Tensor:
        net = columns.input_from_feature_columns(features, self.deep_columns)
        for index, width in enumerate(self.hidden_units):
            net = weighted.fully_connected(
                net, width, self.activation_fn, scope=f"hiddenlayer_{index}"
            )
            if self.dropout is not None and mode == ModeKeys.TRAIN:
                net = plain.dropout(net, 1.0 - self.dropout)
        return weighted.fully_connected(net, self.head.logits_dimension, None, scope="logits")

    def _train(self, loss: Tensor, scope: str, optimizer: Any, rate: float, counts: bool) -> Any:
        variables = get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)
        multipliers = {
            variable: factor
            for column, factor in (self.multipliers or {}).items()
            for variable in variables
            if f"/{column.name}/" in variable.name
        }
        return optimize_loss(
            loss, get_global_step(), None, bodies.optimizer_from(optimizer, rate),
            gradient_multipliers=multipliers, clip_gradients=self.clip_norm, variables=variables,
            name=scope, summaries=[], increment_global_step=counts,
        )  # fmt: skip

    def _train_op(self, loss: Tensor) -> Any:
        parts = [("dnn", self.deep_optimizer or "Adagrad", 0.05)] * bool(self.deep_columns)
        if self.wide_columns:
            rate = bodies.linear_rate(self.wide_columns, 0.2)
            parts.append(("linear", self.wide_optimizer or "Ftrl", rate))
        counted = parts if self.counts_each_optimizer else parts[:1]
        return ops.group(*(self._train(loss, *part, part in counted) for part in parts))

    def __call__(self, features: Any, labels: Any, mode: str) -> ModelFnOps:
        features = features if isinstance(features, dict) else {"": features}
        width, parts = self.head.logits_dimension, []
        if self.deep_columns:
            with variable_scope("dnn"):
                parts.append(self._deep_logits(features, mode))
        if self.wide_columns:
            wide = columns.weighted_sum_from_feature_columns
            parts.append(wide(features, self.wide_columns, width, scope="linear")[0])
        if self.centered_bias:
            bias = get_variable("centered_bias_weight", [width], initializer=zeros_initializer())
            parts.append(ops.zeros_like(parts[0]) + bias)
        spec = self.head.create_estimator_spec(
            features, mode, ops.add_n(parts), labels, train_op_fn=self._train_op
        )
        step = spec.train_op
        if self.centered_bias and mode == ModeKeys.TRAIN:
            alone = self.head.create_loss(features, mode, parts[-1], labels).training_loss
            step = ops.group(step, AdagradOptimizer(0.1).minimize(alone, var_list=[bias]))
        is_binary = isinstance(self.head, BinaryClassHead)
        renames = _OLD_BINARY_METRIC_NAMES if is_binary else _OLD_METRIC_NAMES
        metrics = {
            old: metric
            for new, metric in spec.eval_metric_ops.items()
            for old in renames.get(new, ())
        }
        return ModelFnOps(mode, self._predictions(spec.predictions), spec.loss, step, metrics)

    def _predictions(self, made: dict[str, Tensor]) -> dict[str, Tensor]:
        if isinstance(self.head, RegressionHead):
            scores = made["predictions"]
            return {"scores": scores[:, 0] if self.head.logits_dimension == 1 else scores}
        kept = {key: made[key] for key in ("logits", "logistic", "probabilities") if key in made}
        has_names = getattr(self.head, "_vocabulary", None)
        return kept | {"classes": made["classes" if has_names else "class_ids"][:, 0]}


class _Canned(Estimator):
    _MAIN_OUTPUT: str

    def _only(self, key: str, x: Any, input_fn: Any, batch_size: Any, as_iterable: bool) -> Any:
        found = super().predict(x, input_fn, batch_size, [key], as_iterable)
        return (row[key] for row in found) if as_iterable else found[key]

    def predict(  # type: ignore[override]
        self, x: Any = None, input_fn: Any = None, batch_size: int | None = None,
        outputs: Any = None, as_iterable: bool = True,
    ) -> Any:  # fmt: skip
        if outputs:
            return super().predict(x, input_fn, batch_size, outputs, as_iterable)
        return self._only(self._MAIN_OUTPUT, x, input_fn, batch_size, as_iterable)


def _predicting(key: str) -> Any:
    def predict(
        self: _Canned, x: Any = None, input_fn: Any = None, batch_size: int | None = None,
        as_iterable: bool = True,
    ) -> Any:  # fmt: skip
        return self._only(key, x, input_fn, batch_size, as_iterable)

    return predict


class _Classifier(_Canned):
    _MAIN_OUTPUT = "classes"
    predict_classes, predict_proba = _predicting("classes"), _predicting("probabilities")


class _Regressor(_Canned):
    _MAIN_OUTPUT = "scores"
    predict_scores = _predicting("scores")


def _class_head(n_classes: int, weight_column: Any, label_keys: Any) -> Head:
    return classifier_head(n_classes, weight_column, label_keys, BY_BATCH)


class LinearClassifier(_Classifier):
    def __init__(
        self, feature_columns: Any, model_dir: Any = None, n_classes: int = 2,
        weight_column_name: Any = None, optimizer: Any = None, gradient_clip_norm: Any = None,
        enable_centered_bias: bool = False, _joint_weight: bool = False, config: Any = None,
        feature_engineering_fn: Any = None, label_keys: Any = None,
    ) -> None:  # fmt: skip
        head = _class_head(n_classes, weight_column_name, label_keys)
        model = _Model(head, gradient_clip_norm, enable_centered_bias, feature_columns, optimizer)
        super().__init__(model, model_dir, config, None, feature_engineering_fn)


class LinearRegressor(_Regressor):
    def __init__(
        self, feature_columns: Any, model_dir: Any = None, weight_column_name: Any = None,
        optimizer: Any = None, gradient_clip_norm: Any = None, enable_centered_bias: bool = False,
        label_dimension: int = 1, _joint_weights: bool = False, config: Any = None,
        feature_engineering_fn: Any = None,
    ) -> None:  # fmt: skip
        head = RegressionHead(weight_column_name, label_dimension)
        model = _Model(head, gradient_clip_norm, enable_centered_bias, feature_columns, optimizer)
        super().__init__(model, model_dir, config, None, feature_engineering_fn)


class DNNClassifier(_Classifier):
    def __init__(
        self, hidden_units: Any, feature_columns: Any, model_dir: Any = None, n_classes: int = 2,
        weight_column_name: Any = None, optimizer: Any = None, activation_fn: Any = ops.relu,
        dropout: Any = None, gradient_clip_norm: Any = None, enable_centered_bias: bool = False,
        config: Any = None, feature_engineering_fn: Any = None,
        embedding_lr_multipliers: Any = None, input_layer_min_slice_size: Any = None,
        label_keys: Any = None,
    ) -> None:  # fmt: skip
        model = _Model(
            _class_head(n_classes, weight_column_name, label_keys), gradient_clip_norm,
            enable_centered_bias, None, None, feature_columns, optimizer, hidden_units,
            activation_fn, dropout, embedding_lr_multipliers,
        )  # fmt: skip
        super().__init__(model, model_dir, config, None, feature_engineering_fn)


class DNNRegressor(_Regressor):
    def __init__(
        self, hidden_units: Any, feature_columns: Any, model_dir: Any = None,
        weight_column_name: Any = None, optimizer: Any = None, activation_fn: Any = ops.relu,
        dropout: Any = None, gradient_clip_norm: Any = None, enable_centered_bias: bool = False,
        config: Any = None, feature_engineering_fn: Any = None, label_dimension: int = 1,
        embedding_lr_multipliers: Any = None, input_layer_min_slice_size: Any = None,
    ) -> None:  # fmt: skip
        model = _Model(
            RegressionHead(weight_column_name, label_dimension), gradient_clip_norm,
            enable_centered_bias, None, None, feature_columns, optimizer, hidden_units,
            activation_fn, dropout, embedding_lr_multipliers,
        )  # fmt: skip
        super().__init__(model, model_dir, config, None, feature_engineering_fn)


class DNNLinearCombinedClassifier(_Classifier):
    def __init__(
        self, model_dir: Any = None, n_classes: int = 2, weight_column_name: Any = None,
        linear_feature_columns: Any = None, linear_optimizer: Any = None,
        _joint_linear_weights: bool = False, dnn_feature_columns: Any = None,
        dnn_optimizer: Any = None, dnn_hidden_units: Any = None, dnn_activation_fn: Any = ops.relu,
        dnn_dropout: Any = None, gradient_clip_norm: Any = None, enable_centered_bias: bool = False,
        config: Any = None, feature_engineering_fn: Any = None,
        embedding_lr_multipliers: Any = None, input_layer_min_slice_size: Any = None,
        label_keys: Any = None, fix_global_step_increment_bug: bool = False,
    ) -> None:  # fmt: skip
        model = _Model(
            _class_head(n_classes, weight_column_name, label_keys), gradient_clip_norm,
            enable_centered_bias, linear_feature_columns, linear_optimizer, dnn_feature_columns,
            dnn_optimizer, dnn_hidden_units, dnn_activation_fn, dnn_dropout,
            embedding_lr_multipliers, not fix_global_step_increment_bug,
        )  # fmt: skip
        super().__init__(model, model_dir, config, None, feature_engineering_fn)


class DNNLinearCombinedRegressor(_Regressor):
    def __init__(
        self, model_dir: Any = None, weight_column_name: Any = None,
        linear_feature_columns: Any = None, linear_optimizer: Any = None,
        _joint_linear_weights: bool = False, dnn_feature_columns: Any = None,
        dnn_optimizer: Any = None, dnn_hidden_units: Any = None, dnn_activation_fn: Any = ops.relu,
        dnn_dropout: Any = None, gradient_clip_norm: Any = None, enable_centered_bias: bool = False,
        label_dimension: int = 1, config: Any = None, feature_engineering_fn: Any = None,
        embedding_lr_multipliers: Any = None, input_layer_min_slice_size: Any = None,
        fix_global_step_increment_bug: bool = False,
    ) -> None:  # fmt: skip
        model = _Model(
            RegressionHead(weight_column_name, label_dimension), gradient_clip_norm,
            enable_centered_bias, linear_feature_columns, linear_optimizer, dnn_feature_columns,
            dnn_optimizer, dnn_hidden_units, dnn_activation_fn, dnn_dropout,
            embedding_lr_multipliers, not fix_global_step_increment_bug,
        )  # fmt: skip
        super().__init__(model, model_dir, config, None, feature_engineering_fn)
