"""What `tf.gradients` adds for dense networks, some of which give a derivative as an output."""

from typing import Any

from evergraph.base import dtypes
from evergraph.export.program import DEVICE
from evergraph.export.rules.arithmetic import elementwise
from evergraph.export.rules.indexing import strided
from evergraph.export.translation import Translator, rule
from evergraph.export.values import Unsupported, Value, attribute, of_numbers

_FORMULAS = {
    # Of the function's result, and the gradient.
    "TanhGrad": "{1} * (1 - {0} ** 2)",
    "SigmoidGrad": "{1} * {0} * (1 - {0})",
    "SqrtGrad": "{1} / torch.where({1} == 0, 1, 2 * {0})",
    "RsqrtGrad": "-0.5 * {1} * torch.where({1} == 0, 1, {0}) ** 3",
    "ReciprocalGrad": "-{1} * torch.where({1} == 0, 1, {0}) ** 2",
    # Of the gradient, and the activation's input or result.
    "ReluGrad": "{0} * ({1} > 0)",
    "Relu6Grad": "{0} * (({1} > 0) & ({1} < 6))",
    "EluGrad": "{0} * torch.where({1} < 0, {1} + 1, 1)",
    "SeluGrad": "{0} * torch.where({1} < 0, {1} + 1.7580993408473768, 1.0507009873554805)",
    "SoftplusGrad": "{0} * torch.sigmoid({1})",
    "SoftsignGrad": "{0} / (torch.abs({1}) + 1) ** 2",
}


@rule(*_FORMULAS)
def _(t: Translator, x: Value, y: Value) -> Value:
    if x.dtype.is_complex:
        raise Unsupported("works on complex numbers")
    return elementwise(t, _FORMULAS[t.op.definition.type], x, y)


@rule("LeakyReluGrad")
def _(t: Translator, grad: Value, x: Value) -> Value:
    slope = attribute(t.op.attrs["alpha"])
    return elementwise(t, f"torch.where({{1}} > 0, {{0}}, {{0}} * {slope})", grad, x)


@rule("BiasAddGrad")
def _(t: Translator, grad: Value) -> str:
    axis = -1 if t.op.attrs["data_format"] == "NHWC" else 1
    return f"{grad}.movedim({axis}, -1).flatten(0, -2).sum(0)"


@rule("BroadcastGradientArgs")
def _(t: Translator, first: Value, second: Value) -> list[Value]:
    """An open size is taken not to be broadcast. If it is, the reshape that follows fails."""
    a, b = t.numbers(first), t.numbers(second)
    padded = [1] * (len(b) - len(a)) + a, [1] * (len(a) - len(b)) + b
    axes = ([axis for axis, size in enumerate(sizes) if size == 1] for sizes in padded)
    return [t.constant(each, first.dtype) for each in axes]


@rule("ConcatOffset")
def _(t: Translator, given: Value, shapes: list[Value]) -> list[Value]:
    offsets: list[Any] = [0] * len(t.numbers(shapes[0]))
    axis, found = given.fixed, []
    for shape in shapes:
        found.append(of_numbers(offsets, shape.dtype))
        offsets[axis] = t.compute("{} + {}", offsets[axis], t.numbers(shape, len(offsets))[axis])
    return found


@rule("StridedSliceGrad")
def _(t: Translator, shape: Value, begin: Value, end: Value, strides: Value, grad: Value) -> str:
    sizes = t.shape(shape)
    count = t.let(f"filled_in([-1], {sizes})[0]", "count")
    text = f"torch.arange({count}, device={DEVICE}).reshape({sizes})"
    places = strided(t, t.emit(text, Value("", dtypes.int64)), begin, end, strides)
    return f"reduce_segments({grad}, {places}, {count}, 'sum', 0).reshape({sizes})"
