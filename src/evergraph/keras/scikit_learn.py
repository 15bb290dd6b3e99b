"""Keras models as scikit-learn's estimators."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.keras.add_ons import has_arg
from evergraph.keras.models.model import Model
from evergraph.keras.utils import to_categorical


class BaseWrapper:
    """`sk_params` go to `build_fn`, `fit`, `predict` or `evaluate`: to each that takes them."""

    def __init__(self, build_fn: Any = None, **sk_params: Any) -> None:
        self.build_fn, self.sk_params = build_fn, sk_params
        self.check_params(sk_params)

    def _builder(self) -> Any:
        return self if self.build_fn is None else self.build_fn

    def check_params(self, params: dict[str, Any]) -> None:
        takers = (self._builder(), Model.fit, Model.predict, Model.evaluate)
        for name in params.keys() - {"nb_epoch"}:
            if not any(has_arg(each, name) for each in takers):
                raise ValueError(f"{name} is not a legal parameter")

    def get_params(self, **params: Any) -> dict[str, Any]:
        return self.sk_params | {"build_fn": self.build_fn}

    def set_params(self, **params: Any) -> "BaseWrapper":
        self.check_params(params)
        self.sk_params.update(params)
        return self

    def filter_sk_params(self, fn: Callable[..., Any], override: Any = None) -> dict[str, Any]:
        taken = inspect.signature(fn).parameters.keys() & self.sk_params.keys()
        return {name: self.sk_params[name] for name in taken} | (override or {})

    def _targets(self, y: Any) -> Any:
        loss = getattr(self.model.loss, "__name__", self.model.loss)
        return to_categorical(y) if loss == "categorical_crossentropy" and np.ndim(y) != 2 else y

    def fit(self, x: Any, y: Any, **kwargs: Any) -> Any:
        self.model = self._builder()(**self.filter_sk_params(self._builder()))
        return self.model.fit(x, self._targets(y), **self.filter_sk_params(Model.fit, kwargs))

    def _predicted(self, x: Any, options: dict[str, Any]) -> np.ndarray:
        return self.model.predict(x, **self.filter_sk_params(Model.predict, options))

    def _evaluated(self, x: Any, y: Any, options: dict[str, Any]) -> dict[str, Any]:
        values = self.model.evaluate(x, y, **self.filter_sk_params(Model.evaluate, options))
        return dict(zip(self.model.metrics_names, np.atleast_1d(values).tolist()))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model")

    def __sklearn_tags__(self) -> Any:
        """The kind stays unstated, as it was, so that folds are not stratified."""
        from sklearn.utils import Tags, TargetTags

        return Tags(getattr(self, "_estimator_type", None), TargetTags(required=True))


class KerasClassifier(BaseWrapper):
    def fit(self, x: Any, y: Any, **kwargs: Any) -> Any:
        y = np.array(y)
        if y.ndim > 2:
            raise ValueError(f"Invalid shape for y: {y.shape}")
        self.classes_ = np.arange(y.shape[1]) if _is_one_hot(y) else np.unique(y)
        self.n_classes_ = len(self.classes_)
        return super().fit(x, self._numbered(y), **kwargs)

    def _numbered(self, y: np.ndarray) -> np.ndarray:
        return y if _is_one_hot(y) else np.searchsorted(self.classes_, y)

    def predict(self, x: Any, **kwargs: Any) -> np.ndarray:
        scores = self._predicted(x, kwargs)
        return self.classes_[scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5) * 1]

    def predict_proba(self, x: Any, **kwargs: Any) -> np.ndarray:
        scores = self._predicted(x, kwargs)
        return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores

    def score(self, x: Any, y: Any, **kwargs: Any) -> float:
        results = self._evaluated(x, self._targets(self._numbered(np.array(y))), kwargs)
        for name in results.keys() & {"acc", "accuracy"}:
            return results[name]
        raise ValueError(
            "The model is not configured to compute accuracy. You should pass "
            '`metrics=["accuracy"]` to the `model.compile()` method.'
        )


def _is_one_hot(y: np.ndarray) -> bool:
    return y.ndim == 2 and y.shape[1] > 1


class KerasRegressor(BaseWrapper):
    def predict(self, x: Any, **kwargs: Any) -> np.ndarray:
        return np.squeeze(self._predicted(x, kwargs))

    def score(self, x: Any, y: Any, **kwargs: Any) -> float:
        return -self._evaluated(x, y, kwargs)["loss"]
