"""The ops that turn tensors into serialized Summary messages. summaries/ builds them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from evergraph.base import dtypes, errors
from evergraph.base.dtypes import DType
from evergraph.formats import protos, summary_values, tensors
from evergraph.graph import OpDef, Operation, attr

__all__: list[str] = []

_invalid = errors.InvalidArgumentError.of


def _summary_op(signature: str, **attrs: Any) -> OpDef:
    definition = OpDef(f"{signature} -> summary: string", on_host=True, **attrs)
    definition.shape(lambda *inputs: [])
    definition.no_gradient()
    return definition


def _serialized(values: Iterable[dict[str, Any]]) -> np.ndarray:
    return np.array(protos.Summary(value=values).SerializeToString(), object)


def _bracketed(array: np.ndarray) -> str:
    return f"[{','.join(map(str, array.shape))}]"


def _tag(tag: np.ndarray) -> str:
    if tag.size != 1:
        raise _invalid(f"tags must be scalar, but have shape {_bracketed(tag)}")
    return tag.flat[0].decode(errors="replace")


SCALAR_SUMMARY = _summary_op("ScalarSummary(tags: string, values: T)", T=attr.REAL)


@SCALAR_SUMMARY.kernel
def _(tags: np.ndarray, values: np.ndarray) -> np.ndarray:
    if tags.shape != values.shape:
        which = f" (tag '{_tag(tags)}')" if tags.size == 1 else ""
        raise _invalid(
            f"tags and values not the same shape: {_bracketed(tags)} != {_bracketed(values)}{which}"
        )
    with np.errstate(over="ignore"):
        numbers = values.astype(np.float32).reshape(-1).tolist()
    return _serialized(
        {"tag": tag.decode(errors="replace"), "simple_value": number}
        for tag, number in zip(tags.flat, numbers)
    )


HISTOGRAM_SUMMARY = _summary_op(
    "HistogramSummary(tag: string, values: T)", T=attr.REAL(dtypes.float32)
)


@HISTOGRAM_SUMMARY.kernel
def _(tag: np.ndarray, values: np.ndarray) -> np.ndarray:
    if not (finite := np.isfinite(values)).all():
        kind = "Nan" if np.isnan(values[~finite].flat[0]) else "Infinity"
        raise _invalid(
            f"{kind} in summary histogram for: {_tag(tag)}. The model has probably diverged."
        )
    return _serialized([{"tag": _tag(tag), "histo": summary_values.histogram(values)}])


def _numbered(tag: np.ndarray, kind: str, items: np.ndarray, most: int) -> list[tuple[str, Any]]:
    if most < 1:
        raise _invalid(f"The most {kind} outputs must be at least 1, not {most}.")
    stem = f"{_tag(tag)}/{kind}"
    return [(f"{stem}/{n}" if most > 1 else stem, item) for n, item in enumerate(items[:most])]


IMAGE_SUMMARY = _summary_op(
    "ImageSummary(tag: string, tensor: T)",
    T=attr.one_of(dtypes.uint8, dtypes.float32, dtypes.float16, dtypes.float64)(dtypes.float32),
    max_images=attr.INT(3),
    bad_color=attr.TENSOR(np.array([255, 0, 0, 255], np.uint8)),
)


@IMAGE_SUMMARY.kernel
def _(tag: np.ndarray, images: np.ndarray, *, max_images: int, bad_color: np.ndarray) -> np.ndarray:
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4):
        raise _invalid(f"Tensor must be 4-D with last dim 1, 3, or 4, not {_bracketed(images)}")
    if 0 in images.shape[1:]:
        raise _invalid(f"input tensor must have non-zero dims. Found: {_bracketed(images)}")
    if bad_color.ndim != 1 or bad_color.size < images.shape[3]:
        raise _invalid(f"bad_color must be a vector with a value for each channel: {bad_color}")
    return _serialized(
        {"tag": name, "image": summary_values.image(pixels, bad_color)}
        for name, pixels in _numbered(tag, "image", images, max_images)
    )


AUDIO_SUMMARY_V2 = _summary_op(
    "AudioSummaryV2(tag: string, tensor: float32, sample_rate: float32)", max_outputs=attr.INT(3)
)


@AUDIO_SUMMARY_V2.kernel
def _audio(tag: np.ndarray, clips: np.ndarray, rate: Any, *, max_outputs: int) -> np.ndarray:
    if clips.ndim not in (2, 3):
        raise _invalid(f"Tensor must be 3-D or 2-D, got: {_bracketed(clips)}")
    clips = clips[..., None] if clips.ndim == 2 else clips
    if np.size(rate) != 1 or not 0 < (rate := np.asarray(rate).item()) * clips.shape[2] < 2**31:
        raise _invalid(f"sample_rate must be > 0 and fit a WAV file, with a channel; got {rate}")
    if clips.shape[2] >= 2**15:
        raise _invalid(f"A WAV file cannot hold the {clips.shape[2]} channels of this tensor.")
    return _serialized(
        {"tag": name, "audio": summary_values.audio(samples, rate)}
        for name, samples in _numbered(tag, "audio", clips, max_outputs)
    )


AUDIO_SUMMARY = _summary_op(
    "AudioSummary(tag: string, tensor: float32)", sample_rate=attr.FLOAT, max_outputs=attr.INT(3)
)


@AUDIO_SUMMARY.kernel
def _(tag: np.ndarray, clips: np.ndarray, *, sample_rate: float, max_outputs: int) -> np.ndarray:
    return _audio(tag, clips, sample_rate, max_outputs=max_outputs)


TENSOR_SUMMARY_V2 = _summary_op(
    "TensorSummaryV2(tag: string, tensor: T, serialized_summary_metadata: string)"
)


@TENSOR_SUMMARY_V2.kernel
def _(tag: np.ndarray, value: np.ndarray, metadata: np.ndarray, *, T: DType) -> np.ndarray:
    try:
        parsed = protos.SummaryMetadata.FromString(metadata.item())
    except (DecodeError, ValueError):
        raise _invalid("serialized_summary_metadata is not one SummaryMetadata") from None
    proto = tensors.to_proto(value, T)
    return _serialized([{"tag": _tag(tag), "tensor": proto, "metadata": parsed}])


TENSOR_SUMMARY = _summary_op(
    "TensorSummary(tensor: T)",
    description=attr.STRING(""),
    labels=attr.STRINGS([]),
    display_name=attr.STRING(""),
)


@TENSOR_SUMMARY.kernel
def _(value: np.ndarray, *, T: DType, op: Operation) -> np.ndarray:
    return _serialized([{"node_name": op.name, "tensor": tensors.to_proto(value, T)}])


MERGE_SUMMARY = _summary_op("MergeSummary(inputs: N*string)")


@MERGE_SUMMARY.kernel
def _(inputs: list[np.ndarray]) -> np.ndarray:
    pieces = [piece for strings in inputs for piece in strings.flat]
    seen = set()
    for piece in pieces:
        try:
            values = protos.Summary.FromString(piece).value
        except DecodeError:
            raise _invalid("Could not parse one of the summary inputs") from None
        for value in values:
            if value.tag and value.tag in seen:
                raise _invalid(f"Duplicate tag {value.tag} found in summary inputs")
            seen.add(value.tag)
    # Messages laid end to end parse as their merge.
    return np.array(b"".join(pieces), object)
