"""The metrics of tf.keras.metrics that count right and wrong answers."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, control_dependencies
from evergraph.keras import losses
from evergraph.keras.layers.settings import choice
from evergraph.keras.metrics import Metric

_EPSILON = 1e-7
# For each count, whether the label and the prediction are positive.
_COUNTS = {
    "true_positives": (True, True),
    "true_negatives": (False, False),
    "false_positives": (False, True),
    "false_negatives": (True, False),
}


class _Counts(Metric):
    """Keeps, for each threshold, the counts that `kept` names."""

    kept: tuple[str, ...] = tuple(_COUNTS)
    top_k: Any = None
    class_id: Any = None

    def __init__(self, thresholds: Any = None, name: Any = None, dtype: Any = None) -> None:
        super().__init__(name, dtype)
        ends = -_EPSILON, 1 + _EPSILON  # AUC's outermost thresholds.
        if thresholds is not None and not all(
            x is not None and (0 <= x <= 1 or x in ends) for x in np.ravel(thresholds)
        ):
            raise ValueError(f"Threshold values must be in [0, 1]. Invalid values: {thresholds}")
        self._config = {"thresholds": thresholds}
        default = 0.5 if self.top_k is None else -np.inf
        self.thresholds = np.ravel(default if thresholds is None else thresholds).tolist()
        for count in self.kept:
            label = count if len(self.kept) > 1 else "accumulator"
            setattr(
                self, count, self.add_weight(label, [len(self.thresholds)], initializer="zeros")
            )

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        truth, guess = (ops.cast(x, self.dtype) for x in losses.same_rank(y_true, y_pred))
        in_range = ops.reduce_all((guess >= 0) & (guess <= 1))
        with control_dependencies([ops.Assert(in_range, ["predictions must be in [0, 1]"])]):
            weights = ops.ones_like(guess)
        if self.top_k is not None:
            best = ops.one_hot(ops.top_k(guess, self.top_k)[1], ops.shape(guess)[-1])
            guess = ops.where(ops.reduce_sum(best, -2) > 0, guess, -np.inf * weights)
        if self.class_id is not None:
            truth, guess, weights = (x[..., self.class_id] for x in (truth, guess, weights))
        if sample_weight is not None:
            weights *= losses.weights_for(guess, sample_weight)
        truth, guess, weights = (ops.reshape(x, [-1, 1]) for x in (truth, guess, weights))
        is_positive, is_predicted = ops.not_equal(truth, 0), guess > self.thresholds
        updates = []
        for count in self.kept:
            label, prediction = _COUNTS[count]
            falls_here = ops.equal(is_positive, label) & ops.equal(is_predicted, prediction)
            found = ops.reduce_sum(weights * ops.cast(falls_here, self.dtype), 0)
            updates.append(ops.assign_add(getattr(self, count), found))
        return ops.group(*updates)

    def _read(self, count: str) -> Tensor:
        return getattr(self, count).read_value()

    def _share(self, count: str, other: str) -> Tensor:
        return ops.div_no_nan(self._read(count), self._read(count) + self._read(other))

    def result(self) -> Tensor:
        values = self._share(*self.kept) if len(self.kept) == 2 else self._read(*self.kept)
        return values[0] if len(self.thresholds) == 1 else values

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._config


class TruePositives(_Counts):
    kept = ("true_positives",)


class TrueNegatives(_Counts):
    kept = ("true_negatives",)


class FalsePositives(_Counts):
    kept = ("false_positives",)


class FalseNegatives(_Counts):
    kept = ("false_negatives",)


class _Share(_Counts):
    def __init__(
        self, thresholds: Any = None, top_k: Any = None, class_id: Any = None, name: Any = None,
        dtype: Any = None,
    ) -> None:  # fmt: skip
        self.top_k, self.class_id = top_k, class_id
        super().__init__(thresholds, name, dtype)
        self._config |= {"top_k": top_k, "class_id": class_id}


class Precision(_Share):
    kept = ("true_positives", "false_positives")


class Recall(_Share):
    kept = ("true_positives", "false_negatives")


class AUC(_Counts):
    def __init__(
        self, num_thresholds: int = 200, curve: str = "ROC",
        summation_method: str = "interpolation", name: Any = None, dtype: Any = None,
        thresholds: Any = None,
    ) -> None:  # fmt: skip
        if thresholds is None and num_thresholds <= 1:
            raise ValueError("`num_thresholds` must be > 1.")
        inner = np.linspace(0, 1, num_thresholds)[1:-1] if thresholds is None else thresholds
        super().__init__([-_EPSILON, *sorted(inner), 1 + _EPSILON], name, dtype)
        self.curve = choice(curve, "curve", "roc", "pr").upper()
        methods = "interpolation", "minoring", "majoring"
        self.summation_method = choice(summation_method, "summation_method", *methods)
        self.num_thresholds = len(self.thresholds)
        self._config = {
            "num_thresholds": self.num_thresholds, "curve": self.curve,
            "summation_method": self.summation_method, "thresholds": self.thresholds[1:-1],
        }  # fmt: skip

    def result(self) -> Tensor:
        recall = self._share("true_positives", "false_negatives")
        if self.curve == "ROC":
            x, y = self._share("false_positives", "true_negatives"), recall
        elif self.summation_method == "interpolation":
            return self._interpolated_precision_area()
        else:
            x, y = recall, self._share("true_positives", "false_positives")
        if self.summation_method == "interpolation":
            heights = (y[:-1] + y[1:]) / 2
        else:
            side = ops.minimum if self.summation_method == "minoring" else ops.maximum
            heights = side(y[:-1], y[1:])
        return ops.reduce_sum((x[:-1] - x[1:]) * heights)

    def _interpolated_precision_area(self) -> Tensor:
        """Between thresholds, true positives grow linearly with predicted positives."""
        right = self._read("true_positives")
        predicted = right + self._read("false_positives")
        gained = right[:-1] - right[1:]
        slope = ops.div_no_nan(gained, ops.relu(predicted[:-1] - predicted[1:]))
        growth = ops.div_no_nan(predicted[:-1], predicted[1:])
        logs = ops.log(ops.where(growth > 0, growth, ops.ones_like(growth)))
        areas = slope * (gained + (right[1:] - slope * predicted[1:]) * logs)
        return ops.reduce_sum(ops.div_no_nan(areas, (right + self._read("false_negatives"))[1:]))


_RATES = {
    "sensitivity": ("true_positives", "false_negatives"),
    "specificity": ("true_negatives", "false_positives"),
}


class _OneRateAtAnother(_Counts):
    def _hold(self, held: str, value: float, count: int, name: Any, dtype: Any) -> None:
        if not 0 <= value <= 1:
            raise ValueError(f"`{held}` must be in the range [0, 1].")
        if count <= 0:
            raise ValueError("`num_thresholds` must be > 0.")
        _Counts.__init__(self, np.linspace(0, 1, count) if count > 1 else 0.5, name, dtype)
        self._held, self.value = held, value
        self._config = {held: value, "num_thresholds": count}
        vars(self).update(self._config)

    def result(self) -> Tensor:
        rates = {name: self._share(*counts) for name, counts in _RATES.items()}
        nearest = ops.argmin(ops.abs(rates.pop(self._held) - self.value), 0)
        return ops.gather(rates.popitem()[1], nearest)


class SensitivityAtSpecificity(_OneRateAtAnother):
    def __init__(
        self, specificity: float, num_thresholds: int = 200, name: Any = None, dtype: Any = None
    ) -> None:
        self._hold("specificity", specificity, num_thresholds, name, dtype)


class SpecificityAtSensitivity(_OneRateAtAnother):
    def __init__(
        self, sensitivity: float, num_thresholds: int = 200, name: Any = None, dtype: Any = None
    ) -> None:
        self._hold("sensitivity", sensitivity, num_thresholds, name, dtype)


class MeanIoU(Metric):
    def __init__(self, num_classes: int, name: Any = None, dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.num_classes = num_classes
        self.total_cm = self.add_weight(
            "total_confusion_matrix", [num_classes] * 2, initializer="zeros", dtype=dtypes.float64
        )

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        truth, guess = (ops.reshape(ops.cast(x, dtypes.int64), [-1]) for x in (y_true, y_pred))
        weights = ops.ones_like(y_true, dtypes.float64)
        if sample_weight is not None:
            weights *= losses.weights_for(weights, sample_weight)
        found = ops.confusion_matrix(
            truth, guess, self.num_classes, dtype=dtypes.float64, weights=ops.reshape(weights, [-1])
        )
        return ops.assign_add(self.total_cm, found)

    def result(self) -> Tensor:
        counts = ops.cast(self.total_cm.read_value(), self.dtype)
        both = ops.diag_part(counts)
        either = ops.reduce_sum(counts, 0) + ops.reduce_sum(counts, 1) - both
        total = ops.reduce_sum(ops.div_no_nan(both, either))
        return ops.div_no_nan(total, ops.reduce_sum(ops.sign(either)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"num_classes": self.num_classes}
