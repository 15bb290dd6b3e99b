"""What a dataset's elements look like, and how each part travels as one tensor.

Tuples and dicts give an element its structure. A list is not structure: it becomes a tensor.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.base.dtypes import DType
from evergraph.graph import (
    SparseTensor,
    SparseTensorValue,
    Tensor,
    TensorShape,
    convert_to_tensor,
    convert_to_tensor_or_sparse_tensor,
)


class Spec:
    """One part of an element. Unless it is a tensor, it travels as a variant."""

    value_type: Any
    dtype: Any
    shape: TensorShape
    flat_dtype: DType = dtypes.variant

    @property
    def flat_shape(self) -> TensorShape:
        return TensorShape([])

    def to_tensor(self, value: Any) -> Tensor:
        return value._variant_tensor

    def to_value(self, tensor: Tensor) -> Any:
        raise NotImplementedError

    def with_shape(self, shape: Any) -> "Spec":
        raise TypeError(f"Elements that hold a {self.value_type.__name__} cannot be batched.")

    def _traits(self) -> tuple[Any, ...]:
        return self.shape.sizes, self.dtype

    def is_compatible_with(self, other: Any) -> bool:
        other = other if isinstance(other, Spec) else spec_of(other)
        is_alike = type(other) is type(self) and other.dtype == self.dtype
        return is_alike and self.shape.is_compatible_with(other.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._traits() == other._traits()

    def __hash__(self) -> int:
        return hash(self.shape.sizes)


class TensorSpec(Spec):
    value_type = Tensor

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.shape, self.name = TensorShape(shape), name
        self.dtype = self.flat_dtype = dtypes.as_dtype(dtype).base_dtype

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> "TensorSpec":
        return cls(tensor.shape, tensor.dtype, name or tensor.op.name)

    @classmethod
    def from_spec(cls, spec: "TensorSpec", name: str | None = None) -> "TensorSpec":
        return cls(spec.shape, spec.dtype, name or spec.name)

    @property
    def flat_shape(self) -> TensorShape:
        return self.shape

    def to_tensor(self, value: Any) -> Tensor:
        return value

    def to_value(self, tensor: Tensor) -> Tensor:
        tensor.set_shape(self.shape)
        return tensor

    def with_shape(self, shape: Any) -> "TensorSpec":
        return TensorSpec(shape, self.dtype)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"


class SparseTensorSpec(Spec):
    value_type = SparseTensor

    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.shape, self.dtype = TensorShape(shape), dtypes.as_dtype(dtype).base_dtype

    @property
    def flat_shape(self) -> TensorShape:
        # Batching stacks the boxes, so their own shape does not follow from this one.
        return TensorShape(None)

    def to_tensor(self, value: Any) -> Tensor:
        return ops.serialize_sparse(value, out_type=dtypes.variant)

    def to_value(self, tensor: Tensor) -> SparseTensor:
        return ops.deserialize_sparse(tensor, self.dtype, self.shape.rank)

    def with_shape(self, shape: Any) -> "SparseTensorSpec":
        return SparseTensorSpec(shape, self.dtype)

    def __repr__(self) -> str:
        return f"SparseTensorSpec({self.shape!r}, {self.dtype!r})"


class TensorArraySpec(Spec):
    value_type = ops.TensorArray

    def __init__(
        self, element_shape: Any = None, dtype: Any = dtypes.float32, dynamic_size: bool = False,
        infer_shape: bool = True,
    ) -> None:  # fmt: skip
        self.shape, self.dtype = TensorShape([]), dtypes.as_dtype(dtype)
        self._options = {
            "element_shape": element_shape,
            "dynamic_size": dynamic_size,
            "infer_shape": infer_shape,
        }

    def to_tensor(self, value: Any) -> Tensor:
        return value.flow

    def to_value(self, tensor: Tensor) -> Any:
        return ops.TensorArray(self.dtype, flow=tensor, **self._options)


def TensorStructure(dtype: Any, shape: Any) -> Spec:
    return TensorSpec(shape, dtype)


def SparseTensorStructure(dtype: Any, shape: Any) -> Spec:
    return SparseTensorSpec(shape, dtype)


class HolderSpec(Spec):
    """For a dataset or an optional, which holds elements of its own."""

    def __init__(self, element_spec: Any) -> None:
        self.element_spec, self.shape = element_spec, TensorShape([])

    dtype = property(lambda self: self)

    def to_value(self, tensor: Tensor) -> Any:
        return self.value_type(tensor, self.element_spec)

    def _traits(self) -> tuple[Any, ...]:
        return (self.element_spec,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.element_spec!r})"


def type_spec_from_value(element: Any) -> Any:
    return nest.map_structure(spec_of, normalized(element))


def are_compatible(spec1: Any, spec2: Any) -> bool:
    try:
        nest.assert_same_structure(spec1, spec2)
    except (TypeError, ValueError):
        return False
    return all(a.is_compatible_with(b) for a, b in zip(nest.flatten(spec1), nest.flatten(spec2)))


def is_structure(value: Any) -> bool:
    return isinstance(value, tuple | Mapping) and not isinstance(value, SparseTensorValue)


def each_part(function: Callable[[Any], Any], value: Any) -> Any:
    if not is_structure(value):
        return function(value)
    parts = [value[key] for key in sorted(value)] if isinstance(value, Mapping) else value
    return nest.sequence_like(value, [each_part(function, part) for part in parts])


class _Stacked:
    """A list of datasets, as one part."""

    def __init__(self, items: list[Any]) -> None:
        specs = [each.element_spec for each in items]
        complaint = "The datasets of a list must have the same types"
        spec = functools.reduce(lambda a, b: widened(a, b, complaint), specs)
        self._type_spec = type(items[0]._type_spec)(spec, [len(items)])
        self._variant_tensor = ops.stack([each._variant_tensor for each in items])


def _converted(part: Any) -> Any:
    if isinstance(part, list) and part and all(hasattr(each, "flat_map") for each in part):
        return _Stacked(part)
    if hasattr(part, "_type_spec") or isinstance(part, ops.TensorArray):
        return part
    if isinstance(part, SparseTensor | SparseTensorValue):
        return convert_to_tensor_or_sparse_tensor(part)
    tensor = convert_to_tensor(part, name="component")
    return ops.identity(tensor) if tensor.dtype.is_ref else tensor


def normalized(element: Any) -> Any:
    """The element with every array and Python value made a tensor."""
    return each_part(_converted, element)


def spec_of(value: Any) -> Spec:
    if hasattr(value, "_type_spec"):
        return value._type_spec
    if isinstance(value, ops.TensorArray):
        return TensorArraySpec(
            value.element_shape, value.dtype, value.dynamic_size, value._infer_shape
        )
    kind = SparseTensorSpec if isinstance(value, SparseTensor) else TensorSpec
    return kind(value.shape, value.dtype)


def to_tensors(element: Any) -> tuple[Any, list[Tensor]]:
    """The specs of a normalized element, and one tensor for each of its parts."""
    specs = nest.map_structure(spec_of, element)
    return specs, [s.to_tensor(x) for s, x in zip(nest.flatten(specs), nest.flatten(element))]


def from_tensors(specs: Any, tensors: Sequence[Tensor]) -> Any:
    parts = [spec.to_value(tensor) for spec, tensor in zip(nest.flatten(specs), tensors)]
    return nest.pack_sequence_as(specs, parts)


def described(specs: Any) -> dict[str, Any]:
    """The attributes that tell an op what the elements are."""
    flat = nest.flatten(specs)
    return {
        "output_types": [spec.flat_dtype for spec in flat],
        "output_shapes": [spec.flat_shape for spec in flat],
    }


def batched(specs: Any, size: int | None) -> Any:
    return nest.map_structure(lambda s: s.with_shape(TensorShape([size]) + s.shape), specs)


def unbatched(specs: Any, complaint: str) -> Any:
    if any(spec.shape.rank == 0 for spec in nest.flatten(specs)):
        raise ValueError(complaint)
    return nest.map_structure(lambda spec: spec.with_shape(spec.shape[1:]), specs)


def parts_like(specs: Any, given: Any) -> list[Any]:
    """What `given` holds for each part of an element, such as a list for a shape."""
    return nest.flatten_up_to(specs, given, check_types=False)


def _tupled(types: Any) -> Any:
    return each_part(lambda part: _tupled(tuple(part)) if isinstance(part, list) else part, types)


def from_legacy(types: Any, shapes: Any = None, classes: Any = None) -> Any:
    """Specs for what `output_types`, `output_shapes` and `output_classes` describe."""
    types = _tupled(types)
    flat = nest.flatten(types)
    given = [[None] * len(flat) if x is None else parts_like(types, x) for x in (shapes, classes)]
    specs = [
        dtype
        if isinstance(dtype, Spec)
        else (SparseTensorSpec if kind is SparseTensor else TensorSpec)(shape, dtype)
        for dtype, shape, kind in zip(flat, *given)
    ]
    return nest.pack_sequence_as(types, specs)


def widened(first: Any, second: Any, complaint: str) -> Any:
    """Specs that cover both, which must have one structure and the same types."""
    try:
        nest.assert_same_structure(first, second)
    except ValueError as error:
        raise TypeError(f"{complaint}: {error}") from None
    specs = []
    for one, other in zip(nest.flatten(first), nest.flatten(second)):
        if type(one) is not type(other) or one.flat_dtype is not other.flat_dtype:
            raise TypeError(f"{complaint}: {first} and {second}")
        shape = one.shape.most_specific_compatible_shape(other.shape)
        specs.append(one if shape.sizes == one.shape.sizes else one.with_shape(shape))
    return nest.pack_sequence_as(first, specs)


class Described:
    """The older ways to ask what the elements are."""

    element_spec: Any

    @property
    def output_types(self) -> Any:
        return nest.map_structure(lambda spec: spec.dtype, self.element_spec)

    @property
    def output_shapes(self) -> Any:
        return nest.map_structure(lambda spec: spec.shape, self.element_spec)

    @property
    def output_classes(self) -> Any:
        return nest.map_structure(lambda spec: spec.value_type, self.element_spec)


def get_structure(dataset_or_iterator: Any) -> Any:
    if not isinstance(dataset_or_iterator, Described):
        raise TypeError(
            "`dataset_or_iterator` must be a Dataset or Iterator object, but got "
            f"{type(dataset_or_iterator)}."
        )
    return dataset_or_iterator.element_spec


def get_output_types(dataset_or_iterator: Any) -> Any:
    return dataset_or_iterator.output_types


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    return dataset_or_iterator.output_shapes


def get_output_classes(dataset_or_iterator: Any) -> Any:
    return dataset_or_iterator.output_classes
