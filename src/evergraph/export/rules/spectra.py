"""Fourier transforms, and the front ends of speech models."""

from evergraph.export.translation import Translator, rule
from evergraph.export.values import Value, listed, literal


@rule("FFT", "IFFT", "FFT2D", "IFFT2D", "RFFT", "IRFFT", "RFFT2D", "IRFFT2D")
def _(t: Translator, x: Value, *length: Value) -> str:
    name = t.op.definition.type.lower().removesuffix("d")
    sizes = [t.numbers(each, 1 + name.endswith("2")) for each in length]
    given = [literal(each if name.endswith("2") else each[0]) for each in sizes]
    return f"torch.fft.{name}({', '.join([f'{x}', *given])})"


@rule("AudioSpectrogram")
def _(t: Translator, audio: Value) -> str:
    text = f"frame_spectra({audio}, {t.op.attrs['window_size']}, {t.op.attrs['stride']})"
    return text + " ** 2" * t.op.attrs["magnitude_squared"]


@rule("Mfcc")
def _(t: Translator, power: Value, rate: Value) -> str:
    limits = [t.op.attrs[f"{end}_frequency_limit"] for end in ("lower", "upper")]
    counts = [t.op.attrs[f"{kind}_count"] for kind in ("filterbank_channel", "dct_coefficient")]
    return f"mel_cepstra({power}, {rate}, {listed(limits + counts)})"
