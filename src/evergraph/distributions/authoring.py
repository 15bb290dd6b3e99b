"""What the authors of distributions take from TensorFlow's `util` and `special_math`."""

import inspect
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.distributions.discrete import Bernoulli, Chances
from evergraph.distributions.located import Laplace, Normal
from evergraph.graph import Tensor, convert_to_tensor, is_tensor, name_scope


def get_logits_and_probs(
    logits: Any = None, probs: Any = None, multidimensional: bool = False,
    validate_args: bool = False, name: Any = None, dtype: Any = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    logits, probs = (x if x is None else convert_to_tensor(x, dtype) for x in (logits, probs))
    kind = Chances if multidimensional else Bernoulli
    chances = kind(logits, probs, validate_args=validate_args, name=name)
    return chances.logits, chances.probs


def log_combinations(n: Any, counts: Any, name: Any = None) -> Tensor:
    orders = ops.lgamma(convert_to_tensor(counts) + 1)
    return ops.subtract(ops.lgamma(convert_to_tensor(n) + 1), ops.reduce_sum(orders, -1), name)


def maybe_get_static_value(x: Any, dtype: Any = None) -> Any:
    value = ops.constant_value(x) if is_tensor(x) else x
    return value if value is None or dtype is None else np.array(value, dtype)


def prefer_static_value(x: Any) -> Any:
    value = maybe_get_static_value(x)
    return x if value is None else np.asarray(value)


def prefer_static_shape(x: Any) -> Any:
    return prefer_static_value(ops.shape(x))


def prefer_static_rank(x: Any) -> Any:
    return prefer_static_value(ops.rank(x))


def pick_vector(cond: Any, true_vector: Any, false_vector: Any, name: Any = None) -> Any:
    first, second = convert_to_tensor(true_vector), convert_to_tensor(false_vector)
    return ops.smart_cond(cond, lambda: first, lambda: second, name)


def rotate_transpose(x: Any, shift: Any, name: str = "rotate_transpose") -> Tensor:
    x, shift = convert_to_tensor(x), convert_to_tensor(shift)
    if not shift.dtype.is_integer:
        raise TypeError(f"shift must be an integer, not {shift.dtype.name}.")
    rank, steps = prefer_static_rank(x), prefer_static_value(shift)
    if is_tensor(rank) or is_tensor(steps):
        return ops.transpose(x, (ops.range(rank) - ops.to_int32(steps)) % rank, name)
    return ops.transpose(x, np.roll(np.arange(rank), steps), name)


def parent_frame_arguments() -> dict[str, Any]:
    """The caller's named arguments, as they are now."""
    found = inspect.getargvalues(inspect.stack(0)[1].frame)
    named = {name: found.locals[name] for name in found.args}
    return named | (found.locals[found.keywords] if found.keywords else {})


def _of_standard(kind: Any, method: str, x: Any, name: str) -> Tensor:
    with name_scope(name, values=[x]):
        x = convert_to_tensor(x)
        if not x.dtype.is_floating:
            raise TypeError(f"{name} needs a floating type, not {x.dtype.name}.")
        return getattr(kind(ops.zeros([], x.dtype.base_dtype), 1), method)(x)


def ndtr(x: Any, name: str = "ndtr") -> Tensor:
    return _of_standard(Normal, "cdf", x, name)


def log_ndtr(x: Any, series_order: int = 3, name: str = "log_ndtr") -> Tensor:
    if series_order != 3:
        raise NotImplementedError("Evergraph's log_ndtr has a series_order of 3 only.")
    return _of_standard(Normal, "log_cdf", x, name)


def ndtri(p: Any, name: str = "ndtri") -> Tensor:
    return _of_standard(Normal, "quantile", p, name)


def erfinv(x: Any, name: str = "erfinv") -> Tensor:
    return ndtri((convert_to_tensor(x) + 1) / 2, name) * 0.5**0.5


def log_cdf_laplace(x: Any, name: str = "log_cdf_laplace") -> Tensor:
    return _of_standard(Laplace, "log_cdf", x, name)
