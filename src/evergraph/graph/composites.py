"""Values made of several tensors: SparseTensor and IndexedSlices."""

from typing import TYPE_CHECKING, Any, NamedTuple

from evergraph.base import dtypes
from evergraph.graph.conversion import convert_to_tensor
from evergraph.graph.defaults import session_for
from evergraph.graph.scopes import name_scope
from evergraph.graph.shapes import TensorShape
from evergraph.graph.tensor import Tensor


class _SparseParts(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


class SparseTensorValue(_SparseParts):
    __slots__ = ()

    def __new__(cls, indices: Any, values: Any, dense_shape: Any = None, shape: Any = None) -> Any:
        if dense_shape is None and shape is None:
            raise TypeError("SparseTensorValue needs indices, values and a dense_shape.")
        return super().__new__(cls, indices, values, shape if dense_shape is None else dense_shape)

    @property
    def shape(self) -> Any:
        return self.dense_shape


class IndexedSlicesValue(NamedTuple):
    values: Any
    indices: Any
    dense_shape: Any


class CompositeTensor:
    """A value made of tensors, which `nest` takes apart when asked to expand composites."""

    _type_spec: Any

    def _components(self) -> Any:
        return self._type_spec._to_components(self)

    def _with_components(self, components: Any) -> Any:
        return self._type_spec._from_components(components)


class _Composite(CompositeTensor):
    indices: Any
    values: Tensor
    dense_shape: Any
    dtype = property(lambda self: self.values.dtype)
    op = property(lambda self: self.values.op)
    graph = property(lambda self: self.values.graph)

    def _components(self) -> dict[str, Any]:
        parts = {"indices": self.indices, "values": self.values, "dense_shape": self.dense_shape}
        return {name: part for name, part in parts.items() if part is not None}

    def _with_components(self, components: dict[str, Any]) -> Any:
        return type(self)(**components)

    def consumers(self) -> list[Any]:
        parts = (x for x in (self.indices, self.values, self.dense_shape) if x is not None)
        return list(dict.fromkeys(op for part in parts for op in part.consumers()))


class IndexedSlices(_Composite):
    """Some rows of a larger tensor, as the gradient of a gather is. Repeated rows add up."""

    def __init__(self, values: Any, indices: Any, dense_shape: Any = None) -> None:
        self.values = values
        self.indices = indices
        self.dense_shape = dense_shape

    name = property(lambda self: self.values.name)
    device = property(lambda self: self.values.device)

    def __neg__(self) -> "IndexedSlices":
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __str__(self) -> str:
        shape = "" if self.dense_shape is None else f", dense_shape={self.dense_shape}"
        return f"IndexedSlices(indices={self.indices}, values={self.values}{shape})"


class SparseTensor(_Composite):
    """The listed elements of a tensor that is otherwise zero. `ops/` attaches `get_shape`."""

    if TYPE_CHECKING:

        def get_shape(self) -> TensorShape: ...

    def __init__(
        self, indices: Any, values: Any, dense_shape: Any = None, shape: Any = None
    ) -> None:
        dense_shape = shape if dense_shape is None else dense_shape
        with name_scope(None, "SparseTensor", [indices, values, dense_shape]):
            self.indices = convert_to_tensor(indices, dtypes.int64, "indices")
            self.values = convert_to_tensor(values, name="values")
            self.dense_shape = convert_to_tensor(dense_shape, dtypes.int64, "dense_shape")
        count, rank = self.indices.shape.with_rank(2).as_list()
        self.values.shape.with_rank(1)[0].assert_is_compatible_with(count)
        self.dense_shape.shape.with_rank(1)[0].assert_is_compatible_with(rank)

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> "SparseTensor":
        value = sparse_tensor_value
        if not isinstance(value, SparseTensor | SparseTensorValue):
            raise TypeError(f"Neither a SparseTensor nor SparseTensorValue: {value}.")
        return cls(value.indices, value.values, value.dense_shape)

    def eval(self, feed_dict: Any = None, session: Any = None) -> SparseTensorValue:
        return session_for(self.values, session).run(self, feed_dict)

    def __str__(self) -> str:
        parts = f"indices={self.indices}, values={self.values}, dense_shape={self.dense_shape}"
        return f"SparseTensor({parts})"


def convert_to_tensor_or_sparse_tensor(
    value: Any, dtype: Any = None, name: str | None = None
) -> Any:
    if isinstance(value, SparseTensorValue):
        value = SparseTensor.from_value(value)
    return _kept_or_converted(SparseTensor, value, dtype, name)


def convert_to_tensor_or_indexed_slices(
    value: Any, dtype: Any = None, name: str | None = None
) -> Any:
    return _kept_or_converted(IndexedSlices, value, dtype, name)


def _kept_or_converted(kept: type[_Composite], value: Any, dtype: Any, name: str | None) -> Any:
    if not isinstance(value, kept):
        return convert_to_tensor(value, dtype, name)
    convert_to_tensor(value.values, dtype)
    return value
