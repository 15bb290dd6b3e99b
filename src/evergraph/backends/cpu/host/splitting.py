"""The kernel that splits strings at any of some bytes."""

import functools
from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, ragged_indices
from evergraph.backends.cpu.host.language import along, native
from evergraph.ops.strings.joining import SPLIT


@native
def _split(lines: Array, marks: Any, skip_empty: bool, counts: Array, words: Any) -> int:
    """Counts the words, and makes them if there is an array for them. No marks part each byte."""
    total = 0
    for i in along(lines, counts):
        line, start, before = lines[i], 0, total
        for end in range(1 if marks is None else 0, len(line) + (len(line) > 0)):
            if marks is None or end == len(line) or marks[line[end]]:
                if end > start or not skip_empty:
                    if words is not None:
                        words[total] = line[start:end]
                    total += 1
                start = end if marks is None else end + 1
        counts[i] = total - before
    return total


@functools.lru_cache(64)
def _marks(delimiters: bytes) -> Array | None:
    return np.isin(np.arange(256), list(delimiters)) if delimiters else None


@SPLIT.kernel
def _(lines: Array, delimiter: Array, *, skip_empty: bool) -> tuple[Array, ...]:
    if lines.ndim != 1:
        raise ValueError(f"input must be a vector, got shape: {list(lines.shape)}")
    marks, counts = _marks(delimiter.item()), np.empty(len(lines), np.int64)
    words = np.empty(_split(lines, marks, skip_empty, counts, None), object)
    _split(lines, marks, skip_empty, counts, words)
    indices, shape = ragged_indices(counts, len(words))
    return indices, words, shape
