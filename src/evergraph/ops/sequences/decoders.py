"""Finding the likeliest sequences: CTC's decoders, and tracing a beam search back."""

from typing import Any

import numpy as np

from evergraph.base import dtypes, errors
from evergraph.graph import OpDef, SparseTensor, Tensor, attr
from evergraph.ops.sequences.ctc import check_lengths
from evergraph.ops.strings.common import sparse_rows

__all__ = [
    "ctc_beam_search_decoder", "ctc_beam_search_decoder_v2", "ctc_greedy_decoder", "gather_tree",
]  # fmt: skip


CTC_GREEDY_DECODER = OpDef(
    "CTCGreedyDecoder(inputs: T, sequence_length: int32) -> decoded_indices: int64, "
    "decoded_values: int64, decoded_shape: int64, log_probability: T",
    on_host=True,
    merge_repeated=attr.BOOL(False),
    T=attr.FLOATING(dtypes.float32),
)
CTC_BEAM_SEARCH_DECODER = OpDef(
    "CTCBeamSearchDecoder(inputs: T, sequence_length: int32) -> decoded_indices: top_paths*int64, "
    "decoded_values: top_paths*int64, decoded_shape: top_paths*int64, log_probability: T",
    on_host=True,
    beam_width=attr.INT,
    top_paths=attr.INT,
    merge_repeated=attr.BOOL(True),
    T=attr.FLOATING(dtypes.float32),
)
GATHER_TREE = OpDef(
    "GatherTree(step_ids: T, parent_ids: T, max_sequence_lengths: int32, end_token: T) -> T",
    on_host=True,
)
for _op in (CTC_GREEDY_DECODER, CTC_BEAM_SEARCH_DECODER, GATHER_TREE):
    _op.no_gradient()


def _shapes(x: Tensor, lengths: Tensor, paths: int) -> list[Any]:
    rows = x.shape.with_rank(3)[1:2].merge_with(lengths.shape.with_rank(1))
    return [[None, 2]] * paths + [[None]] * paths + [[2]] * paths + [rows.concatenate([paths])]


def merged(labels: np.ndarray) -> np.ndarray:
    return labels[np.diff(labels, prepend=-1) != 0]


def sparse_labels(rows: list[np.ndarray]) -> tuple[Any, ...]:
    indices, shape = sparse_rows([len(each) for each in rows])
    return indices, np.concatenate([np.empty(0, np.int64), *rows]), shape


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True
) -> tuple[list[SparseTensor], Tensor]:
    *parts, cost = CTC_GREEDY_DECODER(inputs, sequence_length, merge_repeated=merge_repeated)
    return [SparseTensor(*parts)], cost


CTC_GREEDY_DECODER.shape(lambda x, lengths: _shapes(x, lengths, 1))


@CTC_GREEDY_DECODER.kernel
def _(x: np.ndarray, lengths: np.ndarray, *, merge_repeated: bool) -> Any:
    check_lengths(x, lengths)
    paths = [best[:length] for best, length in zip(x.argmax(2).T, lengths)]
    paths = list(map(merged, paths)) if merge_repeated else paths
    cost = -np.where(np.arange(len(x))[:, None] < lengths, x.max(2), 0).sum(0)
    return *sparse_labels([path[path != x.shape[2] - 1] for path in paths]), cost[:, None]


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:  # fmt: skip
    if min(beam_width, top_paths) < 1:
        raise ValueError(f"beam_width and top_paths must be positive: {beam_width}, {top_paths}")
    *parts, scores = CTC_BEAM_SEARCH_DECODER(
        inputs, sequence_length, beam_width=beam_width, top_paths=top_paths,
        merge_repeated=merge_repeated,
    )  # fmt: skip
    return [SparseTensor(*each) for each in zip(*parts)], scores


def ctc_beam_search_decoder_v2(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    return ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths, False)


@CTC_BEAM_SEARCH_DECODER.shape
def _(x: Tensor, lengths: Tensor, *, top_paths: int) -> Any:
    return _shapes(x, lengths, top_paths)


def gather_tree(
    step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any, name: Any = None
) -> Tensor:
    return GATHER_TREE(step_ids, parent_ids, max_sequence_lengths, end_token, name=name)


GATHER_TREE.shape(
    lambda ids, parents, lengths, end: ids.shape.with_rank(3).merge_with(parents.shape)
)


@GATHER_TREE.kernel
def _(ids: np.ndarray, parents: np.ndarray, lengths: np.ndarray, end: np.ndarray) -> np.ndarray:
    if ids.ndim != 3 or ids.shape != parents.shape or lengths.shape != ids.shape[1:2]:
        raise errors.InvalidArgumentError.of(
            f"step_ids {ids.shape} and parent_ids {parents.shape} must both be [time, batch, "
            f"beam], and max_sequence_lengths {lengths.shape} must be [batch]."
        )
    beams = np.broadcast_to(np.arange(ids.shape[2]), ids.shape[1:])
    words, starts = np.empty_like(ids), np.arange(ids.shape[1])[:, None] * ids.shape[2]
    for time in reversed(range(len(ids))):
        if beams.size and not 0 <= beams.min() <= beams.max() < ids.shape[2]:
            raise errors.InvalidArgumentError.of(f"Saw invalid parent id at time {time + 1}.")
        alive = (time < lengths)[:, None]
        words[time] = np.where(alive, ids[time].take(starts + beams), end)
        beams = np.where(alive, parents[time].take(starts + beams), beams)
    return np.where(np.logical_or.accumulate(words == end), end, words)
