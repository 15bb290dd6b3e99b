"""Columns whose values are numbers: taken as they are, bucketed, one-hot or embedded."""

import dataclasses
import itertools
import math
from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    GraphKeys,
    SparseTensor,
    Tensor,
    TensorShape,
    add_to_collection,
    get_collection,
)
from evergraph.nn.columns.base import (
    AnyCategoricalColumn,
    CategoricalColumn,
    Column,
    DenseColumn,
    IdWeightPair,
    Inputs,
    as_sparse,
    check_key,
    with_values,
)
from evergraph.nn.columns.categorical import SequenceCategoricalColumn
from evergraph.nn.columns.configs import tuples
from evergraph.saving.checkpoint_utils import init_from_checkpoint
from evergraph.variables import PartitionedVariable, get_variable, truncated_normal_initializer


@dataclasses.dataclass(frozen=True)
class NumericColumn(DenseColumn):
    key: str
    shape: tuple[int, ...]
    default_value: Any
    dtype: dtypes.DType
    normalizer_fn: Any

    def __post_init__(self) -> None:
        check_key(self.key)
        if not (self.dtype.is_integer or self.dtype.is_floating):
            raise ValueError(f"dtype must be convertible to float. dtype: {self.dtype.name}")
        if self.normalizer_fn is not None and not callable(self.normalizer_fn):
            raise TypeError(f"normalizer_fn must be a callable. Given: {self.normalizer_fn}")

    name = property(lambda self: self.key)
    variable_shape = property(lambda self: TensorShape(self.shape))

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: ops.FixedLenFeature(self.shape, self.dtype, self.default_value)}

    def _normalized(self, inputs: Inputs) -> Any:
        value = inputs.get(self.key)
        return self.normalizer_fn(value) if self.normalizer_fn else value

    def _transform_feature(self, inputs: Inputs) -> Any:
        if isinstance(inputs.get(self.key), SparseTensor):
            raise ValueError(f"The feature {self.key} must be a Tensor, not a SparseTensor.")
        return ops.cast(self._normalized(inputs), dtypes.float32)


def _shape(shape: Any, key: str) -> tuple[int, ...]:
    shape = [shape] if np.isscalar(shape) else shape
    if any(isinstance(size, float) for size in shape):
        raise TypeError(f"shape dimensions must be integer. shape: {shape}, key: {key}")
    sizes = TensorShape(shape).as_list()
    if not all(sizes):
        raise ValueError(f"shape dimensions must be greater than 0. shape: {shape}, key: {key}")
    return tuple(sizes)


def numeric_column(
    key: str, shape: Any = (1,), default_value: Any = None, dtype: Any = dtypes.float32,
    normalizer_fn: Any = None,
) -> NumericColumn:  # fmt: skip
    shape, dtype = _shape(shape, key), dtypes.as_dtype(dtype)
    if default_value is not None:
        given = np.asarray(default_value)
        if given.dtype.kind not in ("iu" if dtype.is_integer else "iuf"):
            raise TypeError(f"default_value must be compatible with dtype: {given}, key: {key}")
        if given.shape not in ((), shape):
            raise ValueError(f"The shape of default_value must be equal to {shape}, key: {key}")
        default_value = tuples(np.broadcast_to(given, shape).tolist())
    return NumericColumn(key, shape, default_value, dtype, normalizer_fn)


class TensorSequenceLengthPair(NamedTuple):
    dense_tensor: Tensor
    sequence_length: Tensor


class SequenceDenseColumn(DenseColumn):
    """A column whose value may have a time axis."""

    TensorSequenceLengthPair: Any = TensorSequenceLengthPair

    def lengths(self, inputs: Inputs) -> Tensor:
        if (source := self._sequence_source()) is None:
            raise ValueError(
                f"In {self.name}, categorical_column must be of type SequenceCategoricalColumn: "
                "make it with one of the sequence_categorical_column_with_* functions."
            )
        sparse = inputs.get(source)
        rows, steps = sparse.indices[:, 0], sparse.indices[:, 1]
        return ops.maximum(ops.unsorted_segment_max(steps + 1, rows, sparse.dense_shape[0]), 0)

    def get_sequence_dense_tensor(self, transformation_cache: Inputs, state_manager: Any) -> Any:
        lengths = self.lengths(transformation_cache)
        value = self.get_dense_tensor(transformation_cache, state_manager)  # type: ignore[attr-defined]
        return TensorSequenceLengthPair(value, lengths)

    def _get_sequence_dense_tensor(self, inputs: Inputs, *args: Any, **kwargs: Any) -> Any:
        lengths = self.lengths(inputs)
        return TensorSequenceLengthPair(self._get_dense_tensor(inputs, *args, **kwargs), lengths)


@dataclasses.dataclass(frozen=True)
class SequenceNumericColumn(NumericColumn, SequenceDenseColumn):
    @property
    def parse_example_spec(self) -> dict[str, Any]:
        return {self.key: ops.VarLenFeature(self.dtype)}

    def _transform_feature(self, inputs: Inputs) -> SparseTensor:
        return as_sparse(self._normalized(inputs))

    def _get_dense_tensor(
        self, inputs: Inputs, weight_collections: Any = None, trainable: Any = None
    ) -> Tensor:
        sparse = inputs.get(self)
        sparse = with_values(sparse, ops.cast(sparse.values, dtypes.float32))
        values = ops.sparse_tensor_to_dense(sparse, float(self.default_value))
        return ops.reshape(values, [ops.shape(values)[0], -1, *self.shape])

    def lengths(self, inputs: Inputs) -> Tensor:
        """In a feature with no axis of its own for the steps, each takes several places."""
        places = math.prod(self.shape) if inputs.get(self).get_shape().rank == 2 else 1
        return -(-super().lengths(inputs) // places)

    def _sequence_source(self) -> Column:
        return self


def sequence_numeric_column(
    key: str, shape: Any = (1,), default_value: Any = 0.0, dtype: Any = dtypes.float32,
    normalizer_fn: Any = None,
) -> SequenceNumericColumn:  # fmt: skip
    dtype = dtypes.as_dtype(dtype)
    return SequenceNumericColumn(key, _shape(shape, key), default_value, dtype, normalizer_fn)


@dataclasses.dataclass(frozen=True)
class BucketizedColumn(DenseColumn, CategoricalColumn):
    source_column: NumericColumn
    boundaries: tuple[float, ...]

    name = property(lambda self: f"{self.source_column.name}_bucketized")
    parse_example_spec = property(lambda self: self.source_column.parse_example_spec)
    num_buckets = property(lambda self: self.variable_shape.num_elements())

    @property
    def variable_shape(self) -> TensorShape:
        return TensorShape([*self.source_column.shape, len(self.boundaries) + 1])

    def _transform_feature(self, inputs: Inputs) -> Tensor:
        return ops.bucketize(inputs.get(self.source_column), [float(x) for x in self.boundaries])

    def _get_dense_tensor(
        self, inputs: Inputs, weight_collections: Any = None, trainable: Any = None
    ) -> Tensor:
        return ops.one_hot(inputs.get(self), len(self.boundaries) + 1)

    def _get_sparse_tensors(
        self, inputs: Inputs, weight_collections: Any = None, trainable: Any = None
    ) -> IdWeightPair:
        """Each element of the source has a range of ids of its own."""
        starts = np.arange(0, self.num_buckets, len(self.boundaries) + 1, dtype=np.int32)
        ids = ops.reshape(inputs.get(self), [-1, len(starts)]) + starts
        return IdWeightPair(as_sparse(ops.cast(ids, dtypes.int64)), None)


def bucketized_column(source_column: NumericColumn, boundaries: Any) -> BucketizedColumn:
    if not isinstance(source_column, NumericColumn):
        raise ValueError(
            f"source_column must be a column generated with numeric_column(): {source_column}"
        )
    if len(source_column.shape) > 1:
        raise ValueError(f"source_column must be one-dimensional column. Given: {source_column}")
    is_listed = isinstance(boundaries, Sized) and len(boundaries)
    if not is_listed or any(a >= b for a, b in itertools.pairwise(boundaries)):
        raise ValueError(
            f"boundaries must be a sorted list, and boundaries must not be empty: {boundaries}"
        )
    return BucketizedColumn(source_column, tuple(boundaries))


@dataclasses.dataclass(frozen=True)
class _OfIds(SequenceDenseColumn):
    categorical_column: CategoricalColumn

    def __post_init__(self) -> None:
        if not isinstance(self.categorical_column, AnyCategoricalColumn):
            raise ValueError(f"Expected a categorical column. Given: {self.categorical_column}")

    parse_example_spec = property(lambda self: self.categorical_column.parse_example_spec)
    sparse_id_column = property(lambda self: self.categorical_column)  # contrib's name.

    def _sequence_source(self) -> Column | None:
        source = self.categorical_column
        return source if isinstance(source, SequenceCategoricalColumn) else None


@dataclasses.dataclass(frozen=True)
class IndicatorColumn(_OfIds):
    suffix: str = "indicator"

    name = property(lambda self: f"{self.categorical_column.name}_{self.suffix}")
    variable_shape = property(lambda self: TensorShape([1, self.categorical_column.num_buckets]))

    def _transform_feature(self, inputs: Inputs) -> Tensor:
        ids, weights = self.categorical_column._get_sparse_tensors(inputs)
        amounts = ops.cast(ids.values >= 0, dtypes.float32)
        places = ops.concat([ids.indices[:, :-1], ops.maximum(ids.values, 0)[:, None]], 1)
        sizes = ops.concat([ids.dense_shape[:-1], [self.categorical_column.num_buckets]], 0)
        counts = ops.scatter_nd(places, amounts * weights.values if weights else amounts, sizes)
        if (rank := ids.get_shape().rank) is not None:
            counts.set_shape([None] * (rank - 1) + [self.categorical_column.num_buckets])
        return counts


def indicator_column(categorical_column: CategoricalColumn) -> IndicatorColumn:
    return IndicatorColumn(categorical_column)


@dataclasses.dataclass(frozen=True)
class EmbeddingColumn(_OfIds):
    dimension: int
    combiner: str
    initializer: Any = dataclasses.field(compare=False)
    ckpt_to_load_from: Any
    tensor_name_in_ckpt: str | None
    max_norm: float | None
    trainable: bool
    shared_embedding_collection_name: str | None = None
    variable_name: str = "embedding_weights"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dimension is None or self.dimension < 1:
            raise ValueError(f"Invalid dimension {self.dimension}.")
        if (self.ckpt_to_load_from is None) != (self.tensor_name_in_ckpt is None):
            raise ValueError(
                "Must specify both `ckpt_to_load_from` and `tensor_name_in_ckpt` or none of them."
            )
        if self.initializer is None:
            usual = truncated_normal_initializer(stddev=1 / math.sqrt(self.dimension))
            object.__setattr__(self, "initializer", usual)
        if not callable(self.initializer):
            raise ValueError(f"initializer must be callable if specified. Column: {self.name}")

    variable_shape = property(lambda self: TensorShape([self.dimension]))

    @property
    def name(self) -> str:
        shared = "_shared" if self.shared_embedding_collection_name else ""
        return f"{self.categorical_column.name}{shared}_embedding"

    @property
    def _var_scope_name(self) -> str:
        return self.shared_embedding_collection_name or super()._var_scope_name

    def _transform_feature(self, inputs: Inputs) -> Any:
        return inputs.get(self.categorical_column)

    def table(self, collections: Any, trainable: Any) -> Any:
        shape = [self.categorical_column.num_buckets, int(self.dimension)]
        shared = self.shared_embedding_collection_name
        for table in get_collection(shared) if shared else ():
            if table.shape.as_list() != shape:
                raise ValueError(f"Shared embedding {shared} has shape {table.shape}, not {shape}.")
            return table
        table = get_variable(
            self.variable_name,
            shape,
            dtypes.float32,
            self.initializer,
            trainable=bool(self.trainable) and trainable is not False,
            collections=collections and [*{*collections, GraphKeys.GLOBAL_VARIABLES}],
        )
        if shared:
            add_to_collection(shared, table)
        self._load(table)
        return table

    def create_state(self, state_manager: Any) -> None:
        if self.shared_embedding_collection_name:
            return
        table = state_manager.create_variable(
            self,
            name=self.variable_name,
            shape=(self.categorical_column.num_buckets, self.dimension),
            dtype=dtypes.float32,
            trainable=self.trainable,
            use_resource=True,
            initializer=self.initializer,
        )
        self._load(table)

    def get_dense_tensor(self, transformation_cache: Inputs, state_manager: Any) -> Tensor:
        if self.shared_embedding_collection_name:
            return self._get_dense_tensor(transformation_cache)
        return self.look_up(
            state_manager.get_variable(self, self.variable_name), transformation_cache
        )

    def _load(self, table: Any) -> None:
        if self.ckpt_to_load_from is not None:
            parts = list(table) if isinstance(table, PartitionedVariable) else table
            init_from_checkpoint(self.ckpt_to_load_from, {str(self.tensor_name_in_ckpt): parts})

    def look_up(self, table: Any, inputs: Inputs) -> Tensor:
        ids, weights = self.categorical_column._get_sparse_tensors(inputs)
        return ops.safe_embedding_lookup_sparse(
            table, ids, weights, self.combiner, max_norm=self.max_norm
        )

    def _get_dense_tensor(
        self, inputs: Inputs, weight_collections: Any = None, trainable: Any = None
    ) -> Tensor:
        return self.look_up(self.table(weight_collections, trainable), inputs)


def embedding_column(
    categorical_column: CategoricalColumn, dimension: int, combiner: str = "mean",
    initializer: Any = None, ckpt_to_load_from: Any = None, tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None, trainable: bool = True,
) -> EmbeddingColumn:  # fmt: skip
    return EmbeddingColumn(
        categorical_column, dimension, combiner, initializer, ckpt_to_load_from,
        tensor_name_in_ckpt, max_norm, trainable,
    )  # fmt: skip


def shared_embedding_columns(
    categorical_columns: Any, dimension: int, combiner: str = "mean", initializer: Any = None,
    shared_embedding_collection_name: str | None = None, ckpt_to_load_from: Any = None,
    tensor_name_in_ckpt: str | None = None, max_norm: float | None = None, trainable: bool = True,
) -> list[EmbeddingColumn]:  # fmt: skip
    columns = list(categorical_columns)
    if len(sizes := {column.num_buckets for column in columns}) != 1:
        raise ValueError(
            "To use shared_embedding_column, all categorical_columns must have the same number of "
            f"buckets. They have {sorted(sizes)}."
        )
    names = sorted(column.name for column in columns)
    shared = shared_embedding_collection_name or "_".join(names) + "_shared_embedding"
    options = ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable, shared
    return [EmbeddingColumn(each, dimension, combiner, initializer, *options) for each in columns]


def shared_embeddings(*args: Any, **kwargs: Any) -> list[EmbeddingColumn]:
    """TensorFlow 2's form, whose one variable is named for the columns alone."""
    return [
        dataclasses.replace(each, variable_name=str(each.shared_embedding_collection_name))
        for each in shared_embedding_columns(*args, **kwargs)
    ]
