"""What `Dataset.apply` takes: the functions of tf.data.experimental that change one dataset."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.base.old_signatures import renamed
from evergraph.data import arguments, specs
from evergraph.data.arguments import count as as_count
from evergraph.data.dataset import Dataset, build, trace_predicate
from evergraph.data.tracing import trace, trace_with_state
from evergraph.graph import Tensor, TensorShape
from evergraph.ops.datasets import batching, interleaving, iterators, mapping, ordering, shuffling
from evergraph.ops.datasets.source import AUTOTUNE
from evergraph.ops.static import static_shape

Transformation = Callable[[Dataset], Dataset]


def map_and_batch(
    map_func: Any,
    batch_size: Any,
    num_parallel_batches: Any = None,
    drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError(
            "The `num_parallel_batches` and `num_parallel_calls` arguments are mutually exclusive."
        )

    def apply(dataset: Dataset) -> Dataset:
        traced = trace(map_func, "map_and_batch", dataset.element_spec)
        size = as_count(batch_size, "batch_size")
        if num_parallel_calls is None:
            batches = as_count(num_parallel_batches, "num_parallel_batches", 1)
            calls = ops.maximum(size * batches, AUTOTUNE)
        else:
            calls = as_count(num_parallel_calls, "num_parallel_calls")
        drop = arguments.flag(drop_remainder, "drop_remainder")
        spec = specs.batched(traced.gives, arguments.whole_batch_size(size, drop))
        return dataset._then(
            mapping.MAP_AND_BATCH, traced.captured, size, calls, drop, spec=spec, f=traced.function
        )

    return apply


def parallel_interleave(
    map_func: Any,
    cycle_length: Any,
    block_length: Any = 1,
    sloppy: Any = False,
    buffer_output_elements: Any = None,
    prefetch_input_elements: Any = None,
) -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        cycle, block = (
            as_count(cycle_length, "cycle_length"),
            as_count(block_length, "block_length"),
        )
        buffered, opened = buffer_output_elements, prefetch_input_elements
        return dataset._of_inner(
            interleaving.BUFFERED_INTERLEAVE,
            map_func,
            "parallel_interleave",
            cycle,
            block,
            arguments.flag(sloppy, "sloppy"),
            2 * block if buffered is None else as_count(buffered, "buffer_output_elements"),
            2 * cycle if opened is None else as_count(opened, "prefetch_input_elements"),
        )

    return apply


def sloppy_interleave(map_func: Any, cycle_length: Any, block_length: Any = 1) -> Transformation:
    return parallel_interleave(map_func, cycle_length, block_length, sloppy=True)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    return lambda dataset: dataset._then(
        shuffling.SHUFFLE_AND_REPEAT,
        as_count(buffer_size, "buffer_size"),
        *arguments.seeds(seed),
        as_count(count, "count", -1),
    )


def batch_and_drop_remainder(batch_size: Any) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: Any, padded_shapes: Any, padding_values: Any = None
) -> Transformation:
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, True)


def dense_to_sparse_batch(batch_size: Any, row_shape: Any) -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        if not isinstance(dataset.element_spec, specs.TensorSpec):
            raise TypeError(
                "DenseToSparseDataset requires an input whose elements have a single component, "
                f"whereas the input has {dataset.output_types!r}."
            )
        size, shape = as_count(batch_size, "batch_size"), arguments.shape_vector(row_shape)
        spec = specs.SparseTensorSpec(
            TensorShape([None]) + static_shape(shape), dataset.output_types
        )
        return dataset._then(batching.DENSE_TO_SPARSE_BATCH, size, shape, spec=spec)

    return apply


def sliding_window_batch(
    window_size: Any, stride: Any = None, window_shift: Any = None, window_stride: Any = 1
) -> Transformation:
    shift = renamed("window_shift", window_shift, "stride", stride)
    return lambda dataset: dataset._then(
        batching.SLIDING_WINDOW,
        as_count(window_size, "window_size"),
        as_count(shift, "window_shift", 1),
        as_count(window_stride, "window_stride"),
        spec=specs.batched(dataset.element_spec, None),
    )


def unbatch() -> Transformation:
    return Dataset.unbatch


def enumerate_dataset(start: Any = 0) -> Transformation:
    return lambda dataset: dataset.enumerate(start)


def ignore_errors() -> Transformation:
    return lambda dataset: dataset._then(ordering.IGNORE_ERRORS)


def unique() -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        if not any(dataset.output_types is t for t in (dtypes.int32, dtypes.int64, dtypes.string)):
            raise TypeError(
                "`tf.data.experimental.unique()` only supports inputs with a single `tf.int32`, "
                "`tf.int64`, or `tf.string` component."
            )
        return dataset._then(ordering.UNIQUE)

    return apply


def take_while(predicate: Any) -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        traced = trace_predicate(predicate, "take_while", dataset.element_spec)
        return dataset._then(mapping.TAKE_WHILE, traced.captured, predicate=traced.function)

    return apply


def _new_state(gives: Any) -> Any:
    if not (isinstance(gives, tuple) and len(gives) == 2):
        raise TypeError(
            "The scan function must return a pair comprising the new state and the output value."
        )
    return gives[0]


def scan(initial_state: Any, scan_func: Any) -> Transformation:
    def apply(dataset: Dataset) -> Dataset:
        spec, state = specs.to_tensors(specs.normalized(initial_state))
        traced = trace_with_state(scan_func, "scan", spec, dataset.element_spec, _new_state)
        return dataset._then(
            mapping.SCAN, state, traced.captured, spec=traced.gives[1], f=traced.function
        )

    return apply


def prefetch_to_device(device: Any, buffer_size: Any = None) -> Transformation:
    """An element moves to a device when an op there first uses it."""
    return lambda dataset: dataset.prefetch(buffer_size)


def copy_to_device(target_device: Any, source_device: Any = "/cpu:0") -> Transformation:
    return lambda dataset: dataset


def assert_element_shape(expected_shapes: Any) -> Transformation:
    def checked(tensor: Tensor, expected: Any) -> Tensor:
        shape = tensor.shape.merge_with(TensorShape(expected))
        return ops.ensure_shape(tensor, shape)

    def apply(dataset: Dataset) -> Dataset:
        spec = dataset.element_spec
        shapes = specs.parts_like(spec, expected_shapes)
        return dataset.map(
            lambda *parts: nest.pack_sequence_as(spec, [*map(checked, nest.flatten(parts), shapes)])
        )

    return apply


def parse_example_dataset(features: Any, num_parallel_calls: Any = 1) -> Transformation:
    if features is None:
        raise ValueError(f"Missing: features was {features}.")

    def apply(dataset: Dataset) -> Dataset:
        if dataset.output_types is not dtypes.string or dataset.output_shapes.rank not in (1, None):
            raise TypeError("Input dataset should be a dataset of vectors of strings")
        return dataset.map(lambda batch: ops.parse_example(batch, features), num_parallel_calls)

    return apply


def get_single_element(dataset: Dataset) -> Any:
    spec = specs.get_structure(dataset)
    return specs.from_tensors(
        spec, build(iterators.TO_SINGLE_ELEMENT, spec, dataset._variant_tensor)
    )


def cardinality(dataset: Dataset) -> Tensor:
    return iterators.CARDINALITY(dataset._variant_tensor)


def to_variant(dataset: Dataset) -> Tensor:
    return dataset._variant_tensor


def from_variant(variant: Tensor, structure: Any) -> Dataset:
    return Dataset(variant, structure)
