"""Arrays as the histograms, images and sounds that TensorBoard shows."""

import functools
import io
import sys
import wave
from typing import Any

import numpy as np

from evergraph.formats import protos


@functools.cache
def _bucket_limits() -> np.ndarray:
    positive, limit = [], 1e-12
    while limit < 1e20:
        positive.append(limit)
        limit *= 1.1
    positive.append(sys.float_info.max)
    return np.array([*(-limit for limit in reversed(positive)), 0.0, *positive])


def histogram(values: np.ndarray) -> Any:
    """The HistogramProto of finite values, in TensorFlow's buckets."""
    limits = _bucket_limits()
    ordered = np.sort(values, axis=None).astype(np.float64, copy=False)
    ends = np.searchsorted(ordered, limits)
    ends[-1] = ordered.size
    counts = np.diff(ends, prepend=0)
    # A run of empty buckets is stored as one, under the run's last limit.
    kept = (counts > 0) | np.append(counts[1:] > 0, True)
    with np.errstate(over="ignore", invalid="ignore"):
        total, squares = ordered.sum(), np.einsum("i,i", ordered, ordered)
    return protos.HistogramProto(
        min=ordered[0] if ordered.size else limits[-1],
        max=ordered[-1] if ordered.size else limits[0],
        num=ordered.size,
        sum=total,
        sum_squares=squares,
        bucket_limit=limits[kept].tolist(),
        bucket=counts[kept].tolist(),
    )


def _to_bytes(pixels: np.ndarray, bad_color: np.ndarray) -> np.ndarray:
    """Scales the largest magnitude to the end of the range; 0 is grey if any value is negative."""
    with np.errstate(over="ignore"):
        pixels = pixels.astype(np.float32)
    finite = np.isfinite(pixels).all(axis=-1, keepdims=True)
    pixels = np.where(finite, pixels, np.float32(0))
    reach, offset = (127, 128) if pixels.min() < 0 else (255, 0)
    largest = np.abs(pixels).max()
    scale = np.float32(reach) / largest if largest >= 1e-6 else np.float32(0)
    scaled = (pixels * scale + np.float32(offset)).astype(np.uint8)
    return np.where(finite, scaled, bad_color[: pixels.shape[-1]]).astype(np.uint8)


def image(pixels: np.ndarray, bad_color: np.ndarray) -> Any:
    """A Summary.Image of a [height, width, channels] array."""
    from PIL import Image  # Slow to import, and few programs need it.

    height, width, depth = pixels.shape
    if pixels.dtype != np.uint8:
        pixels = _to_bytes(pixels, bad_color)
    png = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels[..., 0] if depth == 1 else pixels)).save(png, "PNG")
    return protos.Summary.Image(
        height=height, width=width, colorspace=depth, encoded_image_string=png.getvalue()
    )


def audio(samples: np.ndarray, sample_rate: float) -> Any:
    """A Summary.Audio of a [frames, channels] array whose values lie in [-1, 1]."""
    frames, channels = samples.shape
    scaled = np.clip(np.nan_to_num(samples), -1, 1).astype(np.float64) * 32768
    rounded = np.trunc(scaled + np.copysign(0.5, scaled))
    wav = io.BytesIO()
    with wave.open(wav, "wb") as writer:
        writer.setnchannels(channels)
        writer.setsampwidth(2)
        writer.setframerate(max(1, round(sample_rate)))
        writer.writeframes(np.minimum(rounded, 32767).astype(np.int16).tobytes())
    return protos.Summary.Audio(
        sample_rate=sample_rate,
        num_channels=channels,
        length_frames=frames,
        encoded_audio_string=wav.getvalue(),
        content_type="audio/wav",
    )
