"""16-bit WAV files, and the spectrograms and cepstra of speech models."""

import io
import wave
from typing import Any, NamedTuple

import numpy as np

from evergraph.graph import Tensor, TensorLike, attr
from evergraph.ops.strings.common import host_op

__all__ = ["audio_spectrogram", "decode_wav", "encode_wav", "mfcc"]

_FULL_SCALE = 2**15

DECODE_WAV = host_op(
    "DecodeWav(contents: string) -> audio: float32, sample_rate: int32",
    desired_channels=attr.INT(-1),
    desired_samples=attr.INT(-1),
)
ENCODE_WAV = host_op("EncodeWav(audio: float32, #sample_rate: int32) -> contents: string")
SPECTROGRAM = host_op(
    "AudioSpectrogram(input: float32) -> spectrogram: float32",
    window_size=attr.INT,
    stride=attr.INT,
    magnitude_squared=attr.BOOL(False),
)
MFCC = host_op(
    "Mfcc(spectrogram: float32, #sample_rate: int32) -> float32",
    upper_frequency_limit=attr.FLOAT(4000),
    lower_frequency_limit=attr.FLOAT(20),
    filterbank_channel_count=attr.INT(40),
    dct_coefficient_count=attr.INT(13),
)


class DecodeWav(NamedTuple):
    audio: Tensor
    sample_rate: Tensor


def decode_wav(
    contents: TensorLike,
    desired_channels: int = -1,
    desired_samples: int = -1,
    name: str | None = None,
) -> DecodeWav:
    wanted = {"desired_channels": desired_channels, "desired_samples": desired_samples}
    return DecodeWav(*DECODE_WAV(contents, name=name, **wanted))


@DECODE_WAV.shape
def _(contents: Tensor, *, desired_channels: int, desired_samples: int) -> Any:
    contents.shape.with_rank(0)
    return [[None if size == -1 else size for size in (desired_samples, desired_channels)], []]


@DECODE_WAV.kernel
def _(contents: np.ndarray, *, desired_channels: int, desired_samples: int) -> tuple[Any, int]:
    try:
        with wave.open(io.BytesIO(contents.item())) as file:
            channels, width, rate, count = file.getparams()[:4]
            data = file.readframes(count)
    except (wave.Error, EOFError) as error:
        raise ValueError(f"Not a WAV file of 16-bit PCM: {str(error) or 'too short'}") from None
    if width != 2:
        raise ValueError(f"Can only read 16-bit WAV files, but received {8 * width}")
    if len(data) < 2 * channels * count:
        raise ValueError("Data too short: the WAV file holds fewer samples than its header says")
    audio = np.frombuffer(data, "<i2").reshape(-1, channels) / np.float32(_FULL_SCALE)
    if desired_samples != -1:
        audio = np.pad(audio[:desired_samples], [(0, max(desired_samples - count, 0)), (0, 0)])
    if desired_channels != -1:
        audio = audio[:, np.minimum(np.arange(desired_channels), channels - 1)]
    return audio, rate


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Tensor:
    return ENCODE_WAV(audio, sample_rate, name=name)


@ENCODE_WAV.shape
def _(audio: Tensor, rate: Tensor) -> Any:
    audio.shape.with_rank(2)
    return []


@ENCODE_WAV.kernel
def _(audio: np.ndarray, rate: int) -> bytes:
    if audio.ndim != 2 or not audio.shape[1] or rate <= 0:
        raise ValueError("audio must be [samples, channels], and sample_rate positive")
    scaled = np.trunc(audio.astype(np.float64) * _FULL_SCALE + np.copysign(0.5, audio))
    contents = io.BytesIO()
    with wave.open(contents, "wb") as file:
        file.setparams((audio.shape[1], 2, rate, len(audio), "NONE", ""))
        file.writeframes(scaled.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2").tobytes())
    return contents.getvalue()


def audio_spectrogram(
    input: TensorLike,
    window_size: int,
    stride: int,
    magnitude_squared: bool = False,
    name: str | None = None,
) -> Tensor:
    return SPECTROGRAM(
        input,
        window_size=window_size,
        stride=stride,
        magnitude_squared=magnitude_squared,
        name=name,
    )


def _layout(samples: int | None, window_size: int, stride: int) -> tuple[Any, int]:
    """The number of frames, and the length of each one's transform."""
    if window_size < 2 or stride < 1:
        raise ValueError("window_size must be at least 2, and stride at least 1")
    frames = None if samples is None else max((samples - window_size) // stride + 1, 0)
    return frames, 1 << (window_size - 1).bit_length()


@SPECTROGRAM.shape
def _(audio: Tensor, *, window_size: int, stride: int) -> Any:
    samples, channels = audio.shape.with_rank(2).as_list()
    frames, length = _layout(samples, window_size, stride)
    return [channels, frames, length // 2 + 1]


@SPECTROGRAM.kernel
def _(audio: np.ndarray, *, window_size: int, stride: int, magnitude_squared: bool) -> np.ndarray:
    frames, length = _layout(len(audio), window_size, stride)
    pieces = audio.T[:, np.arange(frames)[:, None] * stride + np.arange(window_size)]
    magnitudes = np.abs(np.fft.rfft(pieces * np.hanning(window_size + 1)[:-1], length))
    return magnitudes**2 if magnitude_squared else magnitudes


def mfcc(
    spectrogram: Any,
    sample_rate: Any,
    upper_frequency_limit: float = 4000,
    lower_frequency_limit: float = 20,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
    name: str | None = None,
) -> Tensor:
    return MFCC(
        spectrogram,
        sample_rate,
        upper_frequency_limit=upper_frequency_limit,
        lower_frequency_limit=lower_frequency_limit,
        filterbank_channel_count=filterbank_channel_count,
        dct_coefficient_count=dct_coefficient_count,
        name=name,
    )


@MFCC.shape
def _(spectrogram: Tensor, rate: Tensor, *, dct_coefficient_count: int) -> Any:
    return [*spectrogram.shape.with_rank(3).as_list()[:2], dct_coefficient_count]


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


@MFCC.kernel
def _(
    power: np.ndarray,
    rate: int,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> np.ndarray:
    low, high, count = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    if not (0 <= low < high and 1 <= dct_coefficient_count <= count):
        raise ValueError("Mfcc wants 0 <= lower < upper, and no more coefficients than channels")
    spacing = rate / 2 / (power.shape[2] - 1)
    bins = np.arange(int(1.5 + low / spacing), min(int(high / spacing) + 1, power.shape[2]))
    places = (_mel(bins * spacing) - _mel(low)) / (_mel(high) - _mel(low)) * (count + 1)
    triangles = np.maximum(1 - np.abs(places[:, None] - np.arange(1, count + 1)), 0)
    energies = np.log(np.maximum(np.sqrt(power[..., bins]) @ triangles, 1e-12))
    angles = np.outer(np.arange(count) + 0.5, np.arange(dct_coefficient_count)) * np.pi / count
    return energies @ np.cos(angles) * np.sqrt(2 / count)
