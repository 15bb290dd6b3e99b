"""The kernel of CTC's beam search. Prefixes are the nodes of a tree, whose root is node 0."""

from typing import Any

import numpy as np

from evergraph.backends.cpu.host.common import Array
from evergraph.backends.cpu.host.ctc import plus
from evergraph.backends.cpu.host.language import along, native
from evergraph.base import errors
from evergraph.ops.sequences.ctc import check_lengths
from evergraph.ops.sequences.decoders import CTC_BEAM_SEARCH_DECODER, merged, sparse_labels

# The columns of the tree. A node's place is in the beam. What it lacks is -1.
_PARENT, _LABEL, _FIRST_CHILD, _SIBLING, _PLACE = range(5)
# The log weights of a prefix's paths: all, those that end in a blank, and the others.
_TOTAL, _ON_BLANK, _ON_LABEL = range(3)


@native
def _offer(scores: Array, steps: Array, count: int, weights: Any, step: Any) -> int:
    """Puts a prefix, as a node and any label that follows it, among the best. Gives their count."""
    place = min(count, len(scores) - 1)
    least = scores[place, _TOTAL] if count == len(scores) else -np.inf
    if count == 0 or weights[_TOTAL] > least:
        while place > 0 and scores[place - 1, _TOTAL] < weights[_TOTAL]:
            for k in (_TOTAL, _ON_BLANK, _ON_LABEL):
                scores[place, k] = scores[place - 1, k]
            steps[place, 0], steps[place, 1] = steps[place - 1, 0], steps[place - 1, 1]
            place -= 1
        scores[place, _TOTAL], scores[place, _ON_BLANK], scores[place, _ON_LABEL] = weights
        steps[place, 0], steps[place, 1] = step
        count = min(count + 1, len(scores))
    return count


@native
def _child(tree: Array, node: int, label: int) -> int:
    child = tree[node, _FIRST_CHILD]
    while child >= 0 and tree[max(child, 0), _LABEL] != label:
        child = tree[child, _SIBLING]
    return child


@native
def _grown(frame: Array, tree: Array, node: int, weights: Array, label: int) -> Any:
    """A label that repeats the last needs a blank before it."""
    return weights[_ON_BLANK if tree[node, _LABEL] == label else _TOTAL] + frame[label]


@native
def _search(frames: Array, tree: Array, beam: Array, scores: Array, steps: Array) -> int:
    """Leaves the best nodes in `beam` and their weights in `scores[0]`, and counts them."""
    old, new, blank = scores[0], scores[1], frames.shape[1] - 1
    count = nodes = 1
    for t in along(frames):
        frame, found = frames[t], 0
        for i in range(count):
            node, on_label, on_blank = beam[i], -np.inf, old[i, _TOTAL] + frame[blank]
            if node > 0:
                last, parent = tree[node, _LABEL], tree[node, _PARENT]
                on_label = old[i, _ON_LABEL] + frame[last]
                if tree[parent, _PLACE] >= 0:
                    more = _grown(frame, tree, parent, old[tree[parent, _PLACE]], last)
                    on_label = plus(True, on_label, more)
            weights = plus(True, on_blank, on_label), on_blank, on_label
            found = _offer(new, steps, found, weights, (node, -1))
        for i in range(count):
            for label in range(blank):
                weight = _grown(frame, tree, beam[i], old[i], label)
                if found < len(new) or weight > new[len(new) - 1, _TOTAL]:
                    child = _child(tree, beam[i], label)
                    if child < 0 or tree[max(child, 0), _PLACE] < 0:
                        found = _offer(
                            new, steps, found, (weight, -np.inf, weight), (beam[i], label)
                        )
        for i in range(count):
            tree[beam[i], _PLACE] = -1
        count = found
        for i in range(count):
            node, label = steps[i, 0], steps[i, 1]
            if label >= 0:
                parent, node = node, _child(tree, node, label)
                if node < 0:
                    node, nodes = nodes, nodes + 1
                    tree[node, _PARENT], tree[node, _LABEL] = parent, label
                    tree[node, _SIBLING], tree[parent, _FIRST_CHILD] = (
                        tree[parent, _FIRST_CHILD],
                        node,
                    )
            beam[i], tree[node, _PLACE] = node, i
            for k in (_TOTAL, _ON_BLANK, _ON_LABEL):
                old[i, k] = new[i, k]
    return count


def _best_prefixes(frames: Array, width: int, wanted: int) -> tuple[list[Array], Array]:
    tree, beam = np.full((1 + len(frames) * width, 5), -1), np.zeros(width, int)
    scores, steps = np.zeros((2, width, 3)), np.empty((width, 2), int)
    tree[0, _PLACE], scores[0, 0, _ON_LABEL] = 0, -np.inf
    frames = frames - np.logaddexp.reduce(frames, 1, keepdims=True)
    if _search(frames, tree, beam, scores, steps) < wanted:
        raise errors.InvalidArgumentError.of("Less leaves in the beam search than requested.")
    prefixes = []
    for node in beam[:wanted].tolist():
        labels = []
        while node:
            labels.append(tree.item(node, _LABEL))
            node = tree.item(node, _PARENT)
        prefixes.append(np.array(labels[::-1], np.int64))
    return prefixes, scores[0, :wanted, _TOTAL]


@CTC_BEAM_SEARCH_DECODER.kernel
def _(x: Array, lengths: Array, *, beam_width: int, top_paths: int, merge_repeated: bool) -> Any:
    check_lengths(x, lengths)
    if top_paths > beam_width:
        raise errors.InvalidArgumentError.of("requested more paths than the beam width.")
    paths: list[list[Array]] = [[] for _ in range(top_paths)]
    scores = np.zeros((len(lengths), top_paths))
    for row, length in enumerate(lengths):
        frames = x[:length, row].astype(np.float64)
        prefixes, scores[row] = _best_prefixes(frames, beam_width, top_paths)
        for path, labels in zip(paths, prefixes):
            path.append(merged(labels) if merge_repeated else labels)
    return *map(list, zip(*map(sparse_labels, paths))), scores
