"""Array: stands in for a torch tensor, so that running an op's own kernel records its work."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from evergraph.compiler.size_values import Sizes
from evergraph.ir import views
from evergraph.ir.dataflow import Dataflow
from evergraph.ir.primitives import COMPARISONS
from evergraph.ir.refusals import Unsupported, expect
from evergraph.ir.views import View

_NAMES = ("float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")
NUMPY_TYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}
TORCH_TYPES = {numpy_type: torch_type for torch_type, numpy_type in NUMPY_TYPES.items()}

# What `torch.name(x, ...)` and `x.name(...)` do to an Array, beyond the methods below.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def numpy_type(dtype: torch.dtype) -> np.dtype:
    if dtype not in NUMPY_TYPES:
        raise Unsupported(f"values of type {dtype}")
    return NUMPY_TYPES[dtype]


def _operator(operation: str, swap: bool = False) -> Callable[["Array", Any], "Array"]:
    return lambda self, other: combine(operation, *((other, self) if swap else (self, other)))


class Array:
    __slots__ = ("flow", "view")
    device = torch.device("cpu")

    def __init__(self, flow: Dataflow, view: View) -> None:
        self.flow, self.view = flow, view

    shape = property(lambda self: self.view.shape)
    ndim = property(lambda self: len(self.view.shape))
    dtype = property(lambda self: TORCH_TYPES[self.view.dtype])

    def numel(self) -> int:
        return self.view.size

    def is_floating_point(self) -> bool:
        return self.view.dtype.kind == "f"

    def is_complex(self) -> bool:
        return False

    def viewing(self, view: View) -> "Array":
        return Array(self.flow, view)

    def full(self, shape: Sequence[int], value: Any) -> "Array":
        return self.viewing(self.flow.scalar(value, self.view.dtype)).expand(shape)

    def __bool__(self) -> bool:
        raise Unsupported("a kernel that looks at values")

    def __getattr__(self, name: str) -> Any:
        if name not in FUNCTIONS:
            is_torchs = hasattr(torch.Tensor, name) and not name.startswith("_")
            raise Unsupported(f"Tensor.{name}") if is_torchs else AttributeError(name)
        return lambda *args, **keywords: FUNCTIONS[name](self, *args, **keywords)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        name = function.__name__.removeprefix("special_").strip("_")
        if name not in FUNCTIONS:
            raise Unsupported(f"torch.{name}")
        return FUNCTIONS[name](*args, **keywords or {})

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swap=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swap=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swap=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swap=True)
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")

    def __pow__(self, exponent: Any) -> "Array":
        return FUNCTIONS["pow"](self, exponent)

    def __rpow__(self, base: Any) -> "Array":
        return FUNCTIONS["pow"](base, self)

    def __neg__(self) -> "Array":
        return combine("negate", self)

    def __abs__(self) -> "Array":
        return FUNCTIONS["abs"](self)

    def __invert__(self) -> "Array":
        return self ^ (True if self.dtype is torch.bool else -1)

    def to(self, dtype: torch.dtype) -> "Array":
        target = numpy_type(dtype)
        if target == self.view.dtype:
            return self
        if target.kind == "b":
            return self != 0
        return self.viewing(self.flow.map("convert", [self.view], target))

    def reshape(self, *shape: Any) -> "Array":
        sizes = views.inferred_shape(self.view.size, _spelled_out(shape))
        return self.viewing(self.flow.reshape(self.view, sizes))

    def expand(self, shape: Sequence[int]) -> "Array":
        expect(views.is_shape(shape), "a negative size")
        return self.viewing(views.broadcast(self.view, tuple(shape)))

    def permute(self, *axes: Any) -> "Array":
        return self.viewing(views.permuted(self.view, _spelled_out(axes)))

    def transpose(self, first: int, second: int) -> "Array":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.permute(axes)

    def __len__(self) -> int:
        return self.shape[0]  # Which must then be fixed.

    def __getitem__(self, index: Any) -> "Array":
        return self.viewing(
            views.indexed(self.view, index if isinstance(index, tuple) else (index,))
        )

    def along(self, axis: int, item: Any) -> "Array":
        return self[index_along(range(self.ndim)[axis], item)]

    def unsqueeze(self, axis: int) -> "Array":
        return self[index_along(range(self.ndim + 1)[axis], None)]

    def unbind(self, axis: int = 0) -> list["Array"]:
        return [self.along(axis, index) for index in range(self.shape[axis])]

    def split_with_sizes(self, sizes: Sequence[int], axis: int) -> list["Array"]:
        expect(sum(sizes) == self.shape[axis] and views.is_shape(sizes))
        return [self.along(axis, part) for part in consecutive(sizes)]

    def contiguous(self) -> "Array":
        return self.viewing(self.flow.contiguous(self.view))

    def reduce(self, operation: str, axes: Any = None, keep: bool = False) -> "Array":
        every = range(self.ndim)
        axes = (
            every
            if axes is None
            else [every[a] for a in ([axes] if isinstance(axes, int) else axes)]
        )
        result = self.viewing(self.flow.reduce(operation, self.view, axes))
        return result if keep else result.reshape([self.shape[a] for a in every if a not in axes])


def _spelled_out(numbers: tuple[Any, ...]) -> Sequence[int]:
    """Torch takes sizes and axes one by one, or as one sequence."""
    return numbers[0] if len(numbers) == 1 and isinstance(numbers[0], Sequence) else numbers


def index_along(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, item)


def consecutive(sizes: Sequence[int]) -> list[slice]:
    ends = itertools.accumulate(sizes)
    return [slice(end - size, end) for size, end in zip(sizes, ends)]


def as_array(flow: Dataflow, value: Any) -> Array:
    """A tensor that is known while compiling becomes a constant."""
    if isinstance(value, Array):
        return value
    if isinstance(value, Sizes):
        items = [flow.scalar(item, numpy_type(value.dtype)) for item in value.items.flat]
        if not value.shape:
            return Array(flow, items[0])
        return Array(flow, flow.assemble(value.shape, list(zip(np.ndindex(value.shape), items))))
    if not isinstance(value, torch.Tensor):
        raise Unsupported(f"a {type(value).__name__}")
    dtype = numpy_type(value.dtype)
    if value.numel() and not any(value.stride()) or value.numel() == 1:
        return Array(flow, flow.scalar(value.flatten()[0].item(), dtype)).expand(value.shape)
    return Array(flow, flow.table(value, value.numpy()))


def unified(values: Sequence[Any], floating: bool = False) -> list[Array]:
    """The values as Arrays of the one type that torch would compute in."""
    flow = next(value.flow for value in values if isinstance(value, Array))
    values = [
        as_array(flow, each) if isinstance(each, torch.Tensor | Sizes) else each for each in values
    ]
    dtype, *others = (each.dtype for each in values if isinstance(each, Array))
    for other in others:
        dtype = dtype if other is dtype else torch.promote_types(dtype, other)
    if not dtype.is_floating_point and (floating or any(isinstance(v, float) for v in values)):
        dtype = torch.float32
    return [
        each.to(dtype)
        if isinstance(each, Array)
        else Array(flow, flow.scalar(each, numpy_type(dtype)))
        for each in values
    ]


def combine(operation: str, *values: Any, floating: bool = False) -> Array:
    operands = unified(values, floating or operation == "divide")
    first = operands[0]
    if first.dtype is torch.bool and operation not in ("and", "or", "xor", "equal", "not_equal"):
        raise Unsupported("arithmetic on booleans")
    if operation == "multiply":
        for one, other in (operands, operands[::-1]):
            if one.view.number == 1:
                shape = views.common_shape(other.shape, one.shape)
                return other.expand(one.expand(shape).shape)
    dtype = np.dtype(bool) if operation in COMPARISONS else first.view.dtype
    return first.viewing(first.flow.map(operation, [each.view for each in operands], dtype))
