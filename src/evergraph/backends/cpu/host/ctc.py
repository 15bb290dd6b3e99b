"""The kernel of the CTC loss: sums over all alignments, forward and backward in time."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array
from evergraph.backends.cpu.host.language import along, native
from evergraph.backends.cpu.host.sharing import share_rows
from evergraph.ops.sequences.ctc import CTC_LOSS, checked_labels

# Probabilities are scaled to sum to 1 at each frame, and any below the first bound is dropped. That
# loses nothing while the alignments keep above the second. If not, logarithms take over.
_NEGLIGIBLE, _SAFE = 1e-300, 1e-280


@native
def plus(logs: bool, a: Any, b: Any) -> Any:
    if not logs:
        return a + b
    top = max(a, b)
    return top + np.log(1 + np.exp(-abs(a - b))) if top > -np.inf else top


@native
def _sweep(logs: bool, merge: bool, frames: Array, labels: Array, step: int, paths: Array) -> Any:
    """Gives the log of the weight of all alignments. Even states are blanks.

    `paths[t, s]` becomes the weight of the ways to reach state `s` at frame `t`, without that
    frame's own. With a `step` of -1 they come from the end.
    """
    states, blank, none = 2 * len(labels) + 1, frames.shape[1] - 1, -np.inf if logs else 0.0
    first, total = 0 if step > 0 else states - 1, 0.0
    arrived = paths[len(frames)]
    for s in range(states):
        arrived[s] = (0.0 if logs else 1.0) if s == first else none
    for turn in along(frames):
        t = turn if step > 0 else len(frames) - 1 - turn
        reach, frame, mass = paths[t], frames[t], 0.0
        for i in range(states - 1, -1, -1):
            s = first + step * i
            # Before the first frame the first state stands in for the start.
            weight = arrived[s] if merge or not s & 1 else none
            if i > 0:
                weight = plus(logs, weight, arrived[s - step])
            if s & 1 and i > 1 and (not merge or labels[s >> 1] != labels[(s >> 1) - step]):
                weight = plus(logs, weight, arrived[s - 2 * step])
            reach[s], kind = weight, blank
            if s & 1:
                kind = labels[s >> 1]
            arrived[s] = weight + frame[kind] if logs else weight * frame[kind]
            mass += arrived[s]
        if not logs:
            total, scale = total + np.log(mass), 1 / mass
            for s in range(states):
                arrived[s] = arrived[s] * scale if arrived[s] > _NEGLIGIBLE else 0
    last = states - 1 - first
    end = arrived[last]
    if states > 1:
        end = plus(logs, end, arrived[last - step])
    return end if logs else total + np.log(end)


@native
def _subtract_shares(
    logs: bool,
    merge: bool,
    frames: Array,
    labels: Array,
    paths: Array,
    gradient: Array,
    loss: Array,
) -> bool:
    """Takes each class's share of the alignments from the gradient. False if any underflow."""
    total = _sweep(logs, merge, frames, labels, 1, paths[0])
    _sweep(logs, merge, frames, labels, -1, paths[1])
    loss[0], blank = -total, frames.shape[1] - 1
    if not total > -np.inf:
        return False
    for t in along(frames):
        before, after, frame, mass = paths[0, t], paths[1, t], frames[t], 0.0
        for s in range(2 * len(labels) + 1):
            kind = blank
            if s & 1:
                kind = labels[s >> 1]
            if logs:
                before[s] = np.exp(before[s] + after[s] + frame[kind] - total)
            else:
                before[s] *= after[s] * frame[kind]
            mass += before[s]
        if not mass > _SAFE:
            return False
        blanks, scale = before[0], 1 / mass
        for i in along(labels):
            gradient[t, labels[i]] -= before[2 * i + 1] * scale
            blanks += before[2 * i + 2]
        gradient[t, blank] -= blanks * scale
    return True


def _losses(
    x: Array, rows: Array, lengths: Array, losses: Array, gradient: Array, merge: bool
) -> None:
    paths = np.empty((2, x.shape[1] + 1, 2 * max(map(len, rows)) + 1))
    for place, (labels, length) in enumerate(zip(rows, lengths.tolist())):
        if not length or len(labels) > length:
            continue
        with np.errstate(all="ignore"):
            shifted = x[place, :length] - x[place, :length].max(1, keepdims=True)
            frames = np.exp(shifted)
            sums = frames.sum(1, keepdims=True)
            frames /= sums
            results = paths, gradient[place, :length], losses[place:]
            gradient[place, :length] = frames
            is_exact = frames.min() >= np.finfo(frames.dtype).tiny
            if not (is_exact and _subtract_shares(False, merge, frames, labels, *results)):
                gradient[place, :length] = frames
                _subtract_shares(True, merge, shifted - np.log(sums), labels, *results)


@CTC_LOSS.kernel
def _(
    x: Array, indices: Array, values: Array, lengths: Array, *, preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool, ignore_longer_outputs_than_inputs: bool,
) -> tuple[Array, Array]:  # fmt: skip
    options = preprocess_collapse_repeated, ignore_longer_outputs_than_inputs
    rows = np.fromiter(checked_labels(x, indices, values, lengths, *options), object)
    x = x.swapaxes(0, 1).astype(np.promote_types(x.dtype, np.float32), copy=False)
    losses, gradient = np.zeros(len(x)), np.zeros(x.shape, x.dtype)
    work = x.size + 10 * x.shape[1] * len(values)
    share_rows(_losses, work, [x, rows, lengths, losses, gradient], ctc_merge_repeated)
    return losses, gradient.swapaxes(0, 1)
