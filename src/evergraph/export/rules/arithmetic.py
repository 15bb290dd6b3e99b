"""Elementwise ops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.export.dropouts import dropout_at
from evergraph.export.rules import norms
from evergraph.export.translation import Translator, rule
from evergraph.export.values import (
    Order,
    Unsupported,
    Value,
    attribute,
    literal,
    of_numbers,
    type_text,
)
from evergraph.graph import Tensor

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Erf Erfc Exp Expm1 Floor
IsFinite IsInf IsNan Lgamma Log Log1p Reciprocal Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Tan Tanh
Angle""".split()  # noqa: SIM905
# `{}` is a tensor, and `{:n}` may be a Python number.
_FORMULAS = {name: f"torch.{name.lower()}({{}})" for name in _SAME_NAME} | {
    "Inv": "torch.reciprocal({})",
    "Rint": "torch.round({})",
    "Neg": "-{}",
    "Square": "{} ** 2",
    "LogicalNot": "~{}",
    "Invert": "~{}",
    "Relu": "F.relu({})",
    "Relu6": "F.relu6({})",
    "Elu": "F.elu({})",
    "Selu": "F.selu({})",
    "Softplus": "F.softplus({})",
    "Softsign": "F.softsign({})",
    "ComplexAbs": "torch.abs({})",
    "Real": "torch.real({})",
    "Imag": "torch.imag({})",
    "Conj": "torch.conj_physical({})",
    "Complex": "torch.complex({}, {})",
    "Add": "{:n} + {:n}",
    "AddV2": "{:n} + {:n}",
    "Sub": "{:n} - {:n}",
    "Mul": "{:n} * {:n}",
    "RealDiv": "{:n} / {:n}",
    "FloorDiv": "{:n} // {:n}",
    "FloorMod": "{:n} % {:n}",
    "Mod": "torch.fmod({}, {:n})",
    "TruncateMod": "torch.fmod({}, {:n})",
    "TruncateDiv": "torch.div({}, {:n}, rounding_mode='trunc')",
    "Pow": "{:n} ** {:n}",
    "SquaredDifference": "({:n} - {:n}) ** 2",
    "Atan2": "torch.atan2({}, {})",
    "Maximum": "torch.maximum({}, {})",
    "Minimum": "torch.minimum({}, {})",
    "DivNoNan": "divide_or_zero({}, {})",
    "MulNoNan": "torch.where({1} == 0, 0, {0} * {1})",
    "Xdivy": "{0} / torch.where({0} == 0, 1, {1})",
    "Xlogy": "{0} * torch.log(torch.where({0} == 0, 1, {1}))",
    "Less": "{:n} < {:n}",
    "LessEqual": "{:n} <= {:n}",
    "Greater": "{:n} > {:n}",
    "GreaterEqual": "{:n} >= {:n}",
    "Equal": "{:n} == {:n}",
    "NotEqual": "{:n} != {:n}",
    "LogicalAnd": "{:n} & {:n}",
    "LogicalOr": "{:n} | {:n}",
    "BitwiseAnd": "{:n} & {:n}",
    "BitwiseOr": "{:n} | {:n}",
    "BitwiseXor": "{:n} ^ {:n}",
    "SelectV2": "torch.where({}, {}, {:n})",
    "ClipByValue": "torch.clamp({}, {}, {})",
}
# The same on Python's integers and bools.
_ON_NUMBERS = {
    name: form.replace(":n", "")
    for name, form in _FORMULAS.items()
    if "(" not in form and name != "RealDiv"
} | {
    "LogicalNot": "not {}",
    "LogicalAnd": "{} and {}",
    "LogicalOr": "{} or {}",
    "Maximum": "max({}, {})",
    "Minimum": "min({}, {})",
    "Abs": "abs({})",
}
# The constant that leaves the other operand as it is, and the places where it may stand.
_NEUTRAL = {
    "Add": (0, (0, 1)),
    "AddV2": (0, (0, 1)),
    "Sub": (0, (1,)),
    "Mul": (1, (0, 1)),
    "RealDiv": (1, (1,)),
}


class _Operand:
    def __init__(self, tensor: str, number: str | None) -> None:
        self.tensor, self.number = tensor, number

    def __format__(self, spec: str) -> str:
        return (spec and self.number) or self.tensor


def _shared_order(operands: Sequence[Value]) -> Order | None:
    order = next((each.order for each in operands if each.order), None)
    return order if order and all(x.rank in (0, 1, len(order)) for x in operands) else None


def elementwise(t: Translator, form: str, *operands: Value, like: Any = None) -> Value:
    """Computes in the order of axes that an operand already has."""
    order = _shared_order(operands)
    spelled = []
    for x in operands:
        text = x.ordered(order if x.rank not in (0, 1) else None)
        if order and x.rank == 1 and (after := order[::-1].index(len(order) - 1)):
            text += f"[:{', None' * after}]"
        spelled.append(_Operand(text, x.scalar))
    if all(each.number for each in spelled):
        spelled[0].number = None
    return t.emit(form.format(*spelled), like, order)


def _as_numbers(t: Translator, operands: Sequence[Value]) -> list[Any] | None:
    """Sizes stay Python numbers, and draw in the integer scalars that they meet."""
    if all(x.numbers is not None for x in operands):
        return [x.numbers for x in operands]
    has_size = any(x.numbers is not None and x.constant is None for x in operands)
    if has_size and all(x.rank == 0 and x.dtype.is_integer for x in operands):
        return list(map(t.number, operands))
    return None


@rule(*_FORMULAS)
def formula(t: Translator, *operands: Value, kind: str | None = None) -> Value:
    kind = kind or t.op.definition.type
    if t.op.attrs.get("incompatible_shape_error") is False:
        raise Unsupported("compares tensors whose shapes may not match")
    if kind in _ON_NUMBERS and (numbers := _as_numbers(t, operands)):
        each = np.frompyfunc(lambda *items: t.compute(_ON_NUMBERS[kind], *items), len(operands), 1)
        return of_numbers(
            each(*(np.array(x, object) for x in numbers)), t.op.outputs[0].dtype.base_dtype
        )
    neutral, places = _NEUTRAL.get(kind, (None, ()))
    for place in places:
        x, other = operands[place], operands[1 - place]
        if (
            x.constant is not None
            and x.sizes in ((), other.sizes)
            and (x.constant == neutral).all()
        ):
            return other
    return elementwise(t, _FORMULAS[kind], *operands)


@rule("Add", "AddV2")
def _(t: Translator, x: Value, y: Value) -> Value:
    return norms.spelled_out(t) or _with_bias(t, x, y, -1) or formula(t, x, y)


@rule("BiasAdd", "BiasAddV1")
def _(t: Translator, x: Value, bias: Value) -> Value:
    if t.op.attrs.get("data_format", "NHWC") == "NHWC":
        return _with_bias(t, x, bias, -1) or elementwise(t, "{} + {}", x, bias)
    spread = f"[:{', None' * (x.known_rank - 2)}]"
    return _with_bias(t, x, bias, 1) or t.emit(f"{x} + {bias}{spread}")


def _with_bias(t: Translator, x: Value, bias: Value, axis: int) -> Value | None:
    is_vector = x.rank and x.size(axis) is not None and bias.sizes == (x.size(axis),)
    if x.biased and is_vector and bias.is_weight and t.is_only_reader(t.op.inputs[0]):
        return x.biased(bias, axis % x.known_rank)
    return None


@rule("Mul")
def _(t: Translator, x: Value, y: Value) -> Value:
    found = dropout_at(t.op)
    if found is None or not all(each in t.values for each in (*found[:2], found.noise_shape)):
        return formula(t, x, y)
    source, level = t.read(found.source, t.op), t.values[found.level]
    if level.scalar is None:
        return formula(t, x, y)
    rate = round(level.fixed if found.is_rate else 1 - level.fixed, 6)
    shape = t.maker(found.noise_shape, "Shape")
    is_whole = (
        shape.inputs[0] is found.source if shape else _is_shape_of(t, found.noise_shape, source)
    )
    if rate and is_whole:
        return elementwise(t, f"F.dropout({{}}, {rate})", source)
    return formula(t, x, y) if rate else source


def _is_shape_of(t: Translator, shape: Tensor, x: Value) -> bool:
    return t.values[shape].constant is not None and tuple(t.values[shape].fixed) == x.sizes


@rule("Div", "RealDiv")
def _(t: Translator, x: Value, y: Value) -> Value:
    if x.dtype.is_integer:
        return formula(t, x, y, kind="TruncateDiv")
    if x.scalar not in (None, "1.0"):  # `3.0 / y` rounds twice.
        return elementwise(t, "torch.div({:n}, {})", x, y)
    return formula(t, x, y, kind="RealDiv")


@rule("Maximum", "Minimum")
def _(t: Translator, x: Value, y: Value) -> Value:
    if (x.scalar is None) == (y.scalar is None) or _as_numbers(t, (x, y)):
        return formula(t, x, y)
    bound = "min" if t.op.definition.type == "Maximum" else "max"
    inner = t.maker(t.op.inputs[0], "Minimum")
    high = t.read(inner.inputs[1], inner) if inner else x
    if bound == "min" and inner and y.scalar and high.scalar and _is_below(y, high):
        return _clipped(t, inner.inputs[0], y, high)
    return elementwise(t, f"{{}}.clamp({bound}={{:n}})", *((y, x) if x.scalar else (x, y)))


def _is_below(low: Value, high: Value) -> bool:
    return low.constant is not None and high.constant is not None and low.fixed <= high.fixed


def _clipped(t: Translator, x: Tensor, low: Value, high: Value) -> Value:
    if low.scalar == "0.0" and (relu := t.maker(x, "Relu")):
        x = relu.inputs[0]
        if high.scalar == "6.0":
            return formula(t, t.read(x, t.op), kind="Relu6")
    return elementwise(t, "{}.clamp({:n}, {:n})", t.read(x, t.op), low, high)


@rule("ClipByValue")
def _(t: Translator, x: Value, low: Value, high: Value) -> Value:
    if low.scalar and high.scalar:
        return _clipped(t, t.op.inputs[0], low, high)
    return formula(t, x, low, high)


@rule("AddN", "AccumulateNV2")
def _(t: Translator, xs: list[Value]) -> Value:
    if xs[0].dtype.kind == "o":
        raise Unsupported("belongs to the gradient of a loop")
    total = xs[0]
    for x in xs[1:]:
        total = formula(t, total, x, kind="Add")
    return total


@rule("LeakyRelu")
def _(t: Translator, x: Value) -> Value:
    return elementwise(t, f"F.leaky_relu({{}}, {attribute(t.op.attrs['alpha'])})", x)


@rule("ApproximateEqual")
def _(t: Translator, x: Value, y: Value) -> Value:
    return elementwise(t, f"torch.abs({{}} - {{}}) < {attribute(t.op.attrs['tolerance'])}", x, y)


@rule("Select")
def _(t: Translator, condition: Value, x: Value, y: Value) -> Any:
    if condition.constant is not None and condition.rank == 0:
        return x if condition.fixed else y
    rank = x.rank if y.rank is None else y.rank
    if condition.rank == 0 or condition.rank is not None and condition.rank == rank:
        return formula(t, condition, x, y, kind="SelectV2")
    if condition.rank == 1 and rank:
        return f"torch.where({condition}[:{', None' * (rank - 1)}], {x}, {y})"
    return f"select({condition}, {x}, {y})"


_CASTS = {
    dtypes.float32: "float",
    dtypes.float64: "double",
    dtypes.float16: "half",
    dtypes.int32: "int",
    dtypes.int64: "long",
    dtypes.bool: "bool",
}


def cast_to(dtype: dtypes.DType) -> str:
    dtype = dtype.base_dtype
    return f".{_CASTS[dtype]}()" if dtype in _CASTS else f".to({type_text(dtype)})"


def from_long(dtype: dtypes.DType) -> str:
    """PyTorch's indices and integer sums are 64 bits wide."""
    return "" if dtype.base_dtype is dtypes.int64 else cast_to(dtype)


@rule("Cast")
def _(t: Translator, x: Value) -> Value:
    dtype, wide = t.op.outputs[0].dtype, (dtypes.int32, dtypes.int64)
    if dtype is x.dtype:
        return x
    if x.numbers is not None and dtype in wide and x.dtype in wide:
        return of_numbers(x.numbers, dtype)
    if x.numbers is not None and dtype.kind == "f":
        return t.emit(of_numbers(x.numbers, dtype).text)
    real = ".real" * (x.dtype.is_complex and not dtype.is_complex)
    return elementwise(t, "{}" + real + cast_to(dtype), x)


@rule("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _(t: Translator, x: Value, *bounds: Value) -> Value:
    attrs = t.op.attrs
    bounds = bounds or tuple(t.constant(attrs[name], x.dtype) for name in ("min", "max"))
    levels = f"{int(attrs['narrow_range'])}, {2 ** attrs['num_bits'] - 1}"
    return elementwise(t, f"fake_quantize({{}}, {{}}, {{}}, {levels})", x, *bounds)


@rule("Bucketize")
def _(t: Translator, x: Value) -> str:
    edges = t.constant(t.op.attrs["boundaries"], dtypes.float32)
    return f"({x}[..., None] >= {edges}).sum(-1).int()"


@rule("Softmax", "LogSoftmax")
def _(t: Translator, x: Value) -> Value:
    name = "softmax" if t.op.definition.type == "Softmax" else "log_softmax"
    return t.emit(f"F.{name}({x.text}, dim={literal(x.axis(-1))})", order=x.order)


@rule("SoftmaxCrossEntropyWithLogits")
def _(t: Translator, logits: Value, labels: Value) -> list[str]:
    loss = f"-({labels} * F.log_softmax({logits}, dim=-1)).sum(-1)"
    return [loss, f"F.softmax({logits}, dim=-1) - {labels}"]


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _(t: Translator, logits: Value, labels: Value) -> list[str]:
    hot = f"one_hot({labels}, {t.size(logits, 1)}){cast_to(logits.dtype)}"
    loss = f"F.cross_entropy({logits}, {labels}.long(), reduction='none')"
    return [loss, f"F.softmax({logits}, dim=-1) - {hot}"]
