"""PyTorch's elementwise functions and reductions, as ONNX nodes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from evergraph.export.onnx.graphs import (
    BUILDER,
    FUNCTIONS,
    Symbol,
    constant,
    function,
    node,
    nodes,
    type_number,
)

_PYTHON_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float32}


def is_number(x: Any) -> bool:
    return not isinstance(x, Symbol) or x.is_number


def marked(x: Symbol, as_number: bool) -> Symbol:
    copy = x.like(x.name)
    copy.is_number, copy.value = as_number, x.value
    return copy


def dtype_of(x: Any) -> torch.dtype:
    return x.dtype if isinstance(x, Symbol) else _PYTHON_TYPES[type(x)]


def _holds(wide: torch.dtype, narrow: torch.dtype) -> bool:
    is_wider = wide.itemsize > narrow.itemsize and wide.is_signed >= narrow.is_signed
    return narrow == torch.bool or is_wider and wide.is_floating_point >= narrow.is_floating_point


@function("to")
def cast(x: Any, dtype: torch.dtype) -> Symbol:
    if not isinstance(x, Symbol):
        return constant(x, dtype)
    # ONNX Runtime drops a cast there and back itself, and then loses the result inside a loop.
    widened = BUILDER.get().widened
    source = widened.get(x.name, x)
    if dtype in (x.dtype, source.dtype):
        return marked(x if x.dtype == dtype else source, False)
    result = node("Cast", source, to=type_number(dtype))
    if _holds(dtype, source.dtype):
        widened[result.name] = source
    return marked(result, False)


for _name in "float", "double", "half", "int", "long", "bool":
    FUNCTIONS[_name] = functools.partial(cast, dtype=getattr(torch, _name))


def promoted(*operands: Any) -> list[Symbol]:
    """As in PyTorch, a number takes the type of a tensor, unless it is of a higher kind."""

    def rank(x: Any) -> tuple[bool, bool, bool, int]:
        dtype = dtype_of(x)
        return dtype.is_floating_point, dtype != torch.bool, not is_number(x), dtype.itemsize

    dtype = dtype_of(max(operands, key=rank))
    return [cast(each, dtype) for each in operands]


def _binary(how: str | Callable[..., Symbol], on_bools: str = "") -> Callable[..., Symbol]:
    def apply(first: Any, second: Any) -> Symbol:
        x, y = promoted(first, second)
        if x.dtype == torch.bool and on_bools:
            result = node(on_bools, x, y)
        else:
            result = node(how, x, y) if isinstance(how, str) else how(x, y)
        return marked(result, is_number(first) and is_number(second))

    return apply


def _floating(x: Symbol) -> Any:
    return x if x.dtype.is_floating_point else x.float()


def _remainder(x: Any, y: Any) -> Symbol:
    if not x.dtype.is_floating_point:
        return node("Mod", x, y)
    rest: Any = node("Mod", x, y, fmod=1)
    return where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def _floor_divide(x: Any, y: Any) -> Symbol:
    return node("Floor", x / y) if x.dtype.is_floating_point else node("Div", x - x % y, y)


def _fmod(x: Any, y: Any) -> Symbol:
    return node("Mod", x, y, fmod=1) if x.dtype.is_floating_point else x - node("Div", x, y) * y


_OPERATORS = {
    "add": _binary("Add"),
    "sub": _binary("Sub"),
    "mul": _binary("Mul"),
    "truediv": _binary(lambda x, y: node("Div", _floating(x), _floating(y))),
    "floordiv": _binary(_floor_divide),
    "mod": _binary(_remainder),
    "pow": _binary("Pow"),
    "matmul": _binary("MatMul"),
    "and": _binary("BitwiseAnd", "And"),
    "or": _binary("BitwiseOr", "Or"),
    "xor": _binary("BitwiseXor", "Xor"),
    "lt": _binary("Less"),
    "le": _binary("LessOrEqual"),
    "gt": _binary("Greater"),
    "ge": _binary("GreaterOrEqual"),
    "eq": _binary("Equal"),
    "ne": _binary(lambda x, y: node("Not", node("Equal", x, y))),
}


def _unary(kind: str, on_bools: str = "") -> Callable[[Symbol], Symbol]:
    return lambda x: marked(node(on_bools if x.dtype == torch.bool else kind, x), x.is_number)


def _reflected(operator: Callable[..., Symbol]) -> Callable[..., Any]:
    # A list times a size is a TensorArray of that length.
    return lambda x, y: FUNCTIONS["blanks"](x) if isinstance(y, list) else operator(y, x)


for _name, _operator in _OPERATORS.items():
    setattr(Symbol, f"__{_name}__", _operator)
    setattr(Symbol, f"__r{_name}__", _reflected(_operator))
for _name, _operator in {
    "neg": _unary("Neg"),
    "abs": _unary("Abs"),
    "invert": _unary("BitwiseNot", "Not"),
}.items():
    setattr(Symbol, f"__{_name}__", _operator)

for _kind in """Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Floor IsInf IsNaN Log
Reciprocal Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh""".split():  # noqa: SIM905
    FUNCTIONS[_kind.lower()] = functools.partial(node, _kind)

maximum = function("maximum")(_binary("Max"))
minimum = function("minimum")(_binary("Min"))
function("fmod")(_binary(_fmod))
function("detach", "clone", "contiguous")(lambda x: x)
function("rsqrt")(lambda x: x.sqrt().reciprocal())
function("isfinite")(lambda x: ~(x.isnan() | x.isinf()))
function("relu")(lambda x: node("Relu", x) if x.dtype.is_floating_point else maximum(x, 0))
function("relu6")(lambda x: x.clamp(0, 6))
function("leaky_relu")(lambda x, slope: node("LeakyRelu", x, alpha=float(slope)))
function("softmax")(lambda x, dim: node("Softmax", x, axis=dim))
function("log_softmax")(lambda x, dim: node("LogSoftmax", x, axis=dim))
# Near zero, these would lose their digits in single precision.
function("expm1")(lambda x: cast(x.double().exp() - 1, x.dtype))
function("log1p")(lambda x: cast((x.double() + 1).log(), x.dtype))


@function("erfc")
def _(x: Any) -> Symbol:
    """In the tail, where `1 - erf` has no digits left, it is Laplace's continued fraction."""
    fraction = x
    for count in range(14, 0, -1):
        fraction = x + count / 2 / fraction
    return where(x > 2, (-x * x).exp() / math.sqrt(math.pi) / fraction, 1 - x.erf())


def _raised(x: Any) -> tuple[Any, Any]:
    """`x` or its mirror image, and the numbers from that up to where Stirling's series holds."""
    z = where(x < 0.5, 1 - x, x)
    return z + 10, z[..., None] + FUNCTIONS["arange"](10)


@function("lgamma")
def _(given: Any) -> Symbol:
    z, steps = _raised(x := given.double())
    series = (1 / 12 - (1 / 360 - (1 / 1260 - 1 / 1680 / z**2) / z**2) / z**2) / z
    y = (z - 0.5) * z.log() - z + math.log(math.tau) / 2 + series - steps.log().sum(-1)
    mirrored = (math.pi / abs((math.pi * (x - x.round())).sin())).log() - y
    return cast(where(x < 0.5, mirrored, y), given.dtype)


@function("digamma")
def _(given: Any) -> Symbol:
    z, steps = _raised(x := given.double())
    series = (1 / 12 - (1 / 120 - (1 / 252 - 1 / 240 / z**2) / z**2) / z**2) / z**2
    y, angle = z.log() - 0.5 / z - series - (1 / steps).sum(-1), math.pi * (x - x.round())
    return cast(where(x < 0.5, y - math.pi * angle.cos() / angle.sin(), y), given.dtype)


@function("atan2")
def _(y: Any, x: Any) -> Symbol:
    angle = where((x == 0) & (y == 0), 0, y / x).atan()
    return where(x < 0, where(y < 0, angle - math.pi, angle + math.pi), angle)


@function("div")
def _(first: Any, second: Any, rounding_mode: str | None = None) -> Symbol:
    x, y = promoted(first, second)
    quotient: Any = node("Div", x, y)
    if rounding_mode and x.dtype.is_floating_point:
        return quotient.sign() * quotient.abs().floor()
    return quotient


@function("clamp")
def clamp(x: Symbol, min: Any = None, max: Any = None) -> Symbol:
    if x.dtype.is_floating_point and is_number(min) and is_number(max):
        return node("Clip", x, *(None if n is None else cast(n, x.dtype) for n in (min, max)))
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@function("where")
def where(condition: Any, first: Any, second: Any) -> Symbol:
    x: Any
    x, y = promoted(first, second)
    if x.dtype == torch.bool:
        return condition & x | ~condition & y
    return node("Where", condition, x, y)


def _reduction(kind: str) -> Callable[..., Symbol]:
    def reduce(x: Symbol, dim: Any = None, keepdim: bool = False) -> Symbol:
        x = x.long() if x.dtype == torch.bool else x
        given = range(x.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
        axes = [axis % x.ndim for axis in given]
        return node(f"Reduce{kind}", x, constant(axes), keepdims=int(keepdim)) if axes else x

    return reduce


for _names, _kind in {"sum": "Sum", "mean": "Mean", "prod": "Prod"}.items():
    function(_names)(_reduction(_kind))
function("amax", "max")(_reduction("Max"))
function("amin", "min")(_reduction("Min"))
function("any")(lambda x, *axes, **keep: x.sum(*axes, **keep) > 0)
function("all")(lambda x, *axes, **keep: (~x).sum(*axes, **keep) == 0)
function("argmax")(lambda x, dim: node("ArgMax", _comparable(x), axis=dim, keepdims=0))
function("argmin")(lambda x, dim: node("ArgMin", _comparable(x), axis=dim, keepdims=0))
function("cumsum")(lambda x, dim: node("CumSum", x, constant(dim)))
function("argsort")(lambda x, stable=True: _best(x, x.shape[-1], largest=0)[1])


def _comparable(x: Symbol) -> Symbol:
    return x.double() if x.dtype == torch.int64 else x


@function("cumprod")
def _(x: Symbol, dim: int) -> Symbol:
    rows = x.movedim(dim, -1)
    places = FUNCTIONS["arange"](rows.shape[-1])
    return where(places <= places[:, None], rows[..., None, :], 1).prod(-1).movedim(-1, dim)


def _best(x: Symbol, count: Any, largest: int = 1) -> list[Symbol]:
    sizes = (*x.sizes[:-1], count if isinstance(count, int) else None)
    likes = [Symbol("", x.dtype, sizes), Symbol("", torch.int64, sizes)]
    return nodes("TopK", x, FUNCTIONS["vector"]([count]), likes=likes, largest=largest)


@function("top_k")
def _(x: Symbol, k: Any) -> tuple[Symbol, Symbol]:
    values, places = _best(x, k)
    return values, places.int()
