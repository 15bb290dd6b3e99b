"""Padding lists of ids. Keras-Preprocessing has this too, but not for NumPy 2."""

from typing import Any

import numpy as np

from evergraph.keras.layers.settings import choice


def pad_sequences(
    sequences: Any, maxlen: int | None = None, dtype: Any = "int32", padding: str = "pre",
    truncating: str = "pre", value: Any = 0.0,
) -> np.ndarray:  # fmt: skip
    if not hasattr(sequences, "__len__") or not all(hasattr(x, "__len__") for x in sequences):
        raise ValueError("`sequences` must be a list of iterables.")
    pads_first = choice(padding, "padding", "pre", "post") == "pre"
    cuts_first = choice(truncating, "truncating", "pre", "post") == "pre"
    if isinstance(value, str) and np.dtype(dtype).kind not in "OU":
        raise ValueError(f"`dtype` {dtype} cannot hold the string {value!r}: use `dtype=object`.")
    length = max(map(len, sequences), default=0) if maxlen is None else maxlen
    step_shape = next((np.shape(each)[1:] for each in sequences if len(each)), ())
    rows = np.full((len(sequences), length, *step_shape), value, dtype)
    for index, sequence in enumerate(sequences):
        if count := min(len(sequence), length):
            kept = np.asarray(sequence[-count:] if cuts_first else sequence[:count], dtype)
            if kept.shape[1:] != step_shape:
                raise ValueError(
                    f"Shape of sample {kept.shape[1:]} of sequence at position {index} is "
                    f"different from expected shape {step_shape}"
                )
            rows[index, slice(-count, None) if pads_first else slice(count)] = kept
    return rows
