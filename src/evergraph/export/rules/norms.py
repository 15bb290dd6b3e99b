"""Normalization: the fused ops, and the arithmetic that `tf.nn.batch_normalization` spells out."""

import math
from typing import Any

import numpy as np

from evergraph.export.program import LAYER, Layer, Stored
from evergraph.export.rules.products import typed
from evergraph.export.rules.windows import order_of
from evergraph.export.translation import Translator, rule
from evergraph.export.values import Order, Value, attribute, channels_first, literal
from evergraph.graph import Operation, Tensor

_ADD = ("Add", "AddV2")


def _layer(
    t: Translator, kind: str, source: str, arguments: dict[str, Any], **parts: Value
) -> Layer | None:
    """A constant, such as the ones of a norm with no scale, is stored like a weight."""
    weights = {}
    for name, part in parts.items():
        if not part.is_weight and part.constant is None or part.order:
            return None
        stored = part.text if part.constant is None else t.stored(part.constant, part.dtype)
        weights[name] = Stored(stored)
    if all(part.constant is not None for part in parts.values()):
        return None
    return Layer(kind, arguments | typed(parts["weight"]), weights, f"{LAYER}({source})")


def _batch_norm(t: Translator, x: Value, order: Order, epsilon: float, *parts: Value) -> Value:
    scale, offset, mean, variance = parts
    source = x.ordered(order)
    arguments = {"num_features": scale.size(0), "eps": epsilon}
    kind = f"BatchNorm{max(len(order) - 2, 1)}d"
    named = {"weight": scale, "bias": offset, "running_mean": mean, "running_var": variance}
    layer = _layer(t, kind, source, arguments, **named)
    statistics = ", ".join(f"{each}" + ".detach()" * _learns(t, each) for each in (mean, variance))
    text = f"F.batch_norm({source}, {statistics}, {scale}, {offset}, eps={epsilon})"
    return t.emit(text, order=order, layer=layer)


def _learns(t: Translator, x: Value) -> bool:
    return t.program.weights[x.text].trainable if x.is_weight else x.constant is None


@rule("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _(t: Translator, x: Value, scale: Value, offset: Value, *statistics: Value) -> list[Any]:
    order, epsilon = order_of(t.op, 4), attribute(t.op.attrs["epsilon"])
    spare = t.constant(0, scale.dtype)  # V3 hands its gradient one more, which nothing reads.
    if not t.op.attrs["is_training"]:
        y = _batch_norm(t, x, order, epsilon, scale, offset, *statistics)
        return [y, *statistics * 2, spare]
    source = x.ordered(order)
    mean, variance = t.emit_all(f"channel_moments({source})", t.op.outputs[1:3])
    count = t.let(f"{source}.numel() // {source}.shape[1]", "count")
    if all(x.size(axis) == 1 for axis in order[2:]):  # PyTorch refuses a single value a channel.
        a, b, c, d = (f"{each}[:, None, None]" for each in (mean, variance, scale, offset))
        text = f"({source} - {a}) * torch.rsqrt({b} + {epsilon}) * {c} + {d}"
    else:
        text = f"F.batch_norm({source}, None, None, {scale}, {offset}, True, eps={epsilon})"
    unbiased = f"{variance} * ({count} / max({count} - 1, 1))"
    return [t.emit(text, order=order), mean, unbiased, mean, variance, spare]


@rule("BatchNormWithGlobalNormalization")
def _(t: Translator, x: Value, mean: Value, variance: Value, offset: Value, scale: Value) -> Value:
    if not t.op.attrs["scale_after_normalization"]:
        scale = t.constant(np.ones(mean.size(0) or 1), x.dtype)
    epsilon = attribute(t.op.attrs["variance_epsilon"])
    return _batch_norm(t, x, channels_first(4), epsilon, scale, offset, mean, variance)


@rule("LRN")
def _(t: Translator, x: Value) -> Value:
    attrs, order = t.op.attrs, channels_first(4)
    size = 2 * attrs["depth_radius"] + 1
    alpha, beta, k = map(attribute, (attrs["alpha"] * size, attrs["beta"], attrs["bias"]))
    text = f"F.local_response_norm({x.ordered(order)}, {size}, {alpha}, {beta}, {k})"
    return t.emit(text, order=order)


def _parts(t: Translator) -> dict[str, Tensor] | None:
    """Matches `x * inverse + (offset - mean * inverse)`.

    There `inverse` is `rsqrt(variance + epsilon) * scale`. Scale and offset may be left out.
    """
    scaled, shift = t.maker(t.op.inputs[0], "Mul"), t.maker(t.op.inputs[1], "Sub", "Mul")
    if scaled is None or shift is None:
        return None
    x, inverse = scaled.inputs
    parts = {"x": x}
    centre: Operation | None
    if shift.type == "Sub":
        parts["offset"], centre = shift.inputs[0], t.maker(shift.inputs[1], "Mul")
        parts["mean"] = centre.inputs[0] if centre else x
    else:
        negated = t.maker(shift.inputs[0], "Neg")
        parts["mean"], centre = (negated.inputs[0], shift) if negated else (x, None)
    if centre is None or centre.inputs[1] is not inverse:
        return None
    if with_scale := t.maker(inverse, "Mul"):
        inverse, parts["scale"] = with_scale.inputs
    root = t.maker(inverse, "Rsqrt")
    if (total := root and t.maker(root.inputs[0], *_ADD)) is None:
        return None
    parts["variance"], parts["epsilon"] = total.inputs
    return parts


def _moment_axes(t: Translator, x: Tensor, mean: Tensor, variance: Tensor) -> list[int] | None:
    """The axes over which these are the moments of `x`, if they are."""
    first, second = t.maker(mean, "Mean"), t.maker(variance, "Mean")
    squares = second and t.maker(second.inputs[0], "SquaredDifference")
    if first is None or second is None or squares is None:
        return None
    stopped = t.maker(squares.inputs[1], "StopGradient")
    centre = stopped.inputs[0] if stopped else squares.inputs[1]
    axes = [t.values[each.inputs[1]].constant for each in (first, second)]
    is_match = first.inputs[0] is squares.inputs[0] is x and centre is first.outputs[0]
    if not is_match or not (first.attrs["keep_dims"] and second.attrs["keep_dims"]):
        return None
    if axes[0] is None or axes[1] is None or not np.array_equal(axes[0], axes[1]):
        return None
    return sorted(axis % t.values[x].known_rank for axis in axes[0].reshape(-1).tolist())


def spelled_out(t: Translator) -> Value | None:
    """The batch, layer or instance norm that ends in this Add, if one does."""
    if (found := _parts(t)) is None:
        return None
    parts = {name: t.read(tensor, t.op) for name, tensor in found.items()}
    x, mean, variance = parts["x"], parts["mean"], parts["variance"]
    if parts["epsilon"].scalar is None or (x.rank or 0) < 2 or (width := x.size(-1)) is None:
        return None
    rank, epsilon = x.known_rank, float(literal(parts["epsilon"].constant).strip("()"))
    scale = parts.get("scale") or t.constant(np.ones(width), x.dtype)
    offset = parts.get("offset") or t.constant(np.zeros(width), x.dtype)
    if not scale.sizes == offset.sizes == (width,) or rank > 5 or epsilon <= 0:
        return None
    order = channels_first(rank)
    if all(
        each.is_weight and not _learns(t, each) and each.sizes == (width,)
        for each in (mean, variance)
    ):
        return _batch_norm(t, x, order, epsilon, scale, offset, mean, variance)
    axes = _moment_axes(t, found["x"], found["mean"], found["variance"])
    if axes == [rank - 1]:
        arguments = {"normalized_shape": width, "eps": epsilon}
        layer = _layer(t, "LayerNorm", f"{x}", arguments, weight=scale, bias=offset)
        return t.emit(f"F.layer_norm({x}, [{width}], {scale}, {offset}, {epsilon})", layer=layer)
    area = math.prod(x.size(axis) or 2 for axis in order[2:])
    if axes == list(order[2:]) and area > 1:
        source, arguments = (
            x.ordered(order),
            {"num_features": width, "eps": epsilon, "affine": True},
        )
        layer = _layer(t, f"InstanceNorm{rank - 2}d", source, arguments, weight=scale, bias=offset)
        text = f"F.instance_norm({source}, weight={scale}, bias={offset}, eps={epsilon})"
        return t.emit(text, order=order, layer=layer)
    return None
