"""Kernels that hash strings, with FarmHash's Fingerprint64, and that cross features."""

import itertools
from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array, ragged_indices
from evergraph.backends.cpu.host.language import along, native, word_at
from evergraph.graph import Operation
from evergraph.ops.strings.hashing import BUCKET, CROSS, EARLY_CROSS, FAST

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MURMUR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE


def _rotated(x: int, by: int) -> int:
    return x >> by | x << 64 - by


def _stirred(x: int) -> int:
    return x ^ x >> 47


def _paired(u: int, v: int, factor: int) -> int:
    return _stirred((v ^ _stirred((u ^ v) * factor)) * factor) * factor


def _quartet(a: int, b: int, c: int, d: int, extra: int, factor: int) -> tuple[int, int]:
    first = _rotated(a + b, 43) + _rotated(c, 30) + d
    return first, _paired(first, a + _rotated(b + extra, 18) + c, factor)


def _absorbed(text: Any, start: int, a: int, b: int) -> tuple[int, int]:
    first, second, third, fourth = (word_at(text, start + place) for place in (0, 8, 16, 24))
    total = a + first + second + third
    return total + fourth, _rotated(b + a + first + fourth, 21) + _rotated(total, 44) + a + first


def _after_block(block: Any, state: tuple[int, ...], factor: int, weight: int) -> tuple[int, ...]:
    x, y, z, v0, v1, w0, w1 = state
    x = _rotated(x + y + v0 + word_at(block, 8), 37) * factor ^ w1 * weight
    y = _rotated(y + v1 + word_at(block, 48), 42) * factor + v0 * weight + word_at(block, 40)
    z = _rotated(z + w0, 33) * factor
    v = _absorbed(block, 0, v1 * factor, x + w0)
    return z, y, x, *v, *_absorbed(block, 32, z + w1, y + word_at(block, 16))


@native
def _long_fingerprint(text: Any) -> int:
    size = len(text)
    x, y = word_at(text, 0) + 81 * _K2, (81 * _K1 + 113) % 2**64
    z = _stirred(y * _K2 + 113) * _K2
    v0 = v1 = w0 = w1 = 0
    for start in range(0, size - 64, 64):
        x, y, z, v0, v1, w0, w1 = _after_block(text[start:], (x, y, z, v0, v1, w0, w1), _K1, 1)
    factor = _K1 + ((z & 0xFF) << 1)
    w0 += (size - 1) & 63
    v0 += w0
    w0 += v0
    x, y, z, v0, v1, w0, w1 = _after_block(text[size - 64 :], (x, y, z, v0, v1, w0, w1), factor, 9)
    low = _paired(v0, w0, factor) + _stirred(y) * _K0 + z
    return _paired(low, _paired(v1, w1, factor) + x, factor)


@native
def _fingerprint(text: Any) -> int:
    size = len(text)
    factor = _K2 + 2 * size
    if size == 0:
        return _K2
    if size < 4:
        y, z = text[0] + (text[size >> 1] << 8), size + (text[size - 1] << 2)
        return _stirred(y * _K2 ^ z * _K0) * _K2
    if size < 8:
        return _paired(size + (word_at(text, 0, 4) << 3), word_at(text, size - 4, 4), factor)
    first, last = word_at(text, 0), word_at(text, size - 8)
    if size <= 16:
        a = first + _K2
        return _paired(_rotated(last, 37) * factor + a, (_rotated(a, 25) + last) * factor, factor)
    if size > 64:
        return _long_fingerprint(text)
    a = first * (_K1 if size <= 32 else _K2)
    y, z = _quartet(a, word_at(text, 8), last * factor, word_at(text, size - 16) * _K2, _K2, factor)
    if size <= 32:
        return z
    g, h = (y + word_at(text, size - 32)) * factor, (z + word_at(text, size - 24)) * factor
    return _quartet(word_at(text, 16) * factor, word_at(text, 24), g, h, a, factor)[1]


def _combined(state: int, word: int) -> int:
    return (state ^ _stirred(word * _MURMUR) * _MURMUR) * _MURMUR


def _finished(state: int) -> int:
    return _stirred(_stirred(state) * _MURMUR)


@native
def _murmur(text: Any) -> int:
    """Appleby's MurmurHash64A."""
    state, whole = _MURMUR_SEED ^ len(text) * _MURMUR, len(text) & -8
    for start in range(0, whole, 8):
        state = _combined(state, word_at(text, start))
    for place in range(whole, len(text)):
        state ^= text[place] << 8 * (place - whole)
    return _finished(state * _MURMUR if whole < len(text) else state)


@native
def _hash_each(is_old: bool, texts: Array, buckets: int, hashes: Array) -> None:
    for i in along(texts, hashes):
        hashes[i] = _murmur(texts[i]) if is_old else _fingerprint(texts[i])
        if buckets:
            hashes[i] %= buckets


def fingerprints(texts: Array, buckets: int = 0, is_old: bool = False) -> Array:
    """As int64. With no `buckets`, all 64 bits."""
    hashes = np.empty(texts.shape, np.int64)
    _hash_each(is_old, texts.ravel(), buckets, hashes.ravel())
    return hashes


FAST.kernel(lambda texts, *, num_buckets: fingerprints(texts, num_buckets))
BUCKET.kernel(lambda texts, *, num_buckets: fingerprints(texts, num_buckets, is_old=True))


@native
def _count_crosses(starts: Array, counts: Array) -> int:
    """Row r of column c is `starts[c, r]` to `starts[c, r + 1]` of all the columns' items."""
    total = 0
    for row in along(counts):
        counts[row] = 1
        for column in along(starts):
            counts[row] *= starts[column, row + 1] - starts[column, row]
            assert counts[row] < 1 << 40, "A row has too many crosses"
        total += counts[row]
    return total


@native
def _hash_crosses(
    starts: Array, counts: Array, items: Array, key: int, is_early: bool, buckets: int, out: Array
) -> None:
    done = 0
    for row in along(counts):
        for cross in range(counts[row]):
            state, stride = key, counts[row]
            for column in along(starts):
                size = starts[column, row + 1] - starts[column, row]
                stride //= size
                item = items[starts[column, row] + cross // stride % size]
                if is_early:
                    shifted = state >> 4 | (state >> 63) * 0xF << 60  # It keeps its sign.
                    state ^= item + 0x9E3779B97F4A7800 + (state << 10) + shifted
                else:
                    state = _finished(_combined(state ^ _MURMUR, item))
            out[done] = state % buckets
            done += 1


def _by_row(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    """Where each row's items start and end, and the items."""
    rows = indices[:, 0]
    if shape.shape != (2,) or indices.shape != (*values.shape, 2):
        raise ValueError("The inputs of a cross must be matrices")
    if (rows[1:] < rows[:-1]).any():
        order = rows.argsort(kind="stable")
        rows, values = rows[order], values[order]
    if len(rows) and not 0 <= rows[0] <= rows[-1] < shape[0]:
        raise ValueError(f"The row of an index is not in [0, {shape[0]})")
    return rows.searchsorted(np.arange(shape[0] + 1)), values


@CROSS.kernel
@EARLY_CROSS.kernel
def _(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array], *,
    hashed_output: bool, num_buckets: int, op: Operation,
) -> tuple[Any, ...]:  # fmt: skip
    if any(matrix.ndim != 2 for matrix in dense):
        raise ValueError("The inputs of a cross must be matrices")
    columns = list(map(_by_row, indices, values, shapes))
    columns += [(np.arange(len(each) + 1) * each.shape[1], each.ravel()) for each in dense]
    if len(sizes := {len(bounds) - 1 for bounds, _ in columns}) != 1:
        raise ValueError(f"Expected one batch size, got {sorted(sizes)}")
    offsets = itertools.accumulate([len(items) for _, items in columns], initial=0)
    starts = np.array([bounds + offset for (bounds, _), offset in zip(columns, offsets)])
    counts = np.empty(sizes.pop(), np.int64)
    total = _count_crosses(starts, counts)
    places, shape = ragged_indices(counts, total)
    if hashed_output:
        items = np.concatenate([fingerprints(x) if x.dtype == object else x for _, x in columns])
        crosses = np.empty(total, np.int64)
        key, is_early = op.attrs.get("hash_key", _MURMUR_SEED), "hash_key" not in op.attrs
        _hash_crosses(starts, counts, items, key, is_early, num_buckets or 2**63 - 1, crosses)
        return places, crosses, shape
    words = [x if isinstance(x, bytes) else b"%d" % x for _, items in columns for x in items]
    rows = zip(*([words[a:b] for a, b in itertools.pairwise(each)] for each in starts.tolist()))
    return places, [b"_X_".join(each) for row in rows for each in itertools.product(*row)], shape
