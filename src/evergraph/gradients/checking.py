"""tf.test's comparison of a gradient with central differences."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.gradients.backprop import gradients
from evergraph.graph import convert_to_tensor
from evergraph.graph.defaults import session_for


def _reals(array: np.ndarray) -> np.ndarray:
    """The array's own memory as a vector, with two numbers for each complex one."""
    return array.reshape(-1).view(array.real.dtype)


def _jacobians(
    x: Any, x_shape: Any, y: Any, y_shape: Any, start: Any, delta: float, feeds: dict[Any, Any]
) -> tuple[np.ndarray, np.ndarray]:
    for tensor in (x, y):
        if tensor.dtype.kind not in "fc":
            raise TypeError(
                f"Cannot check the gradient of {tensor.name}: it is {tensor.dtype.name}."
            )
    session = session_for(y, None)
    x_type, y_type = x.dtype.as_numpy_dtype, y.dtype.as_numpy_dtype
    if start is None:
        start = np.random.random_sample(x_shape)
        start = start + 1j * np.random.random_sample(x_shape) if x.dtype.is_complex else start
    elif list(np.shape(start)) != list(x_shape):
        raise ValueError(f"x_shape = {x_shape}, but x_init_value has shape {np.shape(start)}")
    point = np.array(start, x_type, order="C")
    weights = np.zeros(y_shape, y_type)
    if y.shape.is_fully_defined():  # Programs give a scalar's shape as [1].
        weights = weights.reshape(y.shape.as_list())
    seed = ops.placeholder(y.dtype.base_dtype, weights.shape)
    slope = convert_to_tensor(gradients(y, x, seed, unconnected_gradients="zero")[0])

    def run(tensor: Any, more: dict[Any, Any]) -> np.ndarray:
        return _reals(np.array(session.run(tensor, feeds | {x: point} | more)))

    xs, ws = _reals(point), _reals(weights)
    derived, measured = np.zeros((2, xs.size, ws.size), xs.dtype)
    for column in range(ws.size):
        ws[:] = np.arange(ws.size) == column
        derived[:, column] = run(slope, {seed: weights})
    for row, centre in enumerate(xs.copy()):
        xs[row] = centre + delta
        above = run(y, {})
        xs[row] = centre - delta
        measured[row] = (above - run(y, {})) / (2 * delta)
        xs[row] = centre
    return derived, measured


def compute_gradient(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """The derived and the measured jacobian, a row for each element of `x`. For a list, a list."""
    feeds = dict(extra_feed_dict or {})
    for target in init_targets or ():
        target.run()
    if not isinstance(x, list):
        return _jacobians(x, x_shape, y, y_shape, x_init_value, delta, feeds)
    starts = [None] * len(x) if x_init_value is None else x_init_value
    return [
        _jacobians(each, shape, y, y_shape, start, delta, feeds)
        for each, shape, start in zip(x, x_shape, starts, strict=True)
    ]


def compute_gradient_error(
    x: Any,
    x_shape: Any,
    y: Any,
    y_shape: Any,
    x_init_value: Any = None,
    delta: float = 1e-3,
    init_targets: Any = None,
    extra_feed_dict: Any = None,
) -> Any:
    """The largest difference between the two jacobians."""
    found = compute_gradient(
        x, x_shape, y, y_shape, x_init_value, delta, init_targets, extra_feed_dict
    )
    pairs = found if isinstance(found, list) else [found]
    return np.max([np.abs(derived - measured).max(initial=0) for derived, measured in pairs])
