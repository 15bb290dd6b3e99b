"""tf.data.Iterator, and the optional values that it can give."""

from typing import Any

from evergraph.base import dtypes, nest
from evergraph.base.messages import notice
from evergraph.data import specs
from evergraph.graph import (
    Factory,
    Operation,
    Tensor,
    add_to_collection,
    convert_to_tensor,
    get_default_graph,
)
from evergraph.graphdef.frames import inputs_first
from evergraph.ops.datasets import iterators as iterator_ops
from evergraph.saving.saveables import SaveableObject, SaveSpec

_MANY_GET_NEXT_CALLS = 32


class Iterator(specs.Described):
    """A place in a dataset, which each session keeps for itself."""

    def __init__(
        self,
        iterator_resource: Tensor,
        initializer: Operation | None,
        output_types: Any,
        output_shapes: Any = None,
        output_classes: Any = None,
    ) -> None:
        self._iterator_resource, self._initializer = iterator_resource, initializer
        self.element_spec = specs.from_legacy(output_types, output_shapes, output_classes)
        # Made now, so that it can be asked for once the graph is finalized.
        self._string_handle = iterator_ops.TO_STRING_HANDLE(iterator_resource)
        self._get_next_calls = 0
        add_to_collection("iterators", iterator_resource)

    @staticmethod
    def from_structure(
        output_types: Any,
        output_shapes: Any = None,
        shared_name: str | None = None,
        output_classes: Any = None,
    ) -> "Iterator":
        spec = specs.from_legacy(output_types, output_shapes, output_classes)
        handle = iterator_ops.ITERATOR(shared_name=shared_name, **specs.described(spec))
        return Iterator(handle, None, spec)

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> "Iterator":
        spec = specs.from_legacy(output_types, output_shapes, output_classes)
        text = convert_to_tensor(string_handle, dtypes.string)
        return Iterator(iterator_ops.FROM_STRING_HANDLE(text, **specs.described(spec)), None, spec)

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError(
                "Iterator does not have an initializer. A one-shot iterator needs none, and one "
                "made from a structure gets one from `make_initializer(dataset)`."
            )
        return self._initializer

    def make_initializer(self, dataset: Any, name: str | None = None) -> Operation:
        nest.assert_same_structure(self.element_spec, dataset.element_spec)
        for own, given in zip(nest.flatten(self.element_spec), nest.flatten(dataset.element_spec)):
            if type(own) is not type(given):
                wanted, found = f"classes {self.output_classes}", dataset.output_classes
            elif own.dtype != given.dtype:
                wanted, found = f"types {self.output_types}", dataset.output_types
            elif not own.shape.is_compatible_with(given.shape):
                wanted, found = (
                    f"shapes compatible with {self.output_shapes}",
                    dataset.output_shapes,
                )
            else:
                continue
            raise TypeError(f"Expected output {wanted} but got dataset with {found}.")
        return iterator_ops.MAKE_ITERATOR(
            dataset._variant_tensor, self._iterator_resource, name=name or "make_initializer"
        )

    def get_next(self, name: str | None = None) -> Any:
        self._get_next_calls += 1
        if self._get_next_calls == _MANY_GET_NEXT_CALLS:
            notice(
                "`iterator.get_next()` has been called many times, and each call adds ops. Call "
                "it once, before the loop, and run what it gave."
            )
        described = specs.described(self.element_spec)
        op = iterator_ops.GET_NEXT.build(self._iterator_resource, name=name, **described)
        with op.graph.as_default():
            return specs.from_tensors(self.element_spec, op.outputs)

    def string_handle(self, name: str | None = None) -> Tensor:
        if name is None:
            return self._string_handle
        return iterator_ops.TO_STRING_HANDLE(self._iterator_resource, name=name)


def _variant_here(dataset: Any) -> Tensor:
    if not hasattr(dataset, "_variant_tensor"):
        raise TypeError(f"An iterator is made of a tf.data.Dataset, not of {dataset!r}.")
    if dataset._variant_tensor.graph is not get_default_graph():
        raise ValueError(
            "The graph of the iterator is different from the graph that the Dataset was created "
            "in. With an Estimator, build the whole dataset inside `input_fn`."
        )
    return dataset._variant_tensor


def make_initializable_iterator(dataset: Any, shared_name: str | None = None) -> Iterator:
    variant, spec = _variant_here(dataset), dataset.element_spec
    handle = iterator_ops.ITERATOR(shared_name=shared_name, **specs.described(spec))
    return Iterator(handle, iterator_ops.MAKE_ITERATOR(variant, handle), spec)


def _uncapturable(op: Operation) -> str | None:
    if op.definition.type == "VariableV2" or any(t.dtype is dtypes.resource for t in op.outputs):
        return "a stateful node"
    if op.type == "Placeholder":
        return "a placeholder"
    is_bound = op.block is not None and (op.blocks or op.type == "BlockParameter")
    return "a part of a cond or loop" if is_bound else None


def _standing_alone(variant: Tensor) -> Tensor:
    """The dataset as a run can make it with nothing fed, outside any cond that it was built in."""
    graph, copies = variant.graph, dict[Operation, Operation]()

    def copied(tensor: Tensor) -> Tensor:
        return copies.get(tensor.op, tensor.op).outputs[tensor.value_index]

    def needs(op: Operation) -> list[Operation]:
        return [each.op for each in op.inputs] + (op.control_inputs if op.block else [])

    for op in inputs_first([variant.op], needs):
        if kind := _uncapturable(op):
            raise ValueError(
                f"Failed to create a one-shot iterator for a dataset. Cannot capture {kind} "
                f"(name:{op.name}, type:{op.type}) by value. Use "
                "`Dataset.make_initializable_iterator()` instead, and run its initializer. That "
                f"op was built at:\n{op.call_site}"
            )
        if op.block is not None:
            after = tuple(copies.get(each, each) for each in op.control_inputs)
            with graph.state.changed(block=None, control_inputs=after):
                inputs = list(map(copied, op.inputs))
                copies[op] = graph.add_op(op.definition, inputs, dict(op.attrs), op.type)
    return copied(variant)


def make_one_shot_iterator(dataset: Any) -> Iterator:
    variant, spec = _standing_alone(_variant_here(dataset)), dataset.element_spec
    with variant.graph.name_scope(None):
        factory = Factory(variant.graph.unique_name("_make_dataset"), None)
    factory.results = [variant]
    handle = iterator_ops.ONE_SHOT(dataset_factory=factory, **specs.described(spec))
    return Iterator(handle, None, spec)


class Optional:
    """An element, or none: a run tells which."""

    def __init__(self, variant_tensor: Tensor, value_structure: Any) -> None:
        self._variant_tensor, self.value_structure = variant_tensor, value_structure

    _type_spec = property(lambda self: OptionalSpec(self.value_structure))

    @staticmethod
    def from_value(value: Any) -> "Optional":
        spec, tensors = specs.to_tensors(specs.normalized(value))
        return Optional(iterator_ops.OPTIONAL_FROM_VALUE(tensors), spec)

    @staticmethod
    def none_from_structure(value_structure: Any) -> "Optional":
        return Optional(iterator_ops.OPTIONAL_NONE(), value_structure)

    def has_value(self, name: str | None = None) -> Tensor:
        return iterator_ops.OPTIONAL_HAS_VALUE(self._variant_tensor, name=name)

    def get_value(self, name: str | None = None) -> Any:
        described = specs.described(self.value_structure)
        tensors = iterator_ops.OPTIONAL_GET_VALUE(self._variant_tensor, name=name, **described)
        return specs.from_tensors(self.value_structure, tensors)


class OptionalSpec(specs.HolderSpec):
    value_type = Optional


def get_next_as_optional(iterator: Iterator) -> Optional:
    described = specs.described(iterator.element_spec)
    variant = iterator_ops.GET_NEXT_AS_OPTIONAL(iterator._iterator_resource, **described)
    return Optional(variant, iterator.element_spec)


class _SavedIterator(SaveableObject):
    def restore(self, restored_tensors: Any, restored_shapes: Any) -> Operation:
        return iterator_ops.SEEK(self.op, restored_tensors[0])


def saveable_of(handle: Tensor) -> SaveableObject:
    position = SaveSpec(iterator_ops.TELL(handle), "", f"{handle.name}_STATE")
    return _SavedIterator(handle, [position], handle.name)


def make_saveable_from_iterator(iterator: Iterator) -> SaveableObject:
    return saveable_of(iterator._iterator_resource)
