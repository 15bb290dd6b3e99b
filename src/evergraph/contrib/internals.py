"""Private helpers of TensorFlow's that the libraries built on it call."""

import contextlib
import hashlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.data.specs import TensorSpec
from evergraph.distributions.located import Normal
from evergraph.gradients.custom import custom_gradient
from evergraph.graph import Operation, Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.keras.layers.settings import choice, op_format
from evergraph.nn.metrics.accumulators import aligned, weights_like
from evergraph.nn.metrics.binary import counts_at
from evergraph.ops.static import static_value

uid = itertools.count().__next__
NOT_IN_SCOPES = re.compile(r"[^-_/.A-Za-z0-9]")


def try_evaluate_constant(graph: Any, tensor: Tensor) -> Any:
    return static_value(tensor)


def is_in_xla_context(graph: Any) -> bool:
    return False


def containing_xla_context(context: Any) -> None:
    return None


def accept_type(kind: type) -> None:
    """Anything with a tensor conversion function is taken for a tensor without more ado."""


def infer_shapes(op: Operation) -> None:
    op.definition.infer_shapes(op)


def case_helper(
    cond_fn: Any, pred_fn_pairs: Any, default: Any, exclusive: bool, name: str,
    allow_python_preds: bool = False, **cond_kwargs: Any,
) -> Any:  # fmt: skip
    return ops.smart_case(pred_fn_pairs, default, exclusive, name)


def whole_structure_loop(*args: Any, return_same_structure: bool = True, **kwargs: Any) -> Any:
    """A loop that unwraps its result, if asked to, only where that is a single tensor."""
    kwargs["return_same_structure"] = True
    result = ops.while_loop(*args, **kwargs)
    leaves = nest.flatten(result)
    return result if return_same_structure or len(leaves) > 1 else leaves[0]


def graph_mode_decorator(f: Any, *args: Any, **kwargs: Any) -> Any:
    return custom_gradient(f)(*args, **kwargs)


def unique_with_counts_v2(x: Any, axis: Any, out_idx: Any = dtypes.int32, name: Any = None) -> Any:
    x = convert_to_tensor(x)
    if x.shape.rank not in (1, None):
        raise NotImplementedError("Evergraph finds the unique elements of vectors only.")
    return ops.unique_with_counts(x, out_idx, name)


def gen_new_seed(seed: Any, salt: str) -> int | None:
    if seed is None:
        return None
    return int(hashlib.md5(f"{seed}{salt}".encode()).hexdigest()[:8], 16) & 0x7FFFFFFF


def parameterized_truncated_normal(
    shape: Any, means: Any = 0.0, stddevs: Any = 1.0, minvals: Any = -2.0, maxvals: Any = 2.0,
    dtype: Any = dtypes.float32, seed: Any = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Each parameter is a scalar, or has a value for each row. Sampled by the inverse CDF."""
    with name_scope(name, "parameterized_truncated_normal"):
        mean, stddev, low, high = (
            ops.reshape(ops.to_double(each), [-1, 1]) for each in (means, stddevs, minvals, maxvals)
        )
        # The lower tail has the precision, so an upper one is mirrored.
        stddev *= ops.where_v2(low > mean, -ops.ones_like(low), ops.ones_like(low))
        normal = Normal(np.float64(0), np.float64(1))
        start, stop = (normal.cdf((each - mean) / stddev) for each in (low, high))
        shares = ops.reshape(
            ops.random_uniform(shape, dtype=dtypes.float64, seed=seed), [shape[0], -1]
        )
        drawn = mean + stddev * normal.quantile(start + shares * (stop - start))
        return ops.reshape(ops.cast(ops.clip_by_value(drawn, low, high), dtype), shape)


def normalize_padding(value: Any) -> str:
    return choice(value, "padding", "valid", "same")


def convert_data_format(data_format: str, ndim: int) -> str:
    return op_format(data_format, ndim - 2)


class Convolution:
    """`tf.nn.convolution`, with its settings given beforehand."""

    def __init__(
        self, input_shape: Any, filter_shape: Any, padding: str, strides: Any = None,
        dilation_rate: Any = None, name: str | None = None, data_format: str | None = None,
    ) -> None:  # fmt: skip
        self._settings = padding, strides, dilation_rate, name, data_format

    def __call__(self, inp: Any, filter: Any) -> Tensor:
        return ops.convolution(inp, filter, *self._settings)


def shape_as_tensor(shape: TensorShape, dtype: Any = None, name: str | None = None) -> Tensor:
    return convert_to_tensor(shape, dtype, name)


def alias_inplace_update(x: Any, i: Any, v: Any) -> Tensor:
    """Gives `x` with rows `i` replaced. Other holders of `x` do not see the change."""
    i, v = convert_to_tensor(i), convert_to_tensor(v)
    rows = v if i.shape.rank else v[None]
    return ops.tensor_scatter_update(x, ops.reshape(i, [-1, 1]), rows)


def remove_squeezable_dimensions(predictions: Any, labels: Any, weights: Any) -> tuple[Any, ...]:
    predictions = convert_to_tensor(predictions)
    if labels is not None:
        labels, predictions = aligned(labels, predictions)
    if weights is not None and (weights := convert_to_tensor(weights)).shape.rank != 0:
        weights = weights_like(predictions, weights, weights.dtype)
    return predictions, labels, weights


def confusion_matrix_at_thresholds(
    labels: Any, predictions: Any, thresholds: Any, weights: Any = None, includes: Any = None
) -> tuple[dict[str, Any], ...]:
    names = {
        "tp": "true_positives",
        "fn": "false_negatives",
        "tn": "true_negatives",
        "fp": "false_positives",
    }
    wanted = {key: names[key] for key in includes or names}
    counts = counts_at(thresholds, list(wanted.values()), labels, predictions, weights)
    return tuple({key: counts[name][part] for key, name in wanted.items()} for part in (0, 1))


@contextlib.contextmanager
def summary_scope(
    name: str, family: str | None = None, default_name: str | None = None, values: Any = None
) -> Iterator[tuple[str, str]]:
    prefix = f"{family}/" if family else ""
    with name_scope(prefix + name, default_name, values) as scope:
        yield prefix + scope.rstrip("/"), scope


def skip_summary() -> bool:
    """Only a replica other than the first does."""
    return False


class Gauge:
    """A usage counter. Nothing reads it."""

    def __init__(self, name: str, description: str, *labels: str) -> None:
        self._value: Any = None

    def get_cell(self, *labels: str) -> "Gauge":
        return self

    def set(self, value: Any) -> None:
        self._value = value

    def value(self) -> Any:
        return self._value


class BoundedTensorSpec(TensorSpec):
    def __init__(
        self, shape: Any, dtype: Any, minimum: Any, maximum: Any, name: str | None = None
    ) -> None:
        super().__init__(shape, dtype, name)
        if minimum is None or maximum is None:
            raise ValueError("minimum and maximum must be provided")
        self.minimum, self.maximum = (
            np.array(x, self.dtype.as_numpy_dtype) for x in (minimum, maximum)
        )

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> "BoundedTensorSpec":
        dtype = dtypes.as_dtype(spec.dtype)
        bounds = getattr(spec, "minimum", dtype.min), getattr(spec, "maximum", dtype.max)
        return cls(spec.shape, dtype, *bounds, name or spec.name)

    def _traits(self) -> tuple[Any, ...]:
        return *super()._traits(), self.minimum.tolist(), self.maximum.tolist()

    def __repr__(self) -> str:
        described = super().__repr__().removesuffix(")")
        return f"Bounded{described}, minimum={self.minimum!r}, maximum={self.maximum!r})"


class PredictionKeys:
    CLASSES = "classes"
    CLASS_IDS = "class_ids"
    ALL_CLASSES = "all_classes"
    ALL_CLASS_IDS = "all_class_ids"
    LOGISTIC = "logistic"
    LOGITS = "logits"
    PREDICTIONS = "predictions"
    PROBABILITIES = "probabilities"
    TOP_K = "top_k"


class TpuContext:
    number_of_shards = None
