"""tf.data.Dataset."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.data import arguments, iterators, specs
from evergraph.data.arguments import count as as_count
from evergraph.data.generators import generated
from evergraph.data.options import Options
from evergraph.data.tracing import Traced, trace, trace_with_state
from evergraph.graph import (
    OpDef,
    SparseTensor,
    Tensor,
    TensorShape,
    control_dependencies,
    convert_to_tensor,
    is_tensor,
    merge_sizes,
    name_scope,
)
from evergraph.ops.datasets import (
    batching,
    caching,
    interleaving,
    iterators as iterator_ops,
    mapping,
    ordering,
    shuffling,
    starting,
)
from evergraph.ops.datasets.source import AUTOTUNE

Method = TypeVar("Method", bound=Callable[..., Any])
LARGEST_COUNT = 2**63 - 1


def _in_own_graph(method: Method) -> Method:
    @functools.wraps(method)
    def call(self: "Dataset", *args: Any, **kwargs: Any) -> Any:
        with self._variant_tensor.graph.as_default():
            return method(self, *args, **kwargs)

    return call  # type: ignore[return-value]


class Dataset(specs.Described):
    """A sequence of elements that all have one structure."""

    def __init__(
        self, variant_tensor: Tensor, element_spec: Any, options: Options | None = None
    ) -> None:
        self._variant_tensor, self.element_spec = variant_tensor, element_spec
        self._options = options or Options()

    _type_spec = property(lambda self: DatasetSpec(self.element_spec, self._variant_shape))
    _variant_shape: Any = ()  # A list or a batch of datasets is one too, with a shape.

    def __repr__(self) -> str:
        shapes = nest.map_structure(str, self.output_shapes)
        types = nest.map_structure(repr, self.output_types)
        return f"<DatasetV1Adapter shapes: {shapes}, types: {types}>".replace("'", "")

    def __iter__(self) -> NoReturn:
        raise RuntimeError(
            "__iter__() is only supported inside of tf.function or when eager execution is "
            "enabled. Run `dataset.make_one_shot_iterator().get_next()` in a session instead."
        )

    def _then(self, definition: OpDef, *inputs: Any, spec: Any = None, **attrs: Any) -> "Dataset":
        """The dataset that an op makes of this one."""
        spec = self.element_spec if spec is None else spec
        variant = build(definition, spec, self._variant_tensor, *inputs, **attrs)
        return self._like(variant, spec)

    def _like(self, variant: Tensor, spec: Any) -> "Dataset":
        return Dataset(variant, spec, self._options)

    @staticmethod
    def from_tensors(tensors: Any) -> "Dataset":
        with name_scope("normalize_element"):
            spec, flat = specs.to_tensors(specs.normalized(tensors))
        return Dataset(build(starting.TENSOR, spec, flat), spec)

    @staticmethod
    def from_tensor_slices(tensors: Any) -> "Dataset":
        """A dataset of the rows of a tensor, or of a nest of tensors with equally many."""
        with name_scope("normalize_element"):
            element = specs.normalized(tensors)
        whole = nest.map_structure(specs.spec_of, element)
        spec = specs.unbatched(whole, "Unbatching a tensor is only supported for rank >= 1")
        functools.reduce(merge_sizes, (each.shape[0].value for each in nest.flatten(whole)), None)
        return Dataset(build(starting.TENSOR_SLICE, spec, _split_parts(element)), spec)

    @staticmethod
    def from_sparse_tensor_slices(sparse_tensor: Any) -> "Dataset":
        if not isinstance(sparse_tensor, SparseTensor):
            raise TypeError("`sparse_tensor` must be a `tf.SparseTensor` object.")
        parts = sparse_tensor.indices, sparse_tensor.values, sparse_tensor.dense_shape
        rank = sparse_tensor.get_shape()[1:].rank
        types = dtypes.int64, sparse_tensor.dtype, dtypes.int64
        spec = specs.from_legacy(types, ([None, rank], [None], [rank]))
        return Dataset(starting.SPARSE_TENSOR_SLICE(*parts), spec)

    @staticmethod
    def from_generator(
        generator: Any, output_types: Any, output_shapes: Any = None, args: Any = None
    ) -> "Dataset":
        spec = specs.from_legacy(output_types, output_shapes)
        return Dataset(generated(generator, spec, args), spec)

    @staticmethod
    def range(*args: Any) -> "Dataset":
        if not 1 <= len(args) <= 3:
            raise ValueError(f"Invalid arguments to RangeDataset: {args}")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)
        spec = specs.TensorSpec([], dtypes.int64)
        inputs = map(as_count, bounds, ("start", "stop", "step"))
        return Dataset(build(starting.RANGE, spec, *inputs), spec)

    @staticmethod
    def zip(datasets: Any) -> "Dataset":
        flat = nest.flatten(datasets)
        if not flat or not all(isinstance(each, Dataset) for each in flat):
            raise TypeError(
                "The argument to `Dataset.zip()` must be a nested structure of datasets."
            )
        if isinstance(datasets, list):
            datasets = tuple(datasets)
        spec = nest.map_structure(lambda each: each.element_spec, datasets)
        options = functools.reduce(Options.merge, (each._options for each in flat))
        return Dataset(build(ordering.ZIP, spec, [x._variant_tensor for x in flat]), spec, options)

    @staticmethod
    def list_files(file_pattern: Any, shuffle: Any = None, seed: Any = None) -> "Dataset":
        with name_scope("list_files"):
            pattern = convert_to_tensor(file_pattern, dtypes.string, "file_pattern")
            names = ops.matching_files(pattern)
            found = ops.size(names, out_type=dtypes.int64)
            message = ops.string_join(
                ["No files matched pattern: ", ops.reduce_join(pattern, separator=", ")]
            )
            with control_dependencies([ops.Assert(found > 0, [message], summarize=1)]):
                files = Dataset.from_tensor_slices(ops.identity(names))
            return files.shuffle(ops.maximum(found, 1), seed) if shuffle in (None, True) else files

    def make_one_shot_iterator(self) -> iterators.Iterator:
        return iterators.make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> iterators.Iterator:
        return iterators.make_initializable_iterator(self, shared_name)

    def options(self) -> Options:
        return self._options.merge(Options())

    def with_options(self, options: Options) -> "Dataset":
        return Dataset(self._variant_tensor, self.element_spec, self._options.merge(options))

    @_in_own_graph
    def apply(self, transformation_func: Callable[["Dataset"], Any]) -> "Dataset":
        result = transformation_func(self)
        if not isinstance(result, Dataset):
            raise TypeError(f"`transformation_func` must return a Dataset. Got {result!r}.")
        return result

    @_in_own_graph
    def concatenate(self, dataset: "Dataset") -> "Dataset":
        complaint = "Two datasets to concatenate have different types"
        spec = specs.widened(self.element_spec, specs.get_structure(dataset), complaint)
        joined = self._then(ordering.CONCATENATE, dataset._variant_tensor, spec=spec)
        return joined.with_options(dataset._options)

    @_in_own_graph
    def prefetch(self, buffer_size: Any) -> "Dataset":
        return self._then(ordering.PREFETCH, as_count(buffer_size, "buffer_size", AUTOTUNE))

    @_in_own_graph
    def repeat(self, count: Any = None) -> "Dataset":
        """The dataset `count` times over, or without end."""
        return self._then(ordering.REPEAT, as_count(count, "count", -1))

    @_in_own_graph
    def take(self, count: Any) -> "Dataset":
        return self._then(ordering.TAKE, as_count(count, "count"))

    @_in_own_graph
    def skip(self, count: Any) -> "Dataset":
        return self._then(ordering.SKIP, as_count(count, "count"))

    @_in_own_graph
    def shard(self, num_shards: Any, index: Any) -> "Dataset":
        inputs = as_count(num_shards, "num_shards"), as_count(index, "index")
        return self._then(ordering.SHARD, *inputs)

    @_in_own_graph
    def enumerate(self, start: Any = 0) -> "Dataset":
        return Dataset.zip((Dataset.range(start, LARGEST_COUNT), self))

    @_in_own_graph
    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = None
    ) -> "Dataset":
        """Draws each element at random from a buffer of the next `buffer_size`."""
        return self._then(
            shuffling.SHUFFLE,
            as_count(buffer_size, "buffer_size"),
            *arguments.seeds(seed),
            reshuffle_each_iteration=reshuffle_each_iteration,
        )

    @_in_own_graph
    def cache(self, filename: Any = "") -> "Dataset":
        return self._then(caching.CACHE, arguments.text(filename, "filename"))

    @_in_own_graph
    def batch(self, batch_size: Any, drop_remainder: Any = False) -> "Dataset":
        """Stacks each `batch_size` elements. The last batch may be short, unless it is dropped."""
        size = as_count(batch_size, "batch_size")
        drop = arguments.flag(drop_remainder, "drop_remainder")
        spec = specs.batched(self.element_spec, arguments.whole_batch_size(size, drop))
        return self._then(batching.BATCH, size, drop, spec=spec)

    @_in_own_graph
    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
    ) -> "Dataset":
        size = as_count(batch_size, "batch_size")
        shapes, padded = arguments.padded_shapes(self.element_spec, padded_shapes)
        values = arguments.padding_values(self.element_spec, padding_values)
        drop = arguments.flag(drop_remainder, "drop_remainder")
        spec = specs.batched(padded, arguments.whole_batch_size(size, drop))
        return self._then(batching.PADDED_BATCH, size, shapes, values, drop, spec=spec)

    @_in_own_graph
    def unbatch(self) -> "Dataset":
        spec = specs.unbatched(self.element_spec, "Cannot unbatch an input with scalar components.")
        flat = nest.flatten(self.element_spec)
        if len({each.shape[0].value for each in flat} - {None}) > 1:
            raise ValueError("Cannot unbatch an input whose components have different batch sizes.")
        source = self
        if any(isinstance(each, specs.SparseTensorSpec) for each in flat):
            source = self.map(lambda *element: _split_parts(element))
        return source._then(batching.UNBATCH, spec=spec)

    @_in_own_graph
    def window(
        self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False
    ) -> "Dataset":
        return self._then(
            batching.WINDOW,
            as_count(size, "size"),
            as_count(size if shift is None else shift, "shift"),
            as_count(stride, "stride"),
            arguments.flag(drop_remainder, "drop_remainder"),
            spec=nest.map_structure(DatasetSpec, self.element_spec),
        )

    @_in_own_graph
    def map(self, map_func: Any, num_parallel_calls: Any = None) -> "Dataset":
        """`map_func` of each element. The function is called once, now, to build its ops."""
        traced = trace(map_func, "map", self.element_spec)
        options: dict[str, Any] = {"spec": traced.gives, "f": traced.function}
        if num_parallel_calls is None:
            return self._then(mapping.MAP, traced.captured, **options)
        if is_tensor(calls := num_parallel_calls):
            calls = ops.cast(calls, dtypes.int32)
        return self._then(mapping.PARALLEL_MAP, traced.captured, calls, **options)

    map_with_legacy_function = map

    @_in_own_graph
    def filter(self, predicate: Any) -> "Dataset":
        traced = trace_predicate(predicate, "filter", self.element_spec)
        return self._then(mapping.FILTER, traced.captured, predicate=traced.function)

    filter_with_legacy_function = filter

    def _of_inner(self, definition: OpDef, func: Any, role: str, *inputs: Any) -> "Dataset":
        traced = trace(func, role, self.element_spec)
        if not isinstance(traced.gives, DatasetSpec):
            raise TypeError("`map_func` must return a `Dataset` object.")
        spec = traced.gives.element_spec
        return self._then(definition, traced.captured, *inputs, spec=spec, f=traced.function)

    @_in_own_graph
    def flat_map(self, map_func: Any) -> "Dataset":
        return self._of_inner(interleaving.FLAT_MAP, map_func, "flat_map")

    @_in_own_graph
    def interleave(
        self,
        map_func: Any,
        cycle_length: Any = AUTOTUNE,
        block_length: Any = 1,
        num_parallel_calls: Any = None,
    ) -> "Dataset":
        inputs = [as_count(cycle_length, "cycle_length"), as_count(block_length, "block_length")]
        if num_parallel_calls is None:
            return self._of_inner(interleaving.INTERLEAVE, map_func, "interleave", *inputs)
        inputs.append(as_count(num_parallel_calls, "num_parallel_calls"))
        return self._of_inner(interleaving.PARALLEL_INTERLEAVE, map_func, "interleave", *inputs)

    @_in_own_graph
    def reduce(self, initial_state: Any, reduce_func: Any) -> Any:
        spec, state = specs.to_tensors(specs.normalized(initial_state))
        traced = trace_with_state(reduce_func, "reduce", spec, self.element_spec, lambda x: x)
        spec = specs.widened(spec, traced.gives, "The state changed its type")
        results = build(
            iterator_ops.REDUCE,
            spec,
            self._variant_tensor,
            state,
            traced.captured,
            f=traced.function,
        )
        return specs.from_tensors(spec, results)


class DatasetSpec(specs.HolderSpec):
    value_type = Dataset

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        super().__init__(element_spec)
        self.shape = TensorShape(dataset_shape)

    flat_shape = property(lambda self: self.shape)  # type: ignore[assignment]

    def with_shape(self, shape: Any) -> specs.Spec:
        return DatasetSpec(self.element_spec, shape)

    def to_value(self, tensor: Tensor) -> Dataset:
        dataset = Dataset(tensor, self.element_spec)
        dataset._variant_shape = self.shape
        return dataset


def build(definition: OpDef, spec: Any, *inputs: Any, **attrs: Any) -> Any:
    """Builds an op that gives elements of those specs, or a dataset of them."""
    described = {key: x for key, x in specs.described(spec).items() if key in definition.attrs}
    return definition(*inputs, **described, **attrs)


def trace_predicate(predicate: Any, role: str, takes: Any) -> Traced:
    traced = trace(predicate, role, takes)
    if not (isinstance(traced.gives, specs.Spec) and _VERDICT.is_compatible_with(traced.gives)):
        raise ValueError("`predicate` must return a scalar boolean tensor.")
    return traced


_VERDICT = specs.TensorSpec([], dtypes.bool)


def _split_parts(element: Any) -> list[Tensor]:
    """One tensor a part, whose rows are the parts of the element's slices."""
    return [
        ops.serialize_many_sparse(part, out_type=dtypes.variant)
        if isinstance(part, SparseTensor)
        else specs.spec_of(part).to_tensor(part)
        for part in nest.flatten(element)
    ]
