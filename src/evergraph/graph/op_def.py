"""OpDef: an op type's signature, shape rule, kernel and gradient. Calling one builds an op."""

import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from evergraph.base.dtypes import DType
from evergraph.formats import protos
from evergraph.graph import attrs as attr, signatures
from evergraph.graph.attrs import REQUIRED, Attr
from evergraph.graph.conversion import convert_to_tensor, graph_of, has_dtype
from evergraph.graph.operation import Operation
from evergraph.graph.overloading import ELEMENTWISE_TYPES, OVERLOADS, is_overloaded
from evergraph.graph.registry import GRADIENTS, OP_DEFS
from evergraph.graph.shapes import TensorShape, as_shape
from evergraph.graph.signatures import Argument
from evergraph.graph.tensor import Tensor

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


class Effect(enum.Enum):
    """What an op does besides computing its outputs from its inputs."""

    NONE = enum.auto()
    # Draws random numbers, writes a variable, touches a resource or a file: never folded or merged.
    STATE = enum.auto()
    # May wait for another thread or run the user's Python, so reads after it are made afresh.
    WAITS = enum.auto()
    # Waits too, but for room: an op of the same run may be the one that makes it.
    OFFERS = enum.auto()


class OpDef:
    """Defines an op type; docs/architecture.md explains the signature and the options."""

    def __init__(
        self,
        signature: str,
        /,
        *,
        effect: Effect = Effect.NONE,
        on_host: bool = False,
        moves_data: bool = False,
        formula: bool = False,
        traceable: bool = False,
        forwards: bool = False,
        reads_shapes: bool = False,
        trains: bool = False,
        **attrs: Attr,
    ) -> None:
        self.type, self.inputs, self.outputs = signatures.parse(signature)
        self.takes_refs = any(argument.is_ref for argument in self.inputs)
        self.effect = Effect.STATE if self.takes_refs and effect is Effect.NONE else effect
        self.on_host = on_host
        self.moves_data = moves_data
        self.formula = formula
        self.forwards, self.reads_shapes, self.trains = forwards, reads_shapes, trains
        self.traceable = traceable or formula or forwards or reads_shapes
        self.attrs: dict[str, Attr] = {}
        for argument in self.inputs + self.outputs:
            implied = (argument.type_attr, argument.count_attr, argument.types_attr)
            for name, kind in zip(implied, (attr.TYPE, attr.INT, attr.TYPES)):
                if name:
                    self.attrs[name] = kind
        # Declared ones keep the order given, which is that of `raw_ops`' arguments.
        self.attrs = {name: kind for name, kind in self.attrs.items() if name not in attrs} | attrs
        self.shape_rule: Callable[..., Any] | None = None
        self.kernel_function: Callable[..., Any] | None = None
        self.has_list_input = any(argument.is_list for argument in self.inputs)
        self.has_one_output = len(self.outputs) == 1 and not self.outputs[0].is_list
        self._register()

    def _register(self) -> None:
        if OP_DEFS.setdefault(self.type, self) is not self:
            raise ValueError(f"Op type {self.type} is defined twice")

    def shape(self, rule: Decorated) -> Decorated:
        self.shape_rule = rule
        return rule

    def kernel(self, function: Decorated) -> Decorated:
        self.kernel_function = function
        return function

    def gradient(self, function: Decorated) -> Decorated:
        GRADIENTS[self.type] = function
        return function

    def no_gradient(self) -> None:
        """Gradients stop here quietly. Without this or a gradient, reaching the op is an error."""
        GRADIENTS[self.type] = None

    def __call__(self, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
        """Builds the op. Gives its tensor, its list, a tuple of those, or the op if it has none."""
        try:
            op = self.build(*inputs, name=name, **attrs)
        except TypeError:
            if not ((self.formula or self.type in ELEMENTWISE_TYPES) and is_overloaded(inputs)):
                raise
            return OVERLOADS["elementwise"](self, *inputs, name=name, **attrs)
        if self.has_one_output:
            return op.outputs[0]
        results = self._grouped(self.outputs, op.attrs, op.outputs)
        return op if not results else results[0] if len(results) == 1 else tuple(results)

    def build(self, *inputs: Any, name: str | None = None, **given: Any) -> Operation:
        if len(inputs) != len(self.inputs):
            raise TypeError(f"'{self.type}' takes {len(self.inputs)} inputs, not {len(inputs)}")
        attrs = {key: self._attr(key, value) for key, value in given.items() if value is not None}
        graph = graph_of(inputs)
        with graph.op_scope(name or self.type) as scope:
            tensors: list[Tensor] = []
            for argument, value in zip(self.inputs, inputs):
                tensors += self._convert(argument, value, attrs)
            self.fill_defaults(attrs)
            if not self.takes_refs:
                return graph.add_op(self, tensors, attrs, scope)
            with graph.colocate_with(tensors[0]):
                return graph.add_op(self, tensors, attrs, scope)

    def _attr(self, name: str, value: Any) -> Any:
        if name in self.attrs:
            return self.attrs[name].convert(value, name, self.type)
        if not name.startswith("_"):
            raise TypeError(f"'{self.type}' has no attribute '{name}'")
        return value

    def fill_defaults(self, attrs: dict[str, Any]) -> None:
        for name, kind in self.attrs.items():
            if name not in attrs:
                if kind.default is REQUIRED:
                    raise TypeError(f"No argument for attr '{name}' of '{self.type}' Op")
                attrs[name] = kind.default

    def _convert(self, argument: Argument, value: Any, attrs: dict[str, Any]) -> list[Tensor]:
        """The tensors for one input. Fills in the attributes that they imply."""
        if not argument.is_list:
            return [self._convert_one(argument, value, attrs, argument.name)]
        if isinstance(value, Tensor) or not hasattr(value, "__iter__"):
            raise TypeError(
                f"Expected list for '{argument.name}' argument to '{self.type}' Op, not {value}."
            )
        items = [(f"{argument.name}_{index}", item) for index, item in enumerate(value)]
        if argument.types_attr:
            types = attrs.get(argument.types_attr, [None] * len(items))
            if len(types) != len(items):
                raise ValueError(f"'{self.type}' wants {len(types)} tensors, not {len(items)}.")
            tensors = [convert_to_tensor(x, dtype, name) for (name, x), dtype in zip(items, types)]
            attrs[argument.types_attr] = [tensor.dtype.base_dtype for tensor in tensors]
            return tensors
        if attrs.setdefault(str(argument.count_attr), len(items)) != len(items):
            raise ValueError(f"The lists given to '{self.type}' Op must have the same length.")
        typed = {item.dtype.base_dtype for _, item in items if has_dtype(item)}
        if len(typed) > 1:
            names = ", ".join(item.dtype.base_dtype.name for _, item in items if has_dtype(item))
            raise TypeError(
                f"Tensors in list passed to '{argument.name}' of '{self.type}' Op have types "
                f"[{names}] that don't all match."
            )
        if typed and argument.type_attr:
            attrs.setdefault(argument.type_attr, typed.pop())
        return [self._convert_one(argument, item, attrs, name) for name, item in items]

    def _convert_one(
        self, argument: Argument, value: Any, attrs: dict[str, Any], name: str
    ) -> Tensor:
        wanted: DType | None = (
            attrs.get(argument.type_attr) if argument.type_attr else argument.dtype
        )
        if wanted is not None and has_dtype(value) and value.dtype.base_dtype is not wanted:
            raise self._mismatch(argument, value.dtype.base_dtype, wanted)
        kind = self.attrs.get(argument.type_attr or "")
        preferred = None if kind is None or kind.default is REQUIRED else kind.default
        if value is None:
            raise ValueError(
                f"Tried to convert '{argument.name}' of '{self.type}' Op to a tensor and failed. "
                "Error: None values not supported."
            )
        tensor = convert_to_tensor(value, wanted, name, preferred, as_ref=argument.is_ref)
        if argument.is_ref and not tensor.dtype.is_ref:
            raise TypeError(
                f"'{self.type}' Op requires that input '{argument.name}' be a mutable tensor "
                "(e.g.: a tf.Variable)"
            )
        if kind is not None and argument.type_attr:
            attrs[argument.type_attr] = tensor.dtype.base_dtype
            kind.check(tensor.dtype.base_dtype, argument.name, self.type)
        return tensor

    def _mismatch(self, argument: Argument, found: DType, wanted: DType) -> TypeError:
        first = next(other for other in self.inputs if other.type_attr == argument.type_attr)
        if argument.type_attr and first is not argument:
            expectation = f"type {wanted.name} of argument '{first.name}'"
        else:
            expectation = f"expected type of {wanted.name}"
        return TypeError(
            f"Input '{argument.name}' of '{self.type}' Op has type {found.name} that does not "
            f"match {expectation}. Convert one with tf.cast; a plain 1 is int32, and 1.0 float32."
        )

    def output_types(self, attrs: dict[str, Any]) -> list[DType]:
        return [dtype for argument in self.outputs for dtype in argument.types(attrs)]

    def input_arguments(self, attrs: dict[str, Any]) -> list[Argument]:
        """The argument that each input tensor belongs to."""
        if not self.has_list_input:
            return self.inputs
        return [argument for argument in self.inputs for _ in argument.types(attrs)]

    def group_inputs(self, attrs: dict[str, Any], flat: Sequence[Any]) -> Sequence[Any]:
        """One item an argument: a list for an argument that is a list."""
        return self._grouped(self.inputs, attrs, flat) if self.has_list_input else flat

    @staticmethod
    def _grouped(
        arguments: list[Argument], attrs: dict[str, Any], flat: Sequence[Any]
    ) -> list[Any]:
        groups, start = [], 0
        for argument in arguments:
            count = len(argument.types(attrs))
            groups.append(list(flat[start : start + count]) if argument.is_list else flat[start])
            start += count
        return groups

    def infer_shapes(self, op: Operation) -> None:
        if self.shape_rule is None:
            return
        inputs = self.group_inputs(op.attrs, op.inputs)
        try:
            shapes = self.shape_rule(*inputs, **keywords_for(self.shape_rule, op))
            if self.has_one_output:
                op.outputs[0]._shape = as_shape(shapes)
            elif shapes is not None:
                each = [shapes] * len(op.outputs) if isinstance(shapes, TensorShape) else shapes
                for output, shape in zip(op.outputs, each, strict=True):
                    output._shape = as_shape(shape)
        except ValueError as error:
            given = ", ".join(tensor.shape.bracketed() for tensor in op.inputs)
            problem = getattr(error, "in_an_op", str(error)).rstrip(".")
            raise ValueError(
                f"{problem} for '{op.name}' (op: '{op.type}') with input shapes: {given}."
            ) from None

    def as_proto(self) -> Any:
        proto = protos.OpDef(name=self.type, is_stateful=self.effect is not Effect.NONE)
        for arguments, field in ((self.inputs, proto.input_arg), (self.outputs, proto.output_arg)):
            for each in arguments:
                field.add(
                    name=each.name,
                    type=each.dtype and each.dtype.as_datatype_enum,
                    type_attr=each.type_attr,
                    number_attr=each.count_attr,
                    type_list_attr=each.types_attr,
                    is_ref=each.is_ref,
                )
        for name, kind in self.attrs.items():
            entry = proto.attr.add(
                name=name, type=f"list({kind.kind})" if kind.is_list else kind.kind
            )
            if kind.default is not REQUIRED:
                kind.write_proto(kind.default, entry.default_value)
        return proto


@functools.cache
def _keyword_names(function: Callable[..., Any]) -> tuple[str, ...]:
    if inspect.isbuiltin(function):
        return ()
    parameters = inspect.signature(function).parameters.values()
    return tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)


def keywords_for(
    function: Callable[..., Any], op: Operation, context: Any = None
) -> dict[str, Any]:
    """What a shape rule or kernel asks for by keyword: attributes, `op` and `context`."""
    special = {"op": op, "context": context}
    return {
        name: special[name] if name in special else op.attrs[name]
        for name in _keyword_names(function)
    }
