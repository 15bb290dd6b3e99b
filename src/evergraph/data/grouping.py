"""Gathering elements by a key: windows, reducers and buckets of similar length."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.data import arguments, specs
from evergraph.data.dataset import Dataset, DatasetSpec
from evergraph.data.tracing import Traced, trace, trace_with_state
from evergraph.data.transformations import Transformation
from evergraph.graph import Tensor, control_dependencies
from evergraph.ops.datasets.grouping import GROUP_BY_REDUCER, GROUP_BY_WINDOW

_KEY = specs.TensorSpec([], dtypes.int64)


def _trace_number(func: Any, role: str, takes: Any) -> Traced:
    def number(*args: Any) -> Tensor:
        result = arguments.count(func(*args), role)
        if result.shape.rank not in (0, None):
            raise ValueError(f"`{role}` must return a single tf.int64 scalar tensor.")
        return result

    return trace(number, role, takes)


def _grouped(dataset: Dataset, definition: Any, spec: Any, **traced: Traced) -> Dataset:
    functions = {role: each.function for role, each in traced.items()}
    captured = [each.captured for each in traced.values()]
    return dataset._then(definition, *captured, spec=spec, **functions)


def group_by_window(
    key_func: Any, reduce_func: Any, window_size: Any = None, window_size_func: Any = None
) -> Transformation:
    if (window_size is None) == (window_size_func is None):
        raise ValueError("Must pass either window_size or window_size_func.")

    def apply(dataset: Dataset) -> Dataset:
        spec = dataset.element_spec
        key = _trace_number(key_func, "key_func", spec)
        reduce = trace(reduce_func, "group_by_window", (_KEY, DatasetSpec(spec)))
        if not isinstance(reduce.gives, DatasetSpec):
            raise TypeError("`reduce_func` must return a `Dataset` object.")
        size = _trace_number(window_size_func or (lambda _: window_size), "window_size_func", _KEY)
        traced = {"key_func": key, "reduce_func": reduce, "window_size_func": size}
        return _grouped(dataset, GROUP_BY_WINDOW, reduce.gives.element_spec, **traced)

    return apply


class Reducer(NamedTuple):
    init_func: Callable[..., Any]
    reduce_func: Callable[..., Any]
    finalize_func: Callable[..., Any]


def group_by_reducer(key_func: Any, reducer: Reducer) -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        role, spec = "group_by_reducer", dataset.element_spec
        key = _trace_number(key_func, "key_func", spec)
        start = trace(reducer.init_func, role, _KEY)
        reduce = trace_with_state(reducer.reduce_func, role, start.gives, spec, lambda x: x)
        state = specs.widened(start.gives, reduce.gives, "The state changed its type")
        finish = trace(reducer.finalize_func, role, state)
        traced = {"key_func": key, "init_func": start, "reduce_func": reduce}
        return _grouped(dataset, GROUP_BY_REDUCER, finish.gives, **traced, finalize_func=finish)

    return apply


def reduce_dataset(dataset: Dataset, reducer: Reducer) -> Any:
    start = reducer.init_func(ops.constant(0, dtypes.int64))
    return reducer.finalize_func(dataset.reduce(start, reducer.reduce_func))


def bucket_by_sequence_length(
    element_length_func: Any,
    bucket_boundaries: Any,
    bucket_batch_sizes: Any,
    padded_shapes: Any = None,
    padding_values: Any = None,
    pad_to_bucket_boundary: bool = False,
    no_padding: bool = False,
    drop_remainder: bool = False,
) -> Transformation:
    boundaries, sizes = list(map(int, bucket_boundaries)), list(map(int, bucket_batch_sizes))
    if len(sizes) != len(boundaries) + 1:
        raise ValueError("len(bucket_batch_sizes) must equal len(bucket_boundaries) + 1")

    def bucket_of(*element: Any) -> Tensor:
        length = ops.cast(element_length_func(*element), dtypes.int64)
        passed = ops.constant(boundaries, dtypes.int64) <= length
        return ops.reduce_sum(ops.cast(passed, dtypes.int64))

    def size_of(bucket: Tensor) -> Tensor:
        return ops.constant(sizes, dtypes.int64)[bucket]

    def to_boundary(bucket: Tensor, window: Dataset) -> Any:
        message = (
            "When pad_to_bucket_boundary=True, elements must have length < max(bucket_boundaries)."
        )
        with control_dependencies([ops.Assert(bucket < len(boundaries), [message])]):
            longest = ops.constant(boundaries, dtypes.int64)[bucket] - 1
        spec, given = window.element_spec, padded_shapes
        shapes = specs.parts_like(spec, window.output_shapes if given is None else given)
        vectors = map(arguments.shape_vector, shapes)
        filled = [ops.where(each < 0, ops.zeros_like(each) + longest, each) for each in vectors]
        return nest.pack_sequence_as(spec, filled)

    def batches(bucket: Tensor, window: Dataset) -> Dataset:
        if no_padding:
            return window.batch(size_of(bucket), drop_remainder)
        shapes = to_boundary(bucket, window) if pad_to_bucket_boundary else padded_shapes
        return window.padded_batch(size_of(bucket), shapes, padding_values, drop_remainder)

    return group_by_window(bucket_of, batches, window_size_func=size_of)
