"""librosa as it was before 0.8."""

import importlib
import inspect
from typing import Any

import numpy as np


def _librosa() -> Any:
    return importlib.import_module("librosa")


def write_wav(path: Any, y: np.ndarray, sr: int, norm: bool = False) -> None:
    """`y` has its channels first."""
    if norm and np.issubdtype(y.dtype, np.floating):
        y = _librosa().util.normalize(y, norm=np.inf, axis=None)
    wavfile = importlib.import_module("scipy.io.wavfile")
    wavfile.write(path, sr, y.T if y.ndim > 1 and y.shape[0] == 2 else y)


def with_area_norm(mel: Any, *args: Any, **options: Any) -> Any:
    """`norm=1` gave each filter the same area, which is now called "slaney"."""
    options |= zip(inspect.signature(mel).parameters, args)
    if options.get("norm") == 1:
        options["norm"] = "slaney"
    return mel(**options)


def logamplitude(
    S: Any, ref: Any = 1.0, amin: float = 1e-10, top_db: Any = 80.0, ref_power: Any = None
) -> np.ndarray:
    ref = ref if ref_power is None else ref_power
    return _librosa().power_to_db(S, ref=ref, amin=amin, top_db=top_db)


def rmse(y: Any = None, S: Any = None, frame_length: int = 2048, *args: Any, **options: Any) -> Any:
    options |= zip(("hop_length", "center", "pad_mode"), args)
    if S is not None:  # A spectrogram's value was not yet scaled by the length of its frames.
        return np.sqrt(np.mean(np.abs(S) ** 2, axis=0, keepdims=True))
    options.setdefault("pad_mode", "reflect")
    return _librosa().feature.rms(y=y, frame_length=frame_length, **options)
