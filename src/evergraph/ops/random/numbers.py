"""Turns blocks of random bits into uniform and normal numbers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from evergraph.base import dtypes
from evergraph.base.dtypes import DType
from evergraph.ops.random.streams import BLOCKS_PER_NUMBER, Noise, Source

# Blocks are worked on this many at a time, so that every step finds them in the cache.
_CHUNK = 8192
_TRUNCATION = 2.0
_SHORT_MANTISSAS = {dtypes.float16: 10, dtypes.bfloat16: 7}


def per_block(dtype: DType) -> int:
    return 2 if dtype.size == 8 else 4


def _in_chunks(count: int, dtype: DType, rows: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`count` numbers, where `rows(offsets)` gives a block's worth for each offset."""
    width = per_block(dtype)
    total = -(-count // width)
    if 0 < total <= _CHUNK:
        drawn = rows(np.arange(total, dtype=np.uint64)).ravel()[:count]
        return drawn.astype(dtype.as_numpy_dtype, copy=False)
    result = np.empty((total, width), dtype.as_numpy_dtype)
    for start in range(0, total, _CHUNK):
        end = min(total, start + _CHUNK)
        result[start:end] = rows(np.arange(start, end, dtype=np.uint64))
    return result.reshape(-1)[:count]


def _fractions(words: np.ndarray, dtype: DType) -> np.ndarray:
    """Numbers in [0, 1), whose mantissas are the words' low bits."""
    if dtype is dtypes.float64:
        high = words[:, 0::2] & np.uint32(2**20 - 1)
        return high * 2.0**-20 + words[:, 1::2] * 2.0**-52
    bits = _SHORT_MANTISSAS.get(dtype, 23)
    return (words & np.uint32(2**bits - 1)).view(np.int32).astype(np.float32) * np.float32(
        2.0**-bits
    )


def _normals(words: np.ndarray, dtype: DType) -> np.ndarray:
    """Box and Muller's transform, on each pair of fractions."""
    values = _fractions(words, dtype if dtype is dtypes.float64 else dtypes.float32)
    real = values.dtype.type
    radius = np.sqrt(np.log(np.maximum(values[:, 0::2].ravel(), real(1e-7))) * real(-2))
    angle = values[:, 1::2].ravel() * real(2 * math.pi)
    flat = values.reshape(-1)
    np.multiply(np.sin(angle), radius, out=flat[0::2])
    np.multiply(np.cos(angle), radius, out=flat[1::2])
    return values


def words(source: Source, count: int) -> np.ndarray:
    return _in_chunks(count, dtypes.uint32, source.blocks)


def uniform(source: Source, count: int, dtype: DType) -> np.ndarray:
    return _in_chunks(count, dtype, lambda offsets: _fractions(source.blocks(offsets), dtype))


def integers(source: Source, count: int, dtype: DType, low: Any, high: Any) -> np.ndarray:
    if count and low >= high:
        raise ValueError(f"Need minval < maxval, got {low} >= {high}")
    unsigned: Any = np.uint64 if dtype.size == 8 else np.uint32

    def rows(offsets: np.ndarray) -> np.ndarray:
        steps = source.blocks(offsets).view(unsigned) % unsigned(high - low)
        return steps.view(dtype.as_numpy_dtype) + dtype.as_numpy_dtype(low)

    return _in_chunks(count, dtype, rows)


def normal(source: Source, count: int, dtype: DType) -> np.ndarray:
    return _in_chunks(count, dtype, lambda offsets: _normals(source.blocks(offsets), dtype))


def truncated_normal(source: Source, count: int, dtype: DType) -> np.ndarray:
    """Each row has a run of blocks to itself, and takes its first normals that are in range."""
    width = per_block(dtype)
    if isinstance(source, Noise):  # Any order of drawing will do.
        values = normal(source, count, dtype)
        if len(outside := np.flatnonzero(np.abs(values) >= _TRUNCATION)):
            values[outside] = truncated_normal(source, len(outside), dtype)
        return values

    def accepted(offsets: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """The rows for offsets whose normals so far, `drawn`, are too few."""
        drawn = np.concatenate([drawn, _normals(source.blocks(offsets + np.uint64(1)), dtype)], 1)
        inside = np.abs(drawn) < _TRUNCATION
        ranks = inside.cumsum(1, dtype=np.int8)
        done = ranks[:, -1] >= width
        result = np.empty((len(drawn), width), drawn.dtype)
        result[done] = drawn[inside & (ranks <= width) & done[:, None]].reshape(-1, width)
        if not done.all():
            result[~done] = accepted(offsets[~done] + np.uint64(1), drawn[~done])
        return result

    def rows(places: np.ndarray) -> np.ndarray:
        offsets = places * np.uint64(width * BLOCKS_PER_NUMBER // 4)
        values = _normals(source.blocks(offsets), dtype)
        short = np.flatnonzero((np.abs(values) >= _TRUNCATION).view(f"u{width}"))
        if len(short):
            values[short] = accepted(offsets[short], values[short])
        return values

    return _in_chunks(count, dtype, rows)
