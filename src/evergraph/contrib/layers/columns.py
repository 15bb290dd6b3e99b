"""Feature columns as they were before tf.feature_column: other names, defaults and variables."""

import dataclasses
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import SparseTensor, Tensor
from evergraph.nn.columns import categorical, dense, models
from evergraph.nn.columns.base import (
    Inputs,
    in_name_order,
    make_parse_example_spec,
    transform_features,
)
from evergraph.ops.strings.hashing import EARLY_HASH_KEY
from evergraph.variables import PartitionedVariable, truncated_normal_initializer, variable_scope

SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY = 0xDECAFCAFFE


@dataclasses.dataclass(frozen=True)
class _IntegerizedColumn(categorical.KeyedColumn):
    bucket_size: int

    num_buckets = property(lambda self: self.bucket_size)

    def _ids(self, values: Tensor) -> Tensor:
        return values % self.bucket_size


class _RealValuedColumn(dense.NumericColumn):
    column_name = property(lambda self: self.key)
    dimension = property(lambda self: self.shape[0])
    normalizer = property(lambda self: self.normalizer_fn)


def _combined(column: Any, combiner: str | None) -> Any:
    return dataclasses.replace(column, combiner=combiner or "sum")


def real_valued_column(
    column_name: str, dimension: int = 1, default_value: Any = None, dtype: Any = dtypes.float32,
    normalizer: Any = None,
) -> dense.NumericColumn:  # fmt: skip
    if dimension is None:
        raise TypeError("dimension must be an integer.")
    column = dense.numeric_column(column_name, dimension, default_value, dtype, normalizer)
    return _RealValuedColumn(**vars(column))


def sparse_column_with_hash_bucket(
    column_name: str, hash_bucket_size: int, combiner: str = "sum", dtype: Any = dtypes.string,
    hash_keys: Any = None,
) -> Any:  # fmt: skip
    if hash_keys is not None:
        raise NotImplementedError("Evergraph does not implement a hashed column's hash_keys.")
    column = categorical.categorical_column_with_hash_bucket(column_name, hash_bucket_size, dtype)
    return _combined(column, combiner)


def sparse_column_with_integerized_feature(
    column_name: str, bucket_size: int, combiner: str = "sum", dtype: Any = dtypes.int64
) -> Any:
    if not dtypes.as_dtype(dtype).is_integer or bucket_size < 1:
        raise ValueError(f"Column {column_name} needs an integer dtype and a positive bucket_size.")
    return _combined(_IntegerizedColumn(column_name, dtypes.as_dtype(dtype), bucket_size), combiner)


def sparse_column_with_keys(
    column_name: str, keys: Any, default_value: int = -1, combiner: str = "sum",
    dtype: Any = dtypes.string,
) -> Any:  # fmt: skip
    make = categorical.categorical_column_with_vocabulary_list
    return _combined(make(column_name, keys, dtype, default_value), combiner)


def sparse_column_with_vocabulary_file(
    column_name: str, vocabulary_file: Any, num_oov_buckets: int = 0, vocab_size: int | None = None,
    default_value: int = -1, combiner: str = "sum", dtype: Any = dtypes.string,
) -> Any:  # fmt: skip
    column = categorical.categorical_column_with_vocabulary_file(
        column_name, vocabulary_file, vocab_size, num_oov_buckets, default_value, dtype
    )
    return _combined(column, combiner)


def weighted_sparse_column(
    sparse_id_column: Any, weight_column_name: str, dtype: Any = dtypes.float32
) -> Any:
    return categorical.weighted_categorical_column(sparse_id_column, weight_column_name, dtype)


def bucketized_column(source_column: Any, boundaries: Any) -> dense.BucketizedColumn:
    if list(boundaries) != sorted(boundaries):
        raise ValueError(f"boundaries must be a sorted list. Given: {boundaries}")
    return dense.bucketized_column(source_column, sorted(set(boundaries)))


def crossed_column(
    columns: Any, hash_bucket_size: int, combiner: str = "sum", ckpt_to_load_from: Any = None,
    tensor_name_in_ckpt: Any = None, hash_key: int | None = None,
) -> categorical.CrossedColumn:  # fmt: skip
    if ckpt_to_load_from or tensor_name_in_ckpt:
        raise NotImplementedError(
            "Evergraph does not load a crossed column's weights: use tf.train.init_from_checkpoint."
        )
    if len(columns) < 2 or hash_bucket_size < 2:
        raise ValueError("A cross needs at least 2 columns, and a hash_bucket_size of at least 2.")
    if not all(isinstance(each, categorical.AnyCategoricalColumn) for each in columns):
        raise TypeError(f"Only sparse, crossed and bucketized columns can be crossed: {columns}")
    ordered = sorted(columns, key=lambda column: column.name)
    # A sparse column is crossed by its raw values, not by their ids.
    leaves = categorical.CrossedColumn(tuple(ordered), 1, None).leaves()
    keys = tuple(
        _RawValues(each) if isinstance(each, categorical.KeyedColumn) else each for each in leaves
    )
    hash_key = EARLY_HASH_KEY if hash_key is None else hash_key
    return categorical.CrossedColumn(keys, int(hash_bucket_size), hash_key, combiner or "sum")


@dataclasses.dataclass(frozen=True)
class _RawValues(categorical.SequenceCategoricalColumn):
    def _transform_feature(self, inputs: Inputs) -> SparseTensor:
        return inputs.get(self.name)


def one_hot_column(sparse_id_column: Any) -> dense.IndicatorColumn:
    return dense.IndicatorColumn(sparse_id_column, "one_hot")


def embedding_column(
    sparse_id_column: Any, dimension: int, combiner: str = "mean", initializer: Any = None,
    ckpt_to_load_from: Any = None, tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None, trainable: bool = True,
) -> dense.EmbeddingColumn:  # fmt: skip
    usual = truncated_normal_initializer(stddev=sparse_id_column.num_buckets**-0.5)
    return dense.EmbeddingColumn(
        sparse_id_column, dimension, combiner or "mean", initializer or usual, ckpt_to_load_from,
        tensor_name_in_ckpt, max_norm, trainable, variable_name="weights",
    )  # fmt: skip


class _SharedEmbedding(dense.EmbeddingColumn):
    _var_scope_name = property(lambda self: self.name)


def shared_embedding_columns(
    sparse_id_columns: Any, dimension: int, combiner: str = "mean",
    shared_embedding_name: str | None = None, initializer: Any = None,
    ckpt_to_load_from: Any = None, tensor_name_in_ckpt: str | None = None,
    max_norm: float | None = None, trainable: bool = True,
) -> tuple[dense.EmbeddingColumn, ...]:  # fmt: skip
    names = sorted(column.name for column in sparse_id_columns)
    more = f"_plus_{len(names) - 3}_others" if len(names) > 3 else ""
    shared = shared_embedding_name or f"{'_'.join(names[:3])}{more}_shared_embedding"
    options = initializer, ckpt_to_load_from, tensor_name_in_ckpt, max_norm, trainable
    sharing: dict[str, Any] = {"shared_embedding_collection_name": shared, "variable_name": shared}
    return tuple(
        _SharedEmbedding(**vars(embedding_column(each, dimension, combiner, *options)) | sharing)
        for each in sparse_id_columns
    )


_KINDS_IN_ORDER = (
    dense.BucketizedColumn, categorical.CrossedColumn, dense.EmbeddingColumn,
    dense.IndicatorColumn, dense.NumericColumn, categorical.HashedCategoricalColumn,
    _IntegerizedColumn, categorical.VocabularyListCategoricalColumn,
    categorical.VocabularyFileCategoricalColumn, object,
)  # fmt: skip


def _place(column: Any) -> list[Any]:
    """Columns are joined by kind and then by name, on which a checkpoint's weights depend."""
    kind = next(index for index, each in enumerate(_KINDS_IN_ORDER) if isinstance(column, each))
    inner = getattr(column, "categorical_column", None)
    return [kind, *(_place(inner) if inner else [-1]), column.name]


def input_from_feature_columns(
    columns_to_tensors: Any, feature_columns: Any, weight_collections: Any = None,
    trainable: bool = True, scope: Any = None, cols_to_outs: Any = None,
) -> Tensor:  # fmt: skip
    inputs, outputs = Inputs(columns_to_tensors), {}
    collections = models.model_collections(weight_collections)
    with variable_scope(scope, "input_from_feature_columns"):
        for column in sorted(models.dense_columns(feature_columns), key=_place):
            with variable_scope(None, column._var_scope_name):
                value = column._get_dense_tensor(inputs, collections, trainable)
                outputs[column] = models.as_rows(column, value)
        if cols_to_outs is not None:
            cols_to_outs.update(outputs)
        return ops.concat(list(outputs.values()), 1)


def _by_step(feature: Any) -> Any:
    """A feature of [batch, time] has one value a step."""
    if isinstance(feature, SparseTensor):
        return ops.sparse_expand_dims(feature, -1) if feature.get_shape().rank == 2 else feature
    is_flat = isinstance(feature, Tensor) and feature.shape.rank == 2
    return ops.expand_dims(feature, -1) if is_flat else feature


def sequence_input_from_feature_columns(
    columns_to_tensors: Any, feature_columns: Any, weight_collections: Any = None,
    trainable: bool = True, scope: Any = None,
) -> Tensor:  # fmt: skip
    """As `input_from_feature_columns`, for features whose first axes are batch and time."""
    inputs, outputs = Inputs({key: _by_step(x) for key, x in columns_to_tensors.items()}), []
    collections = models.model_collections(weight_collections)
    with variable_scope(scope, "sequence_input_from_feature_columns"):
        for column in sorted(models.dense_columns(feature_columns), key=_place):
            if isinstance(column, dense.BucketizedColumn):
                raise ValueError(f"A bucketized column cannot be a sequence: {column.name}")
            with variable_scope(None, column._var_scope_name or "column"):
                value = ops.to_float(column._get_dense_tensor(inputs, collections, trainable))
                width = [value.shape[2:].num_elements() or column.variable_shape.num_elements()]
                steps = ops.reshape(value, ops.concat([ops.shape(value)[:2], width], 0))
                steps.set_shape(value.shape[:2].concatenate(width))
                outputs.append(steps)
        return ops.concat(outputs, 2)


def bucketize(input_tensor: Any, boundaries: Any, name: str | None = None) -> Tensor:
    return ops.bucketize(input_tensor, boundaries, name)


def weighted_sum_from_feature_columns(
    columns_to_tensors: Any, feature_columns: Any, num_outputs: int,
    weight_collections: Any = None, trainable: bool = True, scope: Any = None,
) -> tuple[Tensor, dict[Any, list[Any]], Any]:  # fmt: skip
    """The sums, each column's variables, and the bias."""
    inputs, sums, made = Inputs(columns_to_tensors), [], {}
    options = models.model_collections(weight_collections), trainable
    with variable_scope(scope, "weighted_sum_from_feature_columns"):
        for column in sorted(in_name_order(feature_columns), key=_place):
            with variable_scope(None, column._var_scope_name) as own:
                combiner = getattr(column, "combiner", None) or "sum"
                sums.append(
                    models.weighted_sum(column, inputs, num_outputs, combiner, *options, "weight")
                )
            made[column] = own.global_variables()
        bias = models.zero_weights("bias_weight", [num_outputs], *options)
        total = ops.bias_add(ops.add_n(sums), bias)
    return total, made, list(bias) if isinstance(bias, PartitionedVariable) else bias


def check_feature_columns(feature_columns: Any) -> None:
    in_name_order(feature_columns)


def parse_feature_columns_from_examples(
    serialized: Any, feature_columns: Any, name: str | None = None, example_names: Any = None
) -> dict[Any, Any]:
    spec = make_parse_example_spec(feature_columns)
    features = ops.parse_example(serialized, spec, name=name, example_names=example_names)
    return features | transform_features(features, feature_columns)


def infer_real_valued_columns(features: Any) -> list[dense.NumericColumn]:
    named = features if isinstance(features, dict) else {"": features}
    for key, value in named.items():
        if isinstance(value, SparseTensor):
            raise ValueError(f"SparseTensor is not supported for auto detection: {key}")
    return [
        real_valued_column(key, value.shape[1:].num_elements(), dtype=value.dtype.base_dtype)
        for key, value in named.items()
    ]
