"""What every feature column is, and the cache through which columns read their inputs."""

import abc
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.messages import did_you_mean
from evergraph.graph import SparseTensor, Tensor, TensorShape, convert_to_tensor


class Column(abc.ABC):
    """The methods with a leading underscore have TensorFlow's names, as programs call them."""

    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @property
    @abc.abstractmethod
    def parse_example_spec(self) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _transform_feature(self, inputs: "Inputs") -> Any: ...

    @property
    def _parse_example_spec(self) -> dict[str, Any]:
        return self.parse_example_spec

    @property
    def _var_scope_name(self) -> str:
        return re.sub(r"[^A-Za-z0-9_.\-/]", "_", self.name)


class DenseColumn(Column):
    @property
    @abc.abstractmethod
    def variable_shape(self) -> TensorShape:
        """The shape of one example's value."""

    @property
    def _variable_shape(self) -> TensorShape:
        return self.variable_shape

    def _get_dense_tensor(
        self, inputs: "Inputs", weight_collections: Any = None, trainable: Any = None
    ) -> Tensor:
        return inputs.get(self)

    def _sequence_source(self) -> Column | None:
        """If the dense value has a time axis, the column whose sparse value gives the lengths."""
        return None


class IdWeightPair(NamedTuple):
    id_tensor: SparseTensor
    weight_tensor: SparseTensor | None


class CategoricalColumn(Column):
    # Only contrib's columns say how a linear model combines their ids.
    combiner: str | None = None

    @property
    @abc.abstractmethod
    def num_buckets(self) -> int: ...

    @property
    def _num_buckets(self) -> int:
        return self.num_buckets

    def _get_sparse_tensors(
        self, inputs: "Inputs", weight_collections: Any = None, trainable: Any = None
    ) -> IdWeightPair:
        return IdWeightPair(inputs.get(self), None)


class Inputs:
    """Gives a raw feature for a key, and a transformed one for a column. Each is built once."""

    def __init__(self, features: Mapping[Any, Any]) -> None:
        if not isinstance(features, Mapping):
            raise ValueError(f"features should be a dictionary of Tensors. Given: {type(features)}")
        self._features = features
        self._built: dict[Any, Any] = {}

    def get(self, key: Any) -> Any:
        if key not in self._built:
            if key in self._features:
                self._built[key] = _with_rank_two(self._features[key], key)
            elif isinstance(key, Column):
                self._built[key] = key._transform_feature(self)
            else:
                near = did_you_mean(str(key), [str(each) for each in self._features])
                raise ValueError(f"Feature {key} is not in features dictionary.{near}")
        return self._built[key]


def _with_rank_two(value: Any, key: Any) -> Any:
    if hasattr(value, "dense_shape"):
        value = SparseTensor.from_value(value)
        return ops.sparse_expand_dims(value, -1) if value.shape.rank == 1 else value
    value = convert_to_tensor(value)
    if value.shape.rank == 0:
        raise ValueError(f"Feature (key: {key}) cannot have rank 0: it needs a batch axis.")
    if value.shape.rank is None:
        missing = ops.ones([ops.maximum(2 - ops.rank(value), 0)], dtypes.int32)
        return ops.reshape(value, ops.concat([ops.shape(value), missing], 0))
    return ops.expand_dims(value, -1) if value.shape.rank == 1 else value


def as_sparse(value: Any) -> SparseTensor:
    """A dense feature marks what is absent with "", -1, or a floating zero."""
    if isinstance(value, SparseTensor):
        return value
    absent = "" if value.dtype == dtypes.string else -1 if value.dtype.is_integer else 0
    indices = ops.where(ops.not_equal(value, absent))
    sizes = ops.shape(value, out_type=dtypes.int64)
    return SparseTensor(indices, ops.gather_nd(value, indices), sizes)


def with_values(sparse: SparseTensor, values: Tensor) -> SparseTensor:
    return SparseTensor(sparse.indices, values, sparse.dense_shape)


def in_name_order(columns: Any) -> list[Any]:
    if isinstance(columns, Mapping):
        raise ValueError("Expected feature_columns to be iterable, found dict.")
    by_name: dict[str, Column] = {}
    for column in [columns] if isinstance(columns, Column) else columns:
        if not isinstance(column, Column):
            raise ValueError(
                f"Items of feature_columns must be a FeatureColumn. Given {type(column)}: {column}."
            )
        if column.name in by_name:
            raise ValueError(
                f"Duplicate feature column name found for columns: {column} and "
                f"{by_name[column.name]}. Give one of them its own key in the features dict."
            )
        by_name[column.name] = column
    if not by_name:
        raise ValueError("feature_columns must not be empty.")
    return [by_name[name] for name in sorted(by_name)]


def make_parse_example_spec(feature_columns: Iterable[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for column in feature_columns:
        if not isinstance(column, Column):
            raise ValueError(f"All feature_columns must be FeatureColumns. Given: {column}")
        for key, feature in column.parse_example_spec.items():
            if found.setdefault(key, feature) != feature:
                raise ValueError(
                    f"feature_columns contain different parse_spec for key {key}. Given {feature} "
                    f"and {found[key]}"
                )
    return found


def check_key(key: Any) -> None:
    if not isinstance(key, str):
        raise ValueError(f"key must be a string. Got: {type(key)}. Given key: {key}.")
