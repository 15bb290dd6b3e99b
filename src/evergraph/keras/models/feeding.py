"""Checks the arrays given to a model, and pairs them with the tensors that they feed."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from evergraph.graph import SparseTensor, SparseTensorValue
from evergraph.keras import losses
from evergraph.keras.models.objective import Objective, Target, per_output

Feed = dict[Any, Any]


def as_array(value: Any) -> Any:
    sparse = sys.modules.get("scipy.sparse")  # Whoever has a sparse matrix has imported it.
    return value.tocsr() if sparse and sparse.issparse(value) else np.asarray(value)


def _listed(data: Any, names: list[str], kind: str) -> list[Any]:
    """An array for each name."""
    if isinstance(data, Mapping):
        if missing := [name for name in names if name not in data]:
            raise ValueError(f'No data provided for "{missing[0]}". It needs all of {names}')
        data = [data[name] for name in names]
    elif not isinstance(data, list | tuple):
        data = [] if data is None else [data]
    elif len(names) == 1 and data and not (len(data) == 1 and _is_batch(data[0])):
        data = [data]
    if len(data) != len(names):
        raise ValueError(
            f"Error when checking model {kind}: expected to see {len(names)} array(s) for {names}, "
            f"but got {len(data)}."
        )
    return list(map(as_array, data))


def _is_batch(value: Any) -> bool:
    """Whether the one item of a list is a whole input, and not one example written as a list."""
    return hasattr(value, "shape") or np.ndim(value) > 1


def _checked(array: Any, shape: Any, name: str, kind: str) -> Any:
    if array.ndim == 1 and (shape is None or len(shape) > 1):
        array = array[:, None]
    if shape is not None and array.ndim != len(shape):
        raise ValueError(
            f"Error when checking {kind}: expected {name} to have {len(shape)} dimensions, but got "
            f"array with shape {array.shape}"
        )
    if shape and any(size not in (None, found) for size, found in zip(shape[1:], array.shape[1:])):
        raise ValueError(
            f"Error when checking {kind}: expected {name} to have shape {shape[1:]} but got array "
            f"with shape {array.shape[1:]}"
        )
    return array


def is_fed(tensor: Any) -> bool:
    return isinstance(tensor, SparseTensor) or tensor.op.type.startswith("Placeholder")


def input_feed(inputs: list[Any], names: list[str], x: Any) -> Feed:
    fed = {name: tensor for name, tensor in zip(names, inputs) if is_fed(tensor)}
    return {
        tensor: _checked(array, tensor.shape.sizes, name, "input")
        for (name, tensor), array in zip(fed.items(), _listed(x, list(fed), "input"))
    }


def _labels(target: Target, array: Any) -> Any:
    shape = target.output.shape.sizes
    if shape is None or getattr(target.function, "__module__", None) != losses.__name__:
        return array[:, None] if array.ndim == 1 and target.output.shape.rank != 1 else array
    if target.function is losses.sparse_categorical_crossentropy:
        return array[..., None] if array.ndim == len(shape) - 1 else array
    if target.function is losses.categorical_crossentropy and array.shape[1:] in ((), (1,)):
        raise ValueError(
            f"You are passing a target array of shape {array.shape} while using as loss "
            "`categorical_crossentropy`, which expects one-hot rows. Convert the labels with "
            "`to_categorical`, or use the loss `sparse_categorical_crossentropy`."
        )
    # One label may stand for all the values of its example.
    last = 1 if array.ndim == 1 or array.shape[-1] == 1 else shape[-1]
    return _checked(array, (*shape[:-1], last), target.name, "target")


def _class_weights(labels: Any, weights: Any) -> np.ndarray:
    if labels.ndim > 2:
        raise ValueError("`class_weight` not supported for 3+ dimensional targets.")
    classes = labels.argmax(1) if labels.shape[1:] > (1,) else labels.ravel()
    if missing := set(classes.tolist()) - set(weights):
        raise ValueError(f"`class_weight` lacks classes that are in the data: {missing}.")
    return np.array([weights[each] for each in classes.tolist()])


def _weights_per_target(given: Any, names: list[str], argument: str) -> list[Any]:
    is_named = isinstance(given, Mapping) and any(isinstance(key, str) for key in given)
    is_listed = isinstance(given, list | tuple) and len(given) == len(names)
    if given is not None and len(names) == 1 and not is_named and not is_listed:
        return [given]
    return per_output(given, names, argument)


def target_feed(
    objective: Objective, y: Any, sample_weight: Any, class_weight: Any, multiplies: bool
) -> Feed:
    targets = objective.fed_targets
    names, feed = [each.name for each in targets], {}
    for target, array, by_sample, by_class in zip(
        targets,
        _listed(y, names, "target") if targets else [],
        _weights_per_target(sample_weight, names, "sample_weight"),
        _weights_per_target(class_weight, names, "class_weight"),
    ):
        feed[target.holder] = labels = _labels(target, array)
        weights = None if by_sample is None else np.asarray(by_sample)
        if weights is not None and weights.ndim != target.sample_weights.shape.rank:
            raise ValueError(
                f"Found a sample_weight array with shape {weights.shape}. It needs 1 axis, or 2 "
                'if `compile` was given sample_weight_mode="temporal".'
            )
        if isinstance(by_class, Mapping) and (multiplies or weights is None):
            weights = _class_weights(labels, by_class) * (1 if weights is None else weights)
        if weights is not None:
            feed[target.sample_weights] = weights
    return feed


def sample_count(feed: Feed) -> int:
    counts = [array.shape[0] for array in feed.values() if array.ndim]
    if len(set(counts)) > 1:
        raise ValueError(
            "Input arrays should have the same number of samples as target arrays and weights. "
            f"Found these numbers, in that order: {counts}"
        )
    return counts[0] if counts else 1


def for_session(feed: Feed) -> Feed:
    def value(tensor: Any, array: Any) -> Any:
        if isinstance(tensor, SparseTensor):
            import scipy.sparse  # Slow to import, and few models have sparse inputs.

            sparse = scipy.sparse.coo_matrix(array)
            return SparseTensorValue(
                np.stack([sparse.row, sparse.col], 1), sparse.data, sparse.shape
            )
        return array if isinstance(array, np.ndarray) else array.toarray()

    return {tensor: value(tensor, array) for tensor, array in feed.items()}


def split_off(data: Any, fraction: float) -> list[Any]:
    """The arrays' first rows, and the last `fraction` of them."""

    def part(value: Any, side: int) -> Any:
        if isinstance(value, Mapping):
            return {key: part(each, side) for key, each in value.items()}
        if isinstance(value, list | tuple) and all(
            x is None or getattr(x, "ndim", 0) for x in value
        ):
            return [part(each, side) for each in value]
        if value is None:
            return None
        array = as_array(value)
        edge = int(array.shape[0] * (1 - fraction))
        return array[edge:] if side else array[:edge]

    return [[part(each, side) for each in data] for side in (0, 1)]
