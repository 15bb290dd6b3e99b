"""Describing the features of Examples, and building the ops that parse them."""

from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import (
    SparseTensor,
    Tensor,
    TensorLike,
    TensorShape,
    convert_to_tensor,
    name_scope,
)
from evergraph.ops.parsing import example_ops

__all__ = [
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "SparseFeature",
    "VarLenFeature",
    "parse_example",
    "parse_sequence_example",
    "parse_single_example",
    "parse_single_sequence_example",
]


class FixedLenFeature(NamedTuple):
    """A feature of one shape, which an Example may lack only if there is a default."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """A feature of any length, which is parsed into a SparseTensor."""

    dtype: Any


class SparseFeature(NamedTuple):
    index_key: Any
    value_key: Any
    dtype: Any
    size: Any
    already_sorted: bool = False


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _stored_type(key: str, feature: Any) -> dtypes.DType:
    if feature.dtype is None:
        raise ValueError(f"Missing type for feature {key}.")
    dtype = dtypes.as_dtype(feature.dtype)
    if dtype not in example_ops.KINDS:
        raise TypeError(
            f"Feature {key} has DataType {dtype.name} not in list of allowed values: float32, "
            "int64, string. Parse it as one of those, then use tf.cast."
        )
    return dtype


class _Request:
    """The features wanted from one map of a proto, as the ops want them described."""

    def __init__(self, features: Any, *allowed: type) -> None:
        self.features = features = features or {}
        self.sparse: dict[str, dtypes.DType] = {}
        self.dense: dict[str, dtypes.DType] = {}
        self.shapes: list[TensorShape] = []
        for key, feature in sorted(features.items()):
            if not isinstance(feature, allowed):
                kinds = ", ".join(kind.__name__ for kind in allowed)
                raise ValueError(f"Invalid feature {key}:{feature}. Here it is one of {kinds}.")
            dtype = _stored_type(key, feature)
            if isinstance(feature, VarLenFeature):
                self.sparse[key] = dtype
            elif isinstance(feature, SparseFeature):
                self.sparse |= dict.fromkeys(_listed(feature.index_key), dtypes.int64)
                self.sparse[feature.value_key] = dtype
            else:
                shape = TensorShape(features[key].shape)
                if not shape.is_fully_defined():
                    raise ValueError(
                        f"All dimensions of shape for feature {key} need to be known but received "
                        f"{shape}. Consider using FixedLenSequenceFeature."
                    )
                self.dense[key] = dtype
                self.shapes.append(shape)

    def defaults(self) -> list[Tensor]:
        """Also gives each feature that is padded its leading axis."""
        tensors = []
        for place, (key, dtype) in enumerate(self.dense.items()):
            feature = self.features[key]
            value, shape = feature.default_value, self.shapes[place]
            if isinstance(feature, FixedLenSequenceFeature):
                if not feature.allow_missing:
                    raise ValueError(
                        "Unsupported: FixedLenSequenceFeature requires allow_missing to be True."
                    )
                self.shapes[place], shape = TensorShape([None]).concatenate(shape), TensorShape([])
                value = ("" if dtype is dtypes.string else 0) if value is None else value
            if value is None:
                tensors.append(ops.constant([], dtype))
            else:
                tensors.append(ops.reshape(convert_to_tensor(value, dtype), shape.as_list()))
        return tensors

    def results(self, indices: Any, values: Any, shapes: Any, dense: Any) -> dict[str, Any]:
        found = dict(zip(self.sparse, map(SparseTensor, indices, values, shapes)))
        found |= dict(zip(self.dense, dense))
        merged = {
            key: ops.sparse_merge(
                [found[name] for name in _listed(feature.index_key)],
                found[feature.value_key],
                _listed(feature.size),
                already_sorted=feature.already_sorted,
            )
            for key, feature in self.features.items()
            if isinstance(feature, SparseFeature)
        }
        return {key: value for key, value in (found | merged).items() if key in self.features}


def _example_request(features: Any) -> _Request:
    if not features:
        raise ValueError(f"Missing features: got {features}.")
    return _Request(
        features, FixedLenFeature, VarLenFeature, FixedLenSequenceFeature, SparseFeature
    )


def parse_example(
    serialized: Any, features: Any, name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """A dict of the tensors that `features` describes, from a vector of serialized Examples."""
    with name_scope(name, "ParseExample", [serialized]):
        request = _example_request(features)
        parts = example_ops.PARSE_EXAMPLE(
            serialized,
            [] if example_names is None else example_names,
            list(request.sparse),
            list(request.dense),
            request.defaults(),
            sparse_types=request.sparse.values(),
            dense_shapes=request.shapes,
        )
        return request.results(*parts)


def parse_single_example(
    serialized: Any, features: Any, name: str | None = None, example_names: Any = None
) -> dict[str, Any]:
    """A dict of the tensors that `features` describes, from one serialized Example."""
    with name_scope(name, "ParseSingleExample", [serialized]):
        request = _example_request(features)
        parts = example_ops.PARSE_SINGLE_EXAMPLE(
            serialized,
            request.defaults(),
            num_sparse=len(request.sparse),
            sparse_keys=request.sparse,
            dense_keys=request.dense,
            sparse_types=request.sparse.values(),
            dense_shapes=request.shapes,
        )
        return request.results(*parts)


class _SequenceRequest:
    def __init__(self, context_features: Any, sequence_features: Any) -> None:
        if not (context_features or sequence_features):
            raise ValueError("Missing features.")
        self.context = context = _Request(context_features, FixedLenFeature, VarLenFeature)
        self.lists = lists = _Request(sequence_features, FixedLenSequenceFeature, VarLenFeature)
        self.optional = [key for key in lists.dense if lists.features[key].allow_missing]
        self.keys = [list(k) for k in (context.sparse, context.dense, lists.sparse, lists.dense)]
        self.attrs: dict[str, Any] = {
            **{f"N{group}": len(keys) for group, keys in zip(example_ops.GROUPS, self.keys)},
            "context_sparse_types": context.sparse.values(),
            "context_dense_shapes": context.shapes,
            "feature_list_sparse_types": lists.sparse.values(),
            "feature_list_dense_types": lists.dense.values(),
            "feature_list_dense_shapes": lists.shapes,
        }


def parse_single_sequence_example(
    serialized: TensorLike,
    context_features: Any = None,
    sequence_features: Any = None,
    example_name: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    with name_scope(name, "ParseSingleSequenceExample", [serialized]):
        request = _SequenceRequest(context_features, sequence_features)
        parts = example_ops.PARSE_SINGLE_SEQUENCE(
            serialized,
            request.optional,
            *request.keys,
            request.context.defaults(),
            "" if example_name is None else example_name,
            **request.attrs,
        )
        return request.context.results(*parts[:4]), request.lists.results(*parts[4:])


def parse_sequence_example(
    serialized: TensorLike,
    context_features: Any = None,
    sequence_features: Any = None,
    example_names: Any = None,
    name: str | None = None,
) -> tuple[dict[str, Any], ...]:
    with name_scope(name, "ParseSequenceExample", [serialized]):
        request = _SequenceRequest(context_features, sequence_features)
        keys: dict[str, Any] = {f"{g}_keys": k for g, k in zip(example_ops.GROUPS, request.keys)}
        parts = example_ops.PARSE_SEQUENCES(
            serialized,
            [] if example_names is None else example_names,
            request.context.defaults(),
            feature_list_dense_missing_assumed_empty=request.optional,
            **keys,
            **request.attrs,
        )
        lengths = dict(zip(request.lists.dense, parts[8]))
        return request.context.results(*parts[:4]), request.lists.results(*parts[4:8]), lengths
