"""Columns whose values are ids: hashed, looked up, taken as they are, weighted or crossed."""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes, gfile
from evergraph.data import vocabularies
from evergraph.formats.text_files import read_vocabulary
from evergraph.graph import SparseTensor, Tensor
from evergraph.nn.columns.base import (
    AnyCategoricalColumn,
    CategoricalColumn,
    IdWeightPair,
    Inputs,
    as_sparse,
    check_key,
    make_parse_example_spec,
    with_values,
)


def _check_id_type(dtype: dtypes.DType, what: str) -> None:
    if dtype != dtypes.string and not dtype.is_integer:
        raise ValueError(f"{what} dtype must be string or integer, not {dtype.name}.")


@dataclasses.dataclass(frozen=True)
class KeyedColumn(CategoricalColumn):
    """Gives each value of one feature an id."""

    key: str
    dtype: dtypes.DType
    combiner: str | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_key(self.key)
        _check_id_type(self.dtype, f"column_name: {self.key}")

    name = column_name = property(lambda self: self.key)
    parse_example_spec = property(lambda self: {self.key: ops.VarLenFeature(self.dtype)})

    @abc.abstractmethod
    def _ids(self, values: Tensor) -> Tensor: ...

    def _transform_feature(self, inputs: Inputs) -> SparseTensor:
        given = as_sparse(inputs.get(self.key))
        if isinstance(self, IdentityCategoricalColumn) and not given.dtype.is_integer:
            raise ValueError(
                f"Invalid input, not integer. key: {self.key} dtype: {given.dtype.name}"
            )
        _check_id_type(given.dtype, f"column_name: {self.key} input_tensor")
        if not (given.dtype.is_integer if self.dtype.is_integer else given.dtype == dtypes.string):
            raise ValueError(
                f"Column dtype and SparseTensors dtype must be compatible. key: {self.key}, column "
                f"dtype: {self.dtype.name}, tensor dtype: {given.dtype.name}"
            )
        values = ops.cast(given.values, dtypes.int64) if self.dtype.is_integer else given.values
        return with_values(given, self._ids(values))


@dataclasses.dataclass(frozen=True)
class HashedCategoricalColumn(KeyedColumn):
    hash_bucket_size: int

    num_buckets = property(lambda self: self.hash_bucket_size)

    def _ids(self, values: Tensor) -> Tensor:
        text = ops.as_string(values) if self.dtype.is_integer else values
        return ops.string_to_hash_bucket_fast(text, self.hash_bucket_size, name="lookup")


@dataclasses.dataclass(frozen=True)
class IdentityCategoricalColumn(KeyedColumn):
    dtype: dtypes.DType = dataclasses.field(default=dtypes.int64, kw_only=True)
    number_buckets: int
    default_value: int | None

    num_buckets = property(lambda self: self.number_buckets)

    def _ids(self, values: Tensor) -> Tensor:
        inside = (values >= 0) & (values < self.number_buckets)
        if self.default_value is not None:
            return ops.where(inside, values, ops.zeros_like(values) + self.default_value)
        complaint = f"Values of {self.key} must be in [0, {self.number_buckets}), but they are"
        check = ops.Assert(ops.reduce_all(inside), [complaint, values])
        return ops.with_dependencies([check], values)


@dataclasses.dataclass(frozen=True)
class VocabularyListCategoricalColumn(KeyedColumn):
    vocabulary_list: tuple[Any, ...]
    default_value: int
    num_oov_buckets: int

    num_buckets = property(lambda self: len(self.vocabulary_list) + self.num_oov_buckets)

    def _ids(self, values: Tensor) -> Tensor:
        return vocabularies.index_table_from_tensor(
            list(self.vocabulary_list),
            num_oov_buckets=self.num_oov_buckets,
            default_value=self.default_value,
            dtype=values.dtype,
            name=f"{self._var_scope_name}_lookup",
        ).lookup(values)


@dataclasses.dataclass(frozen=True)
class VocabularyFileCategoricalColumn(KeyedColumn):
    vocabulary_file: Any
    vocabulary_size: int
    default_value: int
    num_oov_buckets: int

    num_buckets = property(lambda self: self.vocabulary_size + self.num_oov_buckets)

    def _ids(self, values: Tensor) -> Tensor:
        return vocabularies.index_table_from_file(
            self.vocabulary_file,
            num_oov_buckets=self.num_oov_buckets,
            vocab_size=self.vocabulary_size,
            default_value=self.default_value,
            key_dtype=values.dtype,
            name=f"{self._var_scope_name}_lookup",
        ).lookup(values)


def categorical_column_with_hash_bucket(
    key: str, hash_bucket_size: int, dtype: Any = dtypes.string
) -> HashedCategoricalColumn:
    if hash_bucket_size is None or hash_bucket_size < 1:
        rule = "set" if hash_bucket_size is None else "at least 1"
        raise ValueError(f"hash_bucket_size must be {rule}. key: {key}")
    return HashedCategoricalColumn(key, dtypes.as_dtype(dtype), int(hash_bucket_size))


def categorical_column_with_identity(
    key: str, num_buckets: int, default_value: int | None = None
) -> IdentityCategoricalColumn:
    if num_buckets < 1:
        raise ValueError(f"num_buckets {num_buckets} < 1, column_name {key}")
    if default_value is not None and not 0 <= default_value < num_buckets:
        raise ValueError(
            f"default_value {default_value} not in range [0, {num_buckets}), column_name {key}"
        )
    return IdentityCategoricalColumn(key, int(num_buckets), default_value)


def _check_unknowns(key: str, default_value: int, num_oov_buckets: int) -> None:
    if num_oov_buckets and default_value != -1:
        raise ValueError(f"Can't specify both num_oov_buckets and default_value in {key}.")
    if num_oov_buckets < 0:
        raise ValueError(f"Invalid num_oov_buckets {num_oov_buckets} in {key}.")


def categorical_column_with_vocabulary_list(
    key: str, vocabulary_list: Any, dtype: Any = None, default_value: int = -1,
    num_oov_buckets: int = 0,
) -> VocabularyListCategoricalColumn:  # fmt: skip
    words = () if vocabulary_list is None else tuple(vocabulary_list)
    if not words:
        raise ValueError(f"vocabulary_list must be non-empty, column_name: {key}")
    if len(set(words)) < len(words):
        raise ValueError(f"Duplicate keys in vocabulary_list {words}, column_name: {key}")
    _check_unknowns(key, default_value, num_oov_buckets or 0)
    kind = np.array(words).dtype
    found = dtypes.string if kind.kind in "OSU" else dtypes.as_dtype(kind)
    _check_id_type(found, f"column_name: {key} vocabulary")
    dtype = found if dtype is None else dtypes.as_dtype(dtype)
    if dtype.is_integer != found.is_integer:
        raise ValueError(
            f"dtype {dtype.name} and vocabulary dtype {found.name} do not match, column_name: {key}"
        )
    return VocabularyListCategoricalColumn(key, dtype, words, default_value, num_oov_buckets or 0)


def categorical_column_with_vocabulary_file(
    key: str, vocabulary_file: Any, vocabulary_size: int | None = None, num_oov_buckets: int = 0,
    default_value: int | None = None, dtype: Any = dtypes.string,
) -> VocabularyFileCategoricalColumn:  # fmt: skip
    if not vocabulary_file:
        raise ValueError(f"Missing vocabulary_file in {key}.")
    if vocabulary_size is None:
        if not gfile.exists(vocabulary_file):
            raise ValueError(f"vocabulary_file in {key} does not exist: {vocabulary_file}")
        vocabulary_size = len(read_vocabulary(vocabulary_file))
    if vocabulary_size < 1:
        raise ValueError(f"Invalid vocabulary_size in {key}.")
    unknowns = -1 if default_value is None else default_value, num_oov_buckets or 0
    _check_unknowns(key, *unknowns)
    return VocabularyFileCategoricalColumn(
        key, dtypes.as_dtype(dtype), vocabulary_file, vocabulary_size, *unknowns
    )


@dataclasses.dataclass(frozen=True)
class WeightedCategoricalColumn(CategoricalColumn):
    categorical_column: CategoricalColumn
    weight_feature_key: str
    dtype: dtypes.DType

    num_buckets = property(lambda self: self.categorical_column.num_buckets)
    sparse_id_column = property(lambda self: self.categorical_column)  # contrib's name.
    combiner = property(lambda self: self.categorical_column.combiner)  # type: ignore[assignment]

    @property
    def name(self) -> str:
        return f"{self.categorical_column.name}_weighted_by_{self.weight_feature_key}"

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        spec, key = self.categorical_column.parse_example_spec, self.weight_feature_key
        if key in spec:
            raise ValueError(f"Parse config {spec[key]} already exists for {key}.")
        return spec | {key: ops.VarLenFeature(self.dtype)}

    def _transform_feature(self, inputs: Inputs) -> IdWeightPair:
        weights = inputs.get(self.weight_feature_key)
        if weights.dtype.base_dtype != self.dtype:
            raise ValueError(
                f"Bad dtype for {self.weight_feature_key}, expected {self.dtype.name}, but got "
                f"{weights.dtype.name}."
            )
        ids = inputs.get(self.categorical_column)
        if isinstance(weights, SparseTensor):
            values = weights.values
        else:
            # The weights that are not zero go with the ids in order. Where their counts differ,
            # as when a real weight is zero, TensorFlow fails; each id then takes that of its place.
            listed = as_sparse(ops.cast(weights, dtypes.float32)).values
            values = ops.cond(
                ops.equal(ops.size(listed), ops.size(ids.values)),
                lambda: listed,
                lambda: ops.cast(ops.gather_nd(weights, ids.indices), dtypes.float32),
            )
        return IdWeightPair(ids, with_values(ids, ops.cast(values, dtypes.float32)))

    def _get_sparse_tensors(
        self, inputs: Inputs, weight_collections: Any = None, trainable: Any = None
    ) -> IdWeightPair:
        return inputs.get(self)


def weighted_categorical_column(
    categorical_column: CategoricalColumn, weight_feature_key: str, dtype: Any = dtypes.float32
) -> WeightedCategoricalColumn:
    if dtype is None or (dtype := dtypes.as_dtype(dtype)).kind not in "iuf":
        raise ValueError(f"dtype {dtype} is not convertible to float.")
    return WeightedCategoricalColumn(categorical_column, weight_feature_key, dtype)


@dataclasses.dataclass(frozen=True)
class CrossedColumn(CategoricalColumn):
    keys: tuple[Any, ...]
    hash_bucket_size: int
    hash_key: int | None
    combiner: str | None = None

    num_buckets = property(lambda self: self.hash_bucket_size)

    def leaves(self) -> Iterator[Any]:
        for key in self.keys:
            yield from key.leaves() if isinstance(key, CrossedColumn) else [key]

    @property
    def name(self) -> str:
        return "_X_".join(sorted(getattr(key, "name", key) for key in self.leaves()))

    @property
    def parse_example_spec(self) -> dict[str, Any]:
        raw = {key: ops.VarLenFeature(dtypes.string) for key in self.keys if isinstance(key, str)}
        return raw | make_parse_example_spec(key for key in self.keys if not isinstance(key, str))

    def _transform_feature(self, inputs: Inputs) -> SparseTensor:
        parts = []
        for key in self.leaves():
            ids, weights = (
                (inputs.get(key), None) if isinstance(key, str) else key._get_sparse_tensors(inputs)
            )
            if weights is not None:
                raise ValueError(f"crossed_column does not support weight_tensor: {key.name}")
            parts.append(ids)
        return ops.sparse_cross_hashed(parts, self.hash_bucket_size, self.hash_key)


def crossed_column(keys: Any, hash_bucket_size: int, hash_key: int | None = None) -> CrossedColumn:
    if not hash_bucket_size or hash_bucket_size < 1:
        raise ValueError(f"hash_bucket_size must be > 1. hash_bucket_size: {hash_bucket_size}")
    if not keys or len(keys) < 2:
        raise ValueError(f"keys must be a list with length > 1. Given: {keys}")
    for key in keys:
        if not isinstance(key, str | AnyCategoricalColumn):
            raise ValueError(f"Unsupported key type: each is a string or categorical column: {key}")
        if isinstance(key, HashedCategoricalColumn):
            raise ValueError(
                "categorical_column_with_hash_bucket is not supported for crossing. Cross the "
                f"feature by its name, '{key.key}'."
            )
    return CrossedColumn(tuple(keys), int(hash_bucket_size), hash_key)


@dataclasses.dataclass(frozen=True)
class SequenceCategoricalColumn(CategoricalColumn):
    """Its ids are laid out as [batch, time, ids of a step]."""

    categorical_column: CategoricalColumn

    name = property(lambda self: self.categorical_column.name)
    num_buckets = property(lambda self: self.categorical_column.num_buckets)
    parse_example_spec = property(lambda self: self.categorical_column.parse_example_spec)

    def _transform_feature(self, inputs: Inputs) -> SparseTensor:
        ids = inputs.get(self.categorical_column)
        sizes = ids.dense_shape
        return ops.sparse_reshape(ids, [sizes[0], sizes[1], ops.reduce_prod(sizes[2:])])


def _over_time(make: Callable[..., CategoricalColumn]) -> Callable[..., SequenceCategoricalColumn]:
    return lambda *args, **kwargs: SequenceCategoricalColumn(make(*args, **kwargs))


sequence_categorical_column_with_hash_bucket = _over_time(categorical_column_with_hash_bucket)
sequence_categorical_column_with_identity = _over_time(categorical_column_with_identity)
sequence_categorical_column_with_vocabulary_file = _over_time(
    categorical_column_with_vocabulary_file
)
sequence_categorical_column_with_vocabulary_list = _over_time(
    categorical_column_with_vocabulary_list
)
