"""The kernel of the edit distance."""

import math

import numpy as np

from evergraph.backends.cpu.host.common import Array
from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.picking import flat_places
from evergraph.ops.arrays.sequences import EDIT_DISTANCE
from evergraph.ops.sparse.common import check_bounds


@native
def _levenshtein(guess: Array, truth: Array, row: Array) -> int:
    for j in range(len(truth) + 1):
        row[j] = j
    for i in along(guess):
        diagonal, row[0] = row[0], i + 1
        for j in along(truth):
            best = min(row[j] + 1, row[j + 1] + 1, diagonal + (guess[i] != truth[j]))
            diagonal, row[j + 1] = row[j + 1], best
    return row[len(truth)]


@native
def _distances(guesses: Array, a: Array, truths: Array, b: Array, row: Array, out: Array) -> None:
    for n in along(out):
        out[n] = _levenshtein(guesses[a[n] : a[n + 1]], truths[b[n] : b[n + 1]], row)


def _sequences(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    """The values by sequence, and where each sequence starts and ends."""
    check_bounds(indices[:, :-1], shape)
    if values.shape != indices.shape[:1]:
        raise ValueError(f"There are {len(indices)} indices, but values of shape {values.shape}")
    owners = flat_places(indices[:, :-1], shape)
    order = owners.argsort(kind="stable")
    return values[order], owners[order].searchsorted(np.arange(math.prod(shape) + 1))


@EDIT_DISTANCE.kernel
def _(*parts: Array, normalize: bool) -> Array:
    shape, values = np.maximum(parts[2], parts[5])[:-1], [parts[1], parts[4]]
    if parts[1].dtype.kind not in "iu":
        values = np.split(
            np.unique(np.concatenate(values), return_inverse=True)[1], [len(parts[1])]
        )
    guesses, truths = _sequences(parts[0], values[0], shape), _sequences(parts[3], values[1], shape)
    distances, lengths = np.empty(math.prod(shape)), np.diff(truths[1])
    _distances(*guesses, *truths, np.empty(lengths.max(initial=0) + 1, np.int64), distances)
    if normalize:
        with np.errstate(divide="ignore"):
            np.divide(distances, lengths, distances, where=distances > 0)
    return distances.reshape(shape)
