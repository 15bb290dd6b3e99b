"""Builds ONNX graphs node by node, with the type and sizes of every value."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from evergraph.export.program import Sizes
from evergraph.export.values import Unsupported

OPSET = 18
FUNCTIONS: dict[str, Callable[..., Any]] = {}
_MOST_INSPECTED = 64
# ONNX Runtime has no kernels for these in double precision.
_SINGLE_ONLY = """Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cosh Elu Erf
InstanceNormalization LeakyRelu LRN Resize Selu Sinh Softplus Softsign Tan""".split()  # noqa: SIM905
_TYPES = {
    dtype: helper.np_dtype_to_tensor_dtype(np.dtype(str(dtype).removeprefix("torch.")))
    for dtype in (
        *(torch.float16, torch.float32, torch.float64, torch.bool, torch.uint8, torch.uint16),
        *(torch.int8, torch.int16, torch.int32, torch.int64),
    )
}
_TORCH_TYPES: dict[int, torch.dtype] = {number: dtype for dtype, number in _TYPES.items()}


def type_number(dtype: torch.dtype) -> int:
    if dtype not in _TYPES:
        raise Unsupported(f"works on {str(dtype).removeprefix('torch.')}")
    return _TYPES[dtype]


def function(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Stands for `torch.NAME`, `F.NAME` and the method `NAME` of a tensor."""

    def register(implementation: Any) -> Any:
        FUNCTIONS.update(dict.fromkeys(names, implementation))
        return implementation

    return register


class Symbol:
    """Stands for a tensor, or for a Python number if `is_number`. A constant has its `value`."""

    device = None
    __iter__ = None
    __hash__ = object.__hash__

    def __init__(
        self, name: str, dtype: torch.dtype, sizes: Sizes, value: torch.Tensor | None = None
    ) -> None:
        self.name, self.dtype, self.sizes, self.value = name, dtype, sizes, value
        self.is_number = False
        self.is_sequence = False

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(
            FUNCTIONS["size"](self, axis) if size is None else size
            for axis, size in enumerate(self.sizes)
        )

    T = mT = mH = property(lambda self: self.transpose(-2, -1))

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return functools.partial(FUNCTIONS[name], self)

    def __getitem__(self, index: Any) -> Any:
        return FUNCTIONS["getitem"](self, index)

    def __bool__(self) -> bool:
        raise TypeError("A value that only a run can tell was tested while writing ONNX.")

    def type_proto(self) -> Any:
        tensor = helper.make_tensor_type_proto(
            type_number(self.dtype), None if self.is_sequence else self.sizes
        )
        return helper.make_sequence_type_proto(tensor) if self.is_sequence else tensor

    def like(self, name: str, sizes: Sizes | None = None) -> "Symbol":
        made = Symbol(name, self.dtype, self.sizes if sizes is None else sizes)
        made.is_number, made.is_sequence = self.is_number, self.is_sequence
        return made


class Scope:
    """The nodes of the main graph, or of a branch or a loop's body."""

    def __init__(self, parent: "Scope | None") -> None:
        self.nodes: list[Any] = []
        self.made: dict[Any, list[Symbol]] = dict(parent.made) if parent else {}


class Builder:
    def __init__(self, taken: Sequence[str]) -> None:
        self.scope = Scope(None)
        self.origin = ""
        self.constants: dict[str, torch.Tensor] = {}
        # By name, the values that are casts which lose nothing, and what each is a cast of.
        self.widened: dict[str, Symbol] = {}
        self._known: dict[Any, Symbol] = {}
        self._counts = dict.fromkeys(taken, 0)

    def fresh(self, name: str) -> str:
        found = name = name or "value"
        while found in self._counts:
            self._counts[name] += 1
            found = f"{name}_{self._counts[name]}"
        self._counts[found] = 0
        return found

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def constant(self, value: torch.Tensor, name: str | None = None) -> Symbol:
        type_number(value.dtype)
        key = None if name else (value.dtype, value.shape, value.numpy().tobytes())
        if key is None or key not in self._known:
            symbol = Symbol(self.fresh(name or "constant"), value.dtype, tuple(value.shape), value)
            self.constants[symbol.name], self._known[key] = value, symbol
        return self._known[key]

    def relaid(self, x: Symbol, value: torch.Tensor) -> Symbol:
        """A view of a constant, which is stored once however often it is made."""
        key = x.name, value.shape, value.stride()
        if key not in self._known:
            self._known[key] = self.constant(value, x.name)
        return self._known[key]

    def small_constants(self) -> dict[str, Any]:
        return {k: x.tolist() for k, x in self.constants.items() if x.numel() <= _MOST_INSPECTED}

    def graph(self, scope: Scope, inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> Any:
        """The outputs must be nodes' own."""
        needed, nodes = {each.name for each in outputs}, []
        for node in reversed(scope.nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(names_read(node))
        given, results = (
            [helper.make_value_info(x.name, x.type_proto()) for x in side]
            for side in (inputs, outputs)
        )
        return helper.make_graph(nodes[::-1], self.fresh("graph"), given, results)


def names_read(node: Any) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_read(inner)


BUILDER: contextvars.ContextVar[Builder] = contextvars.ContextVar("builder")


def constant(value: Any, dtype: torch.dtype = torch.int64) -> Symbol:
    return BUILDER.get().constant(torch.tensor(value, dtype=dtype))


def nodes(kind: str, *inputs: Symbol | None, likes: Any = 1, **attributes: Any) -> list[Symbol]:
    """`likes` is the number of outputs, or else a Symbol like each."""
    builder = BUILDER.get()
    sources = ["" if each is None else each.name for each in inputs]
    is_pure = not kind.startswith(("Random", "If", "Loop", "Identity"))
    key = (kind, *sources, repr(attributes)) if is_pure else object()
    if key not in builder.scope.made:
        count = likes if isinstance(likes, int) else len(likes)
        names = [builder.fresh(builder.origin) for _ in range(count)]
        made = helper.make_node(kind, sources, names, names[0], **attributes)
        if isinstance(likes, int):
            likes = _inferred(made, [each for each in inputs if each is not None])
        builder.scope.nodes.append(made)
        builder.scope.made[key] = [like.like(name) for like, name in zip(likes, names)]
    return builder.scope.made[key]


def node(kind: str, *inputs: Symbol | None, sizes: Any = None, **attributes: Any) -> Symbol:
    """With `sizes`, which may hold Symbols, the result has those and the first input's type."""
    assert inputs[0] is not None
    if kind in _SINGLE_ONLY and inputs[0].dtype == torch.float64:
        narrow = (x.float() if x is not None and x.dtype == torch.float64 else x for x in inputs)
        return node(kind, *narrow, sizes=sizes, **attributes).double()
    if sizes is None:
        return nodes(kind, *inputs, **attributes)[0]
    return nodes(kind, *inputs, likes=[Symbol("", inputs[0].dtype, known(sizes))], **attributes)[0]


def known(sizes: Sequence[Any]) -> Sizes:
    return tuple(size if isinstance(size, int) and size >= 0 else None for size in sizes)


def _inferred(made: Any, inputs: list[Symbol]) -> list[Symbol]:
    values = {
        x.name: numpy_helper.from_array(x.value.numpy(), x.name)
        for x in inputs
        if x.value is not None and x.value.numel() <= _MOST_INSPECTED
    }
    try:
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(made.op_type, OPSET),
            made,
            {x.name: x.type_proto() for x in inputs},
            values,
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise Unsupported(f"is refused by ONNX's {made.op_type} ({error})") from None
    found = []
    for name in made.output:
        tensor = types[name].tensor_type
        assert tensor.HasField("shape"), f"ONNX infers no rank for {made.op_type}."
        sizes = (
            each.dim_value if each.HasField("dim_value") else None for each in tensor.shape.dim
        )
        found.append(Symbol("", _TORCH_TYPES[tensor.elem_type], tuple(sizes)))
    return found
