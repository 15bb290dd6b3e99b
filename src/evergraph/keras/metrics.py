"""tf.keras.metrics: functions of a batch, and classes that gather over many batches."""

import functools
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    GraphKeys,
    Tensor,
    control_dependencies,
    convert_to_tensor,
    init_scope,
    name_scope,
)
from evergraph.keras import lookup, losses, state
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.variables import VariableAggregation


def _share(is_right: Tensor) -> Tensor:
    return ops.cast(is_right, state.floatx())


def accuracy(y_true: Any, y_pred: Any) -> Tensor:
    return _share(ops.equal(y_true, ops.cast(y_pred, convert_to_tensor(y_true).dtype)))


def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Tensor:
    return ops.reduce_mean(accuracy(y_true, ops.greater(y_pred, threshold)), -1)


def categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    return accuracy(ops.argmax(y_true, -1), ops.argmax(y_pred, -1))


def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    chosen = ops.argmax(y_pred, -1)
    return accuracy(ops.reshape(y_true, ops.shape(chosen)), chosen)


def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    rows = ops.reshape(y_pred, [-1, ops.shape(y_pred)[-1]])
    found = ops.in_top_k(rows, ops.cast(ops.reshape(y_true, [-1]), dtypes.int32), k)
    return ops.reshape(_share(found), ops.shape(y_pred)[:-1])


def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    return sparse_top_k_categorical_accuracy(ops.argmax(y_true, -1), y_pred, k)


class Metric(KerasLayer):
    """Subclasses add weights, and define `update_state` and `result`."""

    stateful = True

    def __init__(self, name: Any = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name=name, dtype=dtype or state.floatx(), **kwargs)
        self.built = True
        self._state_updates: list[Any] = []

    def __init_subclass__(cls) -> None:
        if own := vars(cls).get("update_state"):
            is_ours = cls.__module__.startswith("evergraph.")
            cls.update_state = _recorded(own if is_ours else _with_all_writes(own))  # type: ignore[method-assign]

    def add_weight(  # type: ignore[override]
        self, name: Any, shape: Any = (), aggregation: Any = None, synchronization: Any = None,
        initializer: Any = None, dtype: Any = None,
    ) -> Any:  # fmt: skip
        # In no collection, so that a Saver leaves them out.
        with init_scope():
            return super().add_weight(
                name,
                shape,
                dtype,
                initializer,
                None,
                False,
                aggregation=aggregation or VariableAggregation.SUM,
                collections=[],
            )

    def update_state(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define update_state.")

    def result(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define result.")

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        with name_scope(self.name.strip("<_>")):
            update = self.update_state(*args, **kwargs)
            with control_dependencies([update]):
                result = ops.identity(self.result())
        vars(result)["_metric_obj"] = self
        return result

    def reset_states(self) -> None:
        state.batch_set_value((each, np.zeros(each.shape.as_list())) for each in self.weights)

    def _value_and_update(self) -> tuple[Tensor, Any]:
        """As a function of `tf.metrics` gives them. The weights become local variables."""
        if not self._state_updates:
            raise ValueError(f"Please call update_state(...) on the metric {self.name!r}.")
        for each in self.weights:
            each.graph.add_to_collection(GraphKeys.LOCAL_VARIABLES, each)
        return self.result(), ops.group(self._state_updates)

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "dtype": self.dtype}


def _recorded(update_state: Any) -> Any:
    @functools.wraps(update_state)
    def updating(self: Metric, *args: Any, **kwargs: Any) -> Any:
        self._state_updates.append(update := update_state(self, *args, **kwargs))
        return update

    return updating


def _with_all_writes(update_state: Any) -> Any:
    """A program's `update_state` need not return the assignments that it makes."""

    @functools.wraps(update_state)
    def updating(self: Metric, *args: Any, **kwargs: Any) -> Any:
        def users() -> list[Any]:
            return [op for each in self.weights for op in each.op.outputs[0].consumers()]

        before = set(users())
        returned = update_state(self, *args, **kwargs)
        new = [
            op for op in users() if op not in before and op.type.startswith(("Assign", "Scatter"))
        ]
        return ops.group(*new, *[] if returned is None else [returned])

    return updating


class Sum(Metric):
    def __init__(self, name: Any = "sum", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.total = self.add_weight("total", initializer="zeros")

    def _weighted(self, values: Any, sample_weight: Any) -> tuple[Tensor, Tensor]:
        """The values times their weights, and the weights."""
        values = ops.cast(convert_to_tensor(values), self.dtype)
        weights = ops.ones_like(values)
        if sample_weight is not None:
            weights *= losses.weights_for(values, sample_weight)
        return values * weights, weights

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        return ops.assign_add(self.total, ops.reduce_sum(self._weighted(values, sample_weight)[0]))

    def result(self) -> Tensor:
        return self.total.read_value()


class Mean(Sum):
    def __init__(self, name: Any = "mean", dtype: Any = None) -> None:
        super().__init__(name, dtype)
        self.count = self.add_weight("count", initializer="zeros")

    def update_state(self, values: Any, sample_weight: Any = None) -> Any:
        total, count = map(ops.reduce_sum, self._weighted(values, sample_weight))
        with control_dependencies([total]):  # A run that finds its input ended must not count.
            return ops.group(ops.assign_add(self.total, total), ops.assign_add(self.count, count))

    def result(self) -> Tensor:
        return ops.div_no_nan(self.total.read_value(), self.count.read_value())


class MeanMetricWrapper(Mean):
    def __init__(self, fn: Any, name: Any = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name, dtype)
        self._fn, self._fn_kwargs = fn, kwargs

    def _values(self, y_true: Any, y_pred: Any) -> Any:
        pair = (ops.cast(each, self.dtype) for each in losses.same_rank(y_true, y_pred))
        return self._fn(*pair, **self._fn_kwargs)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        return super().update_state(self._values(y_true, y_pred), sample_weight)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._fn_kwargs


class RootMeanSquaredError(MeanMetricWrapper):
    def __init__(self, name: Any = "root_mean_squared_error", dtype: Any = None) -> None:
        super().__init__(ops.squared_difference, name, dtype)

    def result(self) -> Tensor:
        return ops.sqrt(super().result())


def _relative_error(y_true: Tensor, y_pred: Tensor, normalizer: Any) -> Tensor:
    return ops.div_no_nan(ops.abs(y_true - y_pred), ops.cast(normalizer, y_pred.dtype))


class MeanRelativeError(MeanMetricWrapper):
    def __init__(self, normalizer: Any, name: Any = None, dtype: Any = None) -> None:
        super().__init__(_relative_error, name, dtype, normalizer=normalizer)


def _class(name: str, function: Any) -> Any:
    options, own = losses.options_of(function), {"name": function.__name__, "dtype": None}
    settings = options | own if "k" in options else own | options
    return losses.wrapping_class(MeanMetricWrapper, name, function, settings)


Accuracy = _class("Accuracy", accuracy)
BinaryAccuracy = _class("BinaryAccuracy", binary_accuracy)
BinaryCrossentropy = _class("BinaryCrossentropy", losses.binary_crossentropy)
CategoricalAccuracy = _class("CategoricalAccuracy", categorical_accuracy)
CategoricalCrossentropy = _class("CategoricalCrossentropy", losses.categorical_crossentropy)
CategoricalHinge = _class("CategoricalHinge", losses.categorical_hinge)
CosineSimilarity = _class("CosineSimilarity", losses.cosine_similarity)
Hinge = _class("Hinge", losses.hinge)
KLDivergence = _class("KLDivergence", losses.kld)
LogCoshError = _class("LogCoshError", losses.logcosh)
MeanAbsoluteError = _class("MeanAbsoluteError", losses.mae)
MeanAbsolutePercentageError = _class("MeanAbsolutePercentageError", losses.mape)
MeanSquaredError = _class("MeanSquaredError", losses.mse)
MeanSquaredLogarithmicError = _class("MeanSquaredLogarithmicError", losses.msle)
Poisson = _class("Poisson", losses.poisson)
SparseCategoricalAccuracy = _class("SparseCategoricalAccuracy", sparse_categorical_accuracy)
SparseCategoricalCrossentropy = _class(
    "SparseCategoricalCrossentropy", losses.sparse_categorical_crossentropy
)
SparseTopKCategoricalAccuracy = _class(
    "SparseTopKCategoricalAccuracy", sparse_top_k_categorical_accuracy
)
SquaredHinge = _class("SquaredHinge", losses.squared_hinge)
TopKCategoricalAccuracy = _class("TopKCategoricalAccuracy", top_k_categorical_accuracy)


def get(identifier: Any) -> Any:
    known = lookup.public_names(vars(losses) | globals()) | lookup.subclasses(Metric)
    return lookup.resolve(identifier, known, "metric function", makes=False)


deserialize = lookup.deserializer(get)
