"""The heads that classify: into one of many classes, one of two, or any number of them."""

from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.data import vocabularies
from evergraph.estimator.canned.heads import BY_BATCH, Head, Tensors, dense_labels, logistic_losses
from evergraph.estimator.signatures import ClassificationOutput, ExportOutput, RegressionOutput
from evergraph.graph import SparseTensor, Tensor
from evergraph.nn.metrics import binary, means
from evergraph.nn.metrics.accumulators import combined


class _ClassHead(Head):
    def _set_classes(self, count: int, vocabulary: Any, thresholds: Any = None) -> None:
        if not isinstance(vocabulary, list | tuple | None):
            raise ValueError(f"label_vocabulary should be a list or a tuple: {type(vocabulary)}")
        self._thresholds = tuple(thresholds or ())
        if not all(0 < each < 1 for each in self._thresholds):
            raise ValueError(f"thresholds not in (0, 1): {thresholds}.")
        self._count, self._vocabulary = count, vocabulary and list(vocabulary)
        self._names = self._vocabulary or [str(each) for each in range(count)]

    def _ids(self, labels: Tensor) -> Tensor:
        if bool(self._vocabulary) != (labels.dtype == dtypes.string):
            raise ValueError(
                "Labels dtype should be string if there is a label_vocabulary, and only then. "
                f"Instead got {labels.dtype.name}."
            )
        if self._vocabulary:
            labels = vocabularies.index_table_from_tensor(self._vocabulary).lookup(labels)
        elif labels.dtype == dtypes.bool:
            labels = ops.cast(labels, dtypes.int64)
        inside = ops.reduce_all((labels >= 0) & (labels <= self._count - 1))
        complaint = f"Labels must be >= 0 and <= n_classes - 1, which is {self._count - 1}:"
        return ops.with_dependencies([ops.Assert(inside, [complaint, labels])], labels)

    def _for_each_row(self, values: Any, logits: Tensor) -> Tensor:
        return ops.tile(ops.constant([values]), [ops.shape(logits)[0], 1])

    def _classes(self, scores: Tensor) -> Tensors:
        ids = ops.expand_dims(ops.argmax(scores, -1), -1, name="class_ids")
        return {
            "probabilities": ops.softmax(scores, name="probabilities"),
            "class_ids": ids,
            "classes": ops.gather(self._names, ids, name="classes"),
            "all_class_ids": self._for_each_row(list(range(self._count)), scores),
            "all_classes": self._for_each_row(self._names, scores),
        }

    def _exports(self, predictions: Tensors) -> dict[str, ExportOutput]:
        scores = predictions["probabilities"]
        names = self._for_each_row(self._names, scores)
        return {"classification": ClassificationOutput(scores, names)}

    def _curves(self, labels: Tensor, chances: Tensor, weights: Any) -> dict[str, Any]:
        metrics = {
            "auc": binary.auc(labels, chances, weights),
            "auc_precision_recall": binary.auc(labels, chances, weights, curve="PR"),
        }
        for threshold in self._thresholds:
            guesses = ops.cast(chances > threshold, dtypes.float32)
            for kind, metric in _GUESS_METRICS.items():
                metrics[f"{kind}/positive_threshold_{threshold:g}"] = metric(
                    labels, guesses, weights
                )
        return metrics


_GUESS_METRICS = {
    "accuracy": means.accuracy,
    "precision": binary.precision,
    "recall": binary.recall,
}


class MultiClassHead(_ClassHead):
    def __init__(
        self, n_classes: int, weight_column: Any = None, label_vocabulary: Any = None,
        loss_reduction: str = BY_BATCH, loss_fn: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        if n_classes is None or n_classes <= 2:
            raise ValueError(f"n_classes must be > 2: {n_classes}.")
        super().__init__(int(n_classes), weight_column, loss_reduction, loss_fn, name)
        self._set_classes(int(n_classes), label_vocabulary)

    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        labels = dense_labels(labels, logits, 1)
        if labels.dtype.is_floating:
            raise ValueError(f"Labels dtype should be integer. Instead got {labels.dtype.name}.")
        return ops.cast(self._ids(labels), dtypes.int64)

    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        losses = ops.sparse_softmax_cross_entropy_with_logits(labels=labels[..., 0], logits=logits)
        return losses[..., None]

    def predictions(self, logits: Tensor) -> Tensors:
        return {"logits": logits} | self._classes(logits)

    def _metrics(self, labels: Tensor, predictions: Tensors, weights: Any) -> dict[str, Any]:
        return {"accuracy": means.accuracy(labels, predictions["class_ids"], weights)}


class BinaryClassHead(_ClassHead):
    def __init__(
        self, weight_column: Any = None, thresholds: Any = None, label_vocabulary: Any = None,
        loss_reduction: str = BY_BATCH, loss_fn: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(2, label_vocabulary, thresholds)

    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        return ops.cast(self._ids(dense_labels(labels, logits, 1)), dtypes.float32)

    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return logistic_losses(labels, logits)

    def predictions(self, logits: Tensor) -> Tensors:
        both = ops.concat([ops.zeros_like(logits), logits], -1)
        return {"logits": logits, "logistic": ops.sigmoid(logits, "logistic")} | self._classes(both)

    def _exports(self, predictions: Tensors) -> dict[str, ExportOutput]:
        regression = RegressionOutput(predictions["logistic"])
        return super()._exports(predictions) | {"regression": regression}

    def _metrics(self, labels: Tensor, predictions: Tensors, weights: Any) -> dict[str, Any]:
        guesses, chances = predictions["class_ids"], predictions["logistic"]
        positives = means.mean(labels, weights)
        return {
            **{kind: metric(labels, guesses, weights) for kind, metric in _GUESS_METRICS.items()},
            **self._curves(labels, chances, weights),
            "label/mean": positives,
            "prediction/mean": means.mean(chances, weights),
            "accuracy_baseline": combined(lambda x, name: ops.maximum(x, 1 - x, name), positives),
        }


class MultiLabelHead(_ClassHead):
    def __init__(
        self, n_classes: int, weight_column: Any = None, thresholds: Any = None,
        label_vocabulary: Any = None, loss_reduction: str = BY_BATCH, loss_fn: Any = None,
        classes_for_class_based_metrics: Any = None, name: str | None = None,
    ) -> None:  # fmt: skip
        if n_classes is None or n_classes < 2:
            raise ValueError(f"n_classes must be > 1 for multi-label classification: {n_classes}")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(n_classes, label_vocabulary, thresholds)
        self._watched = [
            self._names.index(each) if isinstance(each, str) else each
            for each in classes_for_class_based_metrics or ()
        ]

    def _labels(self, labels: Any, logits: Tensor) -> Tensor:
        if isinstance(labels, SparseTensor):
            ids = ops.cast(self._ids(labels.values), dtypes.int64)
            sparse = SparseTensor(labels.indices, ids, labels.dense_shape)
            labels = ops.sparse_to_indicator(sparse, self._count)
        return ops.cast(dense_labels(labels, logits, self._count), dtypes.float32)

    def _losses(self, labels: Tensor, logits: Tensor) -> Tensor:
        return ops.reduce_mean(logistic_losses(labels, logits), -1, keepdims=True)

    def predictions(self, logits: Tensor) -> Tensors:
        return {"logits": logits, "probabilities": ops.sigmoid(logits, "probabilities")}

    def _metrics(self, labels: Tensor, predictions: Tensors, weights: Any) -> dict[str, Any]:
        chances = predictions["probabilities"]
        metrics = self._curves(labels, chances, weights)
        for each in self._watched:
            name = self._vocabulary[each] if self._vocabulary else f"class{each}"
            own = labels[..., each : each + 1], chances[..., each : each + 1], weights
            metrics[f"probability_mean/{name}"] = means.mean(*own[1:])
            metrics[f"auc/{name}"] = binary.auc(*own)
            metrics[f"auc_precision_recall/{name}"] = binary.auc(*own, curve="PR")
        return metrics


def classifier_head(n_classes: int, weight_column: Any, vocabulary: Any, reduction: str) -> Head:
    if n_classes == 2:
        return BinaryClassHead(weight_column, None, vocabulary, reduction)
    return MultiClassHead(n_classes, weight_column, vocabulary, reduction)
