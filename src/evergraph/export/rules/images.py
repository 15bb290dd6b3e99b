"""Resizing, cropping, colours, and the ops that pick boxes."""

from typing import Any

from evergraph.base import dtypes
from evergraph.export.program import DEVICE
from evergraph.export.rules.arithmetic import cast_to
from evergraph.export.translation import Translator, rule
from evergraph.export.values import (
    Number,
    Unsupported,
    Value,
    attribute,
    channels_first,
    listed,
    literal,
)

_FIRST = channels_first(4)


def _floats(x: Value) -> str:
    return x.ordered(_FIRST) + ".float()" * (x.dtype is not dtypes.float32)


def _resized(t: Translator, x: Value, *sides: Number) -> str:
    kind, size = t.op.definition.type.removeprefix("Resize").removesuffix("Grad"), literal(sides)
    corners, centres = t.op.attrs["align_corners"], t.op.attrs.get("half_pixel_centers")
    grid = ", align_corners=True" * corners + ", half_pixel=True" * bool(centres)
    if kind == "NearestNeighbor" and not grid and x.dtype.is_floating:
        text = f"F.interpolate({x.ordered(_FIRST)}, {size}, mode='nearest')"
    elif kind == "NearestNeighbor":
        text = f"resize_nearest({x.ordered(_FIRST)}, {size}{grid})"
    elif kind == "Bilinear" and grid:
        text = f"F.interpolate({_floats(x)}, {size}, mode='bilinear', align_corners={corners})"
    else:
        text = f"resize_{kind.lower()}({_floats(x)}, {size}{grid})"
    return text


@rule("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")
def _(t: Translator, x: Value, size: Value) -> Value:
    return t.emit(_resized(t, x, *t.numbers(size, 2)), order=_FIRST)


@rule("ResizeBilinearGrad", "ResizeNearestNeighborGrad", "ResizeBicubicGrad")
def _(t: Translator, grad: Value, given: Value) -> Value:
    """Resizing multiplies by a matrix on each side, which is the identity resized."""
    is_size, shares = given.dtype is dtypes.int32, []
    for axis in 1, 2:
        size = t.numbers(given, 2)[axis - 1] if is_size else t.size(given, axis)
        text = f"torch.eye({size}, {size}, device={DEVICE}).float()[None, None]"
        eye = Value(text, dtypes.float32, order=_FIRST)
        text = f"{_resized(t, eye, t.size(grad, axis), size)}[0, 0]"
        shares.append(t.emit(text, eye, hint="shares"))
    text, dtype = f"{shares[0]}.T @ {_floats(grad)} @ {shares[1]}", t.op.outputs[0].dtype
    return t.emit(text if dtype is dtypes.float32 else f"({text}){cast_to(dtype)}", order=_FIRST)


@rule("CropAndResize")
def _(t: Translator, x: Value, boxes: Value, owners: Value, size: Value) -> str:
    options = ", nearest=True" * (t.op.attrs["method"] == "nearest")
    if outside := attribute(t.op.attrs["extrapolation_value"]):
        options += f", outside={literal(outside)}"
    images = f"{x}" + ".float()" * (x.dtype is not dtypes.float32)
    return f"crop_and_resize({images}, {boxes}, {owners}, {tuple(size.fixed)}{options})"


@rule("NonMaxSuppression", *(f"NonMaxSuppressionV{number}" for number in (2, 3, 4, 5)))
def _(t: Translator, boxes: Value, scores: Value, most: Value, *given: Value) -> list[Any]:
    if len(given) == 3 and given[2].constant != 0:
        raise Unsupported("does soft suppression")
    limits = [each.operand for each in given[:2]] or [str(attribute(t.op.attrs["iou_threshold"]))]
    limits = limits[:1] if limits[1:] == ["(-torch.inf)"] else limits
    text = f"non_max_suppression({boxes}, {scores}, {listed([t.number(most), *limits])})"
    kept = t.emit(text, Value("", dtypes.int32, (None,)), hint="kept")
    count, results = f"{kept}.shape[0]", [f"{kept}", f"{scores}[{kept}]"]
    if t.op.attrs.get("pad_to_max_output_size"):
        results = [f"F.pad({each}, (0, {t.number(most)} - {count}))" for each in results]
    if len(t.op.outputs) == 1:
        return [kept]
    return [*results[: len(t.op.outputs) - 1], t.from_number(t.let(count, "count"))]


@rule("CombinedNonMaxSuppression")
def _(t: Translator, boxes: Value, scores: Value, each: Value, total: Value, *limits: Value) -> Any:
    most = t.number(total)
    if t.op.attrs["pad_per_class"]:
        most = t.compute("min({}, {} * {})", most, t.number(each), t.size(scores, 2))
    given = listed([t.number(each), most, *(limit.operand for limit in limits)])
    found = t.emit_all(f"suppress_by_class({boxes}, {scores}, {given})", t.op.outputs)
    return [f"{found[0]}.clamp(0.0, 1.0)" if t.op.attrs["clip_boxes"] else found[0], *found[1:]]


@rule("AdjustContrastv2")
def _(t: Translator, x: Value, factor: Value) -> str:
    mean = t.emit(f"{x}.mean((-3, -2), keepdim=True)", Value("", x.dtype), hint="mean")
    return f"({x} - {mean}) * {factor.operand} + {mean}"


rule("RGBToHSV")(lambda t, x: f"rgb_to_hsv({x})")
rule("HSVToRGB")(lambda t, x: f"hsv_to_rgb({x})")
rule("AdjustHue")(lambda t, x, delta: f"adjust_hue({x}, {delta.operand})")
rule("AdjustSaturation")(lambda t, x, scale: f"adjust_saturation({x}, {scale.operand})")


@rule("ImageProjectiveTransform", "ImageProjectiveTransformV2")
def _(t: Translator, x: Value, transforms: Value, given: Value | None = None) -> str:
    size = t.numbers(given, 2) if given else [t.size(x, 1), t.size(x, 2)]
    is_nearest = t.op.attrs["interpolation"] == "NEAREST"
    text = f"warp({x}, {transforms}, {literal(size)}, nearest={is_nearest})"
    return text + cast_to(x.dtype) * (x.dtype is not dtypes.float32)


@rule("Dequantize")
def _(t: Translator, x: Value, low: Value, high: Value) -> str:
    if t.op.attrs["mode"] != "MIN_COMBINED":
        raise Unsupported("dequantizes a value that is not a constant")
    step = f"({high} - {low}) / {x.dtype.max - x.dtype.min}"
    return f"({x}.float() - {literal(x.dtype.min)}) * ({step}) + {low}"
