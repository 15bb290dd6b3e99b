"""Frames, windows, spectrograms and mel scales."""

import math
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, convert_to_tensor, name_scope
from evergraph.ops.arrays.common import size_along
from evergraph.ops.math.fourier import fitted
from evergraph.ops.static import static_int

__all__ = [
    "frame", "hamming_window", "hann_window", "inverse_stft", "inverse_stft_window_fn",
    "linear_to_mel_weight_matrix", "mfccs_from_log_mel_spectrograms", "overlap_and_add", "stft",
]  # fmt: skip


def _cosine_window(default_name: str, level: float) -> Callable[..., Tensor]:
    def window(
        window_length: Any, periodic: Any = True, dtype: Any = dtypes.float32, name: Any = None
    ) -> Tensor:
        if not dtype.is_floating:
            raise ValueError(f"dtype must be a floating point type. Found {dtype}")
        with name_scope(name, default_name, [window_length]):
            length = convert_to_tensor(window_length, dtypes.int32)
            # As in TensorFlow, only a window of even length is made periodic.
            period = ops.cast(length - 1 + ops.to_int32(periodic) * (1 - length % 2), dtype)
            angles = 2 * math.pi * ops.cast(ops.range(length), dtype) / period
            return ops.where_v2(length > 1, level - (1 - level) * ops.cos(angles), 1)

    return window


hann_window = _cosine_window("hann_window", 0.5)
hamming_window = _cosine_window("hamming_window", 0.54)


def _frame_places(count: Any, length: Any, step: Any) -> Tensor:
    return ops.expand_dims(ops.range(count) * step, 1) + ops.range(length)


def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "frame", [signal, frame_length, frame_step]):
        signal = convert_to_tensor(signal)
        size = size_along(signal, axis)
        if pad_end:
            count = -(-size // frame_step)
            lacking = ops.maximum(frame_length + frame_step * (count - 1) - size, 0)
            rank = ops.rank(signal)
            paddings = ops.expand_dims(ops.one_hot(axis % rank, rank, lacking, 0), 1) * [0, 1]
            sizes, signal = signal.shape.sizes, ops.pad(signal, paddings, constant_values=pad_value)
            if sizes and (along := static_int(convert_to_tensor(axis))) is not None:
                signal.set_shape(
                    [None if at == along % len(sizes) else n for at, n in enumerate(sizes)]
                )
        else:
            count = ops.maximum(1 + (size - frame_length) // frame_step, 0)
        return ops.gather(signal, _frame_places(count, frame_length, frame_step), axis=axis)


def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "overlap_and_add", [signal, frame_step]):
        signal = convert_to_tensor(signal)
        signal.shape.with_rank_at_least(2)
        count, length = size_along(signal, -2), size_along(signal, -1)
        total = length + frame_step * (count - 1)
        samples = ops.transpose(ops.reshape(signal, [-1, count * length]))
        places = ops.reshape(_frame_places(count, length, frame_step), [-1])
        summed = ops.transpose(ops.unsorted_segment_sum(samples, places, total))
        return ops.reshape(summed, ops.concat([ops.shape(signal)[:-2], [total]], 0))


def _enclosing_power_of_two(length: Any) -> Any:
    length = convert_to_tensor(length, dtypes.int32)
    if (known := static_int(length)) is not None:
        return 1 << (known - 1).bit_length()
    return 2 ** ops.count_nonzero(length > [2**n for n in range(31)], dtype=dtypes.int32)


def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "stft", [signals, frame_length, frame_step]):
        frames = frame(signals, frame_length, frame_step, pad_end)
        if window_fn is not None:
            frames *= window_fn(convert_to_tensor(frame_length), dtype=frames.dtype)
        fft_length = _enclosing_power_of_two(frame_length) if fft_length is None else fft_length
        return ops.rfft(frames, [fft_length])


def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    name: str | None = None,
) -> Tensor:
    with name_scope(name, "inverse_stft", [stfts]):
        fft_length = _enclosing_power_of_two(frame_length) if fft_length is None else fft_length
        frames = fitted(ops.irfft(stfts, [fft_length]), [frame_length])
        if window_fn is not None:
            frames *= window_fn(convert_to_tensor(frame_length), dtype=frames.dtype)
        return overlap_and_add(frames, frame_step)


def inverse_stft_window_fn(
    frame_step: Any, forward_window_fn: Any = hann_window, name: str | None = None
) -> Callable[..., Tensor]:
    def window(frame_length: Any, dtype: Any) -> Tensor:
        with name_scope(name, "inverse_stft_window_fn"):
            forward = forward_window_fn(frame_length, dtype=dtype)
            phases = ops.range(frame_length) % frame_step
            overlap = ops.unsorted_segment_sum(ops.square(forward), phases, frame_step)
            return forward / ops.gather(overlap, phases)

    return window


def linear_to_mel_weight_matrix(
    num_mel_bins: Any = 20,
    num_spectrogram_bins: Any = 129,
    sample_rate: Any = 8000,
    lower_edge_hertz: Any = 125.0,
    upper_edge_hertz: Any = 3800.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    if not isinstance(num_spectrogram_bins, Tensor) and num_spectrogram_bins <= 0:
        raise ValueError(f"num_spectrogram_bins must be positive. Got: {num_spectrogram_bins}")
    nyquist = math.inf if isinstance(sample_rate, Tensor) else sample_rate / 2
    if num_mel_bins <= 0 or not 0 <= lower_edge_hertz < upper_edge_hertz <= nyquist:
        raise ValueError(
            "num_mel_bins must be positive, and 0 <= lower_edge_hertz < upper_edge_hertz <= "
            f"sample_rate / 2. Got {num_mel_bins}, {lower_edge_hertz}, {upper_edge_hertz} and "
            f"{sample_rate}."
        )

    def mels(hertz: Any) -> Tensor:
        return 1127 * ops.log(1 + convert_to_tensor(hertz, dtype) / 700)

    with name_scope(name, "linear_to_mel_weight_matrix") as scope:
        top = ops.cast(sample_rate, dtype) / 2
        bins = mels(ops.linspace(ops.zeros_like(top), top, num_spectrogram_bins))[:, None]
        edges = ops.linspace(mels(lower_edge_hertz), mels(upper_edge_hertz), num_mel_bins + 2)
        low, middle, high = edges[:-2], edges[1:-1], edges[2:]
        triangles = ops.minimum((bins - low) / (middle - low), (high - bins) / (high - middle))
        return ops.maximum(triangles, 0, scope)


def mfccs_from_log_mel_spectrograms(log_mel_spectrograms: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "mfccs_from_log_mel_spectrograms", [log_mel_spectrograms]):
        x = convert_to_tensor(log_mel_spectrograms, dtypes.float32)
        return ops.dct(x) * ops.rsqrt(2 * ops.to_float(size_along(x, -1)))
