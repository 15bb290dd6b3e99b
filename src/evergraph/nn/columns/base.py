"""What every feature column is, and the cache through which columns read their inputs."""

import abc
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes
from evergraph.base.messages import did_you_mean
from evergraph.graph import SparseTensor, Tensor, TensorShape, convert_to_tensor
from evergraph.nn.columns import configs


def scope_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.\-/]", "_", name)


def _with_state(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, transformation_cache, state_manager: function(self, transformation_cache)


def _without_state(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, inputs, *args, **kwargs: function(self, inputs, inputs.state_manager)


_PROPERTIES = "parse_example_spec", "variable_shape", "num_buckets"
_METHODS = "transform_feature", "get_dense_tensor", "get_sparse_tensors"


class Column(abc.ABC):
    """Programs define columns of their own in two ways, as TensorFlow had two: `_num_buckets` or
    `num_buckets`, and so on. A class that has a member in one form is given the other."""

    def __init_subclass__(cls) -> None:
        own = dict(vars(cls))
        for name in _PROPERTIES + _METHODS:
            for given, other, adapt in (
                (f"_{name}", name, _with_state),
                (name, f"_{name}", _without_state),
            ):
                if given in own and other not in own:
                    is_kept = name in _PROPERTIES or hasattr(own[given], "__isabstractmethod__")
                    setattr(cls, other, own[given] if is_kept else adapt(own[given]))

    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @property
    @abc.abstractmethod
    def parse_example_spec(self) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _transform_feature(self, inputs: "Inputs") -> Any: ...

    @property
    def _var_scope_name(self) -> str:
        return scope_name(self.name)

    config = property(lambda self: self.parse_example_spec)  # contrib's name.

    def __lt__(self, other: Any) -> bool:
        return str(self) < str(other)

    def __gt__(self, other: Any) -> bool:
        return str(self) > str(other)


class AnyDenseColumn(Column):
    @property
    @abc.abstractmethod
    def variable_shape(self) -> TensorShape:
        """The shape of one example's value."""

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


class AnyCategoricalColumn(Column):
    IdWeightPair: Any = IdWeightPair
    # Only contrib's columns say how a linear model combines their ids.
    combiner: str | None = None
    length = property(lambda self: self.num_buckets)  # contrib's name.

    @property
    @abc.abstractmethod
    def num_buckets(self) -> int: ...

    def _get_sparse_tensors(
        self, inputs: "Inputs", weight_collections: Any = None, trainable: Any = None
    ) -> Any:
        return IdWeightPair(inputs.get(self), None)


class FeatureColumn(Column):
    """The second form. Its classes are distinct, since a column may derive from both."""

    _is_v2_column = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("evergraph."):
            configs.KINDS[cls.__name__] = cls

    def create_state(self, state_manager: Any) -> None:
        """Makes the column's variables, when a layer is built."""

    @property
    def parents(self) -> list[Any]:
        """The columns and the keys of the features that it reads."""
        return configs.parents(self)

    def _get_config(self) -> dict[str, Any]:
        return configs.config_of(self)

    @classmethod
    def _from_config(
        cls, config: dict[str, Any], custom_objects: Any = None, columns_by_name: Any = None
    ) -> Any:
        return configs.from_config(cls, config, custom_objects, columns_by_name)


class DenseColumn(FeatureColumn, AnyDenseColumn):
    pass


class CategoricalColumn(FeatureColumn, AnyCategoricalColumn):
    pass


def _first_form(kind: Any) -> Any:
    """A base that may stand before or after the second form's. Any such column is an instance."""

    def counts(cls: type, other: type) -> Any:
        return (cls is form and kind in other.__mro__) or NotImplemented

    form = type(kind)(f"_{kind.__name__}", (kind,), {"__subclasshook__": classmethod(counts)})
    return form


OldColumn, OldDenseColumn, OldCategoricalColumn = map(
    _first_form, (Column, AnyDenseColumn, AnyCategoricalColumn)
)


class Inputs:
    """Gives a raw feature for a key, and a transformed one for a column. Each is built once."""

    def __init__(self, features: Mapping[Any, Any], state_manager: Any = None) -> None:
        if not isinstance(features, Mapping):
            raise ValueError(f"features should be a dictionary of Tensors. Given: {type(features)}")
        self._features, self.state_manager = features, state_manager
        self._built: dict[Any, Any] = {}

    def get(self, key: Any, state_manager: Any = None) -> Any:
        self.state_manager = state_manager or self.state_manager
        if key not in self._built:
            if key in self._features:
                self._built[key] = _with_rank_two(self._features[key], key)
            elif isinstance(key, Column):
                if (transformed := key._transform_feature(self)) is None:
                    raise ValueError(f"Column {key.name} is not supported: it gave no value.")
                self._built[key] = transformed
            elif not isinstance(key, str):
                raise TypeError(f"A key must be a feature's name or a FeatureColumn, not {key!r}.")
            else:
                near = did_you_mean(str(key), [str(each) for each in self._features])
                raise ValueError(f"Feature {key} is not in features dictionary.{near}")
        return self._built[key]


def _with_rank_two(value: Any, key: Any) -> Any:
    if hasattr(value, "dense_shape"):
        value = SparseTensor.from_value(value)
        if value.shape.rank is None:
            return ops.sparse_reshape(value, _two_sizes_at_least(value.dense_shape))
        return ops.sparse_expand_dims(value, -1) if value.shape.rank == 1 else value
    value = convert_to_tensor(value)
    problem = f"Feature (key: {key}) cannot have rank 0: it needs a batch axis."
    if value.shape.rank == 0:
        raise ValueError(problem)
    if value.shape.rank is None:
        sizes = ops.with_dependencies(
            [ops.Assert(ops.rank(value) > 0, [problem])], ops.shape(value)
        )
        return ops.reshape(value, _two_sizes_at_least(sizes))
    return ops.expand_dims(value, -1) if value.shape.rank == 1 else value


def _two_sizes_at_least(sizes: Tensor) -> Tensor:
    return ops.concat([sizes, ops.ones([ops.maximum(2 - ops.size(sizes), 0)], sizes.dtype)], 0)


def transform_features(
    features: Any, feature_columns: Any, state_manager: Any = None
) -> dict[Any, Any]:
    inputs = Inputs(features, state_manager)
    return {column: inputs.get(column) for column in in_name_order(feature_columns)}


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
                f"Items of feature_columns must be a _FeatureColumn. Given {type(column)}: {column}"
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
            raise ValueError(
                f"All feature_columns must be _FeatureColumn instances. Given: {column}"
            )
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
