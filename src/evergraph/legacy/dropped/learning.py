"""scikit-learn as it was before 0.20."""

import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


class _Folds:
    """The old splitters were given the data's size or labels, and were then iterated."""

    def __init__(self, splitter: str, labels: Any, n_splits: int, **options: Any) -> None:
        from sklearn import model_selection

        if options.get("shuffle") is False:
            options["random_state"] = None
        self._splitter = getattr(model_selection, splitter)(n_splits, **options)
        self._labels = labels
        self.n_folds = self.n_iter = n_splits

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self._splitter.split(self._labels, self._labels)

    def __len__(self) -> int:
        return self.n_folds


def KFold(n: int, n_folds: int = 3, shuffle: bool = False, random_state: Any = None) -> _Folds:
    return _Folds("KFold", np.zeros(n), n_folds, shuffle=bool(shuffle), random_state=random_state)


def StratifiedKFold(
    y: Any, n_folds: int = 3, shuffle: bool = False, random_state: Any = None
) -> _Folds:
    return _Folds("StratifiedKFold", y, n_folds, shuffle=bool(shuffle), random_state=random_state)


def ShuffleSplit(
    n: int, n_iter: int = 10, test_size: Any = 0.1, train_size: Any = None, random_state: Any = None
) -> _Folds:
    sizes = {"test_size": test_size, "train_size": train_size}
    return _Folds("ShuffleSplit", np.zeros(n), n_iter, random_state=random_state, **sizes)


def StratifiedShuffleSplit(
    y: Any, n_iter: int = 10, test_size: Any = 0.1, train_size: Any = None, random_state: Any = None
) -> _Folds:
    sizes = {"test_size": test_size, "train_size": train_size}
    return _Folds("StratifiedShuffleSplit", y, n_iter, random_state=random_state, **sizes)


def Imputer(
    missing_values: Any = "NaN",
    strategy: str = "mean",
    axis: int = 0,
    verbose: int = 0,
    copy: bool = True,
) -> Any:
    from sklearn.impute import SimpleImputer

    if axis != 0:
        raise ValueError("Imputer(axis=1) has no successor: impute the transposed data instead.")
    missing = np.nan if missing_values == "NaN" else missing_values
    return SimpleImputer(missing_values=missing, strategy=strategy, copy=copy)


def linear_assignment(X: Any) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment

    return np.stack(linear_sum_assignment(X), axis=1)


def jaccard_similarity_score(
    y_true: Any, y_pred: Any, normalize: bool = True, sample_weight: Any = None
) -> float:
    truth, guess = np.asarray(y_true), np.asarray(y_pred)
    if truth.ndim == 2 and truth.shape[1] > 1:
        both, either = np.logical_and(truth, guess).sum(1), np.logical_or(truth, guess).sum(1)
        scores = np.where(either, both / np.maximum(either, 1), 1.0)
    else:
        scores = truth.ravel() == guess.ravel()
    weights = np.ones(len(scores)) if sample_weight is None else np.asarray(sample_weight)
    return float(scores @ weights / (weights.sum() if normalize else 1))


def if_delegate_has_method(delegate: Any) -> Any:
    """The method exists only if the first of these attributes that is set has it too."""
    from sklearn.utils.metaestimators import available_if

    names = [delegate] if isinstance(delegate, str) else delegate

    def is_there(self: Any, method: str) -> bool:
        held = [getattr(self, name) for name in names if hasattr(self, name)]
        return bool(held) and hasattr(held[0], method)

    return lambda method: available_if(lambda self: is_there(self, method.__name__))(method)


def with_positional_options(function: Any, *args: Any, **options: Any) -> Any:
    return function(**dict(zip(inspect.signature(function).parameters, args)), **options)


def with_random_state(fmin: Any, *args: Any, **options: Any) -> Any:
    """hyperopt took a `RandomState`, and now asks a `Generator` for its seeds."""
    if isinstance(given := options.get("rstate"), np.random.RandomState):
        options["rstate"] = types.SimpleNamespace(integers=given.randint, randint=given.randint)
    return fmin(*args, **options)


def with_squared(error: Any, *args: Any, squared: bool = True, **options: Any) -> Any:
    from sklearn.metrics import root_mean_squared_error

    return (error if squared else root_mean_squared_error)(*args, **options)


def with_eps(log_loss: Any, y_true: Any, y_pred: Any, eps: float = 1e-15, **options: Any) -> Any:
    """Predictions were clipped, and then made to sum to one."""
    clipped = np.clip(y_pred, eps, 1 - eps)
    is_table = clipped.ndim == 2 and clipped.shape[1] > 1
    return log_loss(y_true, clipped / clipped.sum(1)[:, None] if is_table else clipped, **options)


# Values that ask for what is done anyway. Any other is still refused, by scikit-learn.
_NOW_IMPLIED = {
    "min_impurity_split": (None,),
    "multi_class": ("auto", "multinomial"),
    "normalize": (False,),
    "presort": ("auto", False, True),
}
_RESPELLED = {
    "deviance": "log_loss",
    "log": "log_loss",
    "lad": "absolute_error",
    "mae": "absolute_error",
}
_RESPELLED |= dict.fromkeys(("ls", "mse", "squared_loss"), "squared_error")


def with_old_choices(estimator: Any, *args: Any, **options: Any) -> Any:
    options = {key: each for key, each in options.items() if each not in _NOW_IMPLIED.get(key, ())}
    for key in options.keys() & {"criterion", "loss"}:
        options[key] = _RESPELLED.get(options[key], options[key])
    if options.get("max_features") == "auto":
        options["max_features"] = "sqrt" if "Classifier" in estimator.__name__ else None
    if "n_iter" in options:
        options |= {"max_iter": options.pop("n_iter"), "tol": None}
    if estimator.__name__.startswith("Logistic") and options.get("penalty") == "l1":
        options.setdefault("solver", "liblinear")
    return with_positional_options(estimator, *args, **options)


def without_idle_seed(splitter: Any, *args: Any, **options: Any) -> Any:
    options |= dict(zip(("n_splits", "shuffle", "random_state"), args))
    return splitter(**options if options.get("shuffle") else options | {"random_state": None})


def get_feature_names_method(vectorizer: Any) -> Callable[..., list[str]]:
    names = vectorizer.get_feature_names_out
    return lambda *args: list(names(*args))


def _with_old_keywords(cls: type, **renamed: str) -> type:
    """Stands for `cls`: calling it makes a `cls`, and subclassing it subclasses `cls`."""
    parameters = inspect.signature(cls).parameters
    renamed = {old: new for old, new in renamed.items() if old not in parameters}

    class StandIn(type):
        def __new__(meta, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
            if not bases:
                return super().__new__(meta, name, bases, body)
            return type(name, tuple(cls if type(b) is meta else b for b in bases), body)

        def __call__(self, *args: Any, **options: Any) -> Any:
            return cls(*args, **{renamed.get(name, name): v for name, v in options.items()})

        def __instancecheck__(self, instance: Any) -> bool:
            return isinstance(instance, cls)

        def __getattr__(self, name: str) -> Any:
            return getattr(cls, name)

    return StandIn(cls.__name__, (), {})


def __getattr__(name: str) -> Any:
    if name == "TSNE":
        from sklearn.manifold import TSNE

        return _with_old_keywords(TSNE, n_iter="max_iter")
    if name == "OneHotEncoder":
        from sklearn.preprocessing import OneHotEncoder

        return _with_old_keywords(OneHotEncoder, sparse="sparse_output")
    raise AttributeError(name)
