"""What `tf.gradients` adds, for the models that give a derivative as an output."""

from typing import Any

from evergraph.base import dtypes
from evergraph.export.program import DEVICE
from evergraph.export.rules.arithmetic import cast_to, elementwise
from evergraph.export.rules.indexing import strided
from evergraph.export.rules.windows import order_of
from evergraph.export.translation import Translator, filled, rule
from evergraph.export.values import Unsupported, Value, attribute, literal, made, of_numbers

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


@rule("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def _(t: Translator, grad: Value, x: Value, scale: Value, *kept: Value) -> list[Any]:
    order, epsilon = order_of(t.op, 4), attribute(t.op.attrs["epsilon"])
    mean, variance, factor = (f"{each}[:, None, None]" for each in (*kept[:2], scale))
    wide = Value("", scale.dtype)
    inverse = t.emit(f"torch.rsqrt({variance} + {epsilon})", wide, hint="inverse")
    normal = t.emit(f"({x.ordered(order)} - {mean}) * {inverse}", wide, hint="normal")
    given = change = grad.ordered(order) + cast_to(scale.dtype) * (x.dtype is not scale.dtype)
    if t.op.attrs["is_training"]:
        average = ".mean((0, 2, 3), keepdim=True)"
        change = f"({given} - {given}{average} - {normal} * ({given} * {normal}){average})"
    text = f"{change} * ({factor} * {inverse})"
    text = text if x.dtype is scale.dtype else f"({text}){cast_to(x.dtype)}"
    sums = [f"{each}.sum((0, 2, 3))" for each in (f"({given} * {normal})", given)]
    return [t.emit(text, order=order), *sums, *[t.constant([], scale.dtype)] * 2]


@rule("LRNGrad")
def _(t: Translator, grad: Value, x: Value, y: Value) -> str:
    alpha, beta, k = (literal(attribute(t.op.attrs[name])) for name in ("alpha", "beta", "bias"))
    depth, radius, like = t.size(x, 3), t.op.attrs["depth_radius"], Value("", x.dtype)
    ones = filled(literal((depth, depth)), "1", x.dtype)
    band = t.emit(f"band_part({ones}, {radius}, {radius})", like, hint="band")
    norm = t.emit(f"{x} ** 2 @ {band} * {alpha} + {k}", like, hint="norm")
    shared = f"(({grad} * {y} / {norm}) @ {band})"
    return f"{grad} / {norm} ** {beta} - 2 * {alpha} * {beta} * {x} * {shared}"


@rule("BroadcastGradientArgs")
def _(t: Translator, first: Value, second: Value) -> list[Any]:
    """An open size is taken not to be broadcast. If it is, the reshape that follows fails."""
    if {first.count, second.count} == {0, None}:  # A scalar, and a tensor of unknown rank.
        every = f"torch.arange(len({second if first.count == 0 else first}), {made(first.dtype)})"
        return [every if x.count == 0 else t.constant([], x.dtype) for x in (first, second)]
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
