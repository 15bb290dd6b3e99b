"""Linear-chain conditional random fields."""

from typing import Any

import numpy as np

from evergraph import ops
from evergraph.base import dtypes
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.nn.rnn.base import RNNCell, depth_of
from evergraph.nn.rnn.dynamic import dynamic_rnn
from evergraph.nn.rnn.stepping import as_lengths
from evergraph.ops.arrays.common import size_along
from evergraph.variables import get_variable


class _ForwardCell(RNNCell):
    def __init__(self, transition_params: Any) -> None:
        self._transition_params = ops.expand_dims(transition_params, 0)
        self.state_size = self.output_size = size_along(self._transition_params, 1)

    def _paths(self, state: Tensor) -> Tensor:
        """The score of each step from one tag (axis 1) to another (axis 2)."""
        return ops.expand_dims(state, 2) + self._transition_params


class CrfForwardRnnCell(_ForwardCell):
    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        alphas = inputs + ops.reduce_logsumexp(self._paths(state), [1])
        return alphas, alphas


class CrfDecodeForwardRnnCell(_ForwardCell):
    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        paths = self._paths(state)
        return ops.argmax(paths, 1, output_type=dtypes.int32), inputs + ops.reduce_max(paths, [1])


class CrfDecodeBackwardRnnCell(RNNCell):
    def __init__(self, num_tags: Any) -> None:
        self._num_tags = num_tags
        self.state_size = self.output_size = 1

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        tags = ops.gather(inputs, state, batch_dims=1)
        return tags, tags


def _masked_sum(scores: Tensor, lengths: Tensor) -> Tensor:
    return ops.reduce_sum(
        scores * ops.sequence_mask(lengths, size_along(scores, 1), scores.dtype), 1
    )


def _after_first(inputs: Tensor, sequence_lengths: Any) -> tuple[Tensor, Tensor]:
    """The steps after the first, and how many count. With a spare, the loop is never empty."""
    rest = ops.concat([inputs[:, 1:], inputs[:, :1]], 1)
    return rest, ops.maximum(as_lengths(sequence_lengths) - 1, 0)


def crf_unary_score(tag_indices: Any, sequence_lengths: Any, inputs: Any) -> Tensor:
    inputs, tags = convert_to_tensor(inputs), ops.cast(tag_indices, dtypes.int32)
    rows, steps, count = (size_along(inputs, axis) for axis in range(3))
    places = ops.reshape(ops.range(rows * steps) * count, [rows, steps]) + tags
    return _masked_sum(ops.gather(ops.reshape(inputs, [-1]), places), as_lengths(sequence_lengths))


def crf_binary_score(tag_indices: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    transitions, tags = convert_to_tensor(transition_params), ops.cast(tag_indices, dtypes.int32)
    places = tags[:, :-1] * size_along(transitions, 0) + tags[:, 1:]
    scores = ops.gather(ops.reshape(transitions, [-1]), places)
    return _masked_sum(scores, as_lengths(sequence_lengths) - 1)


def crf_sequence_score(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any
) -> Tensor:
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_multitag_sequence_score(
    inputs: Any, tag_bitmap: Any, sequence_lengths: Any, transition_params: Any
) -> Tensor:
    allowed = ops.where(tag_bitmap, inputs, ops.ones_like(inputs) * -np.inf)
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_log_norm(inputs: Any, sequence_lengths: Any, transition_params: Any) -> Tensor:
    inputs = convert_to_tensor(inputs)
    cell = CrfForwardRnnCell(transition_params)
    _, alphas = dynamic_rnn(cell, *_after_first(inputs, sequence_lengths), inputs[:, 0])
    total = ops.reduce_logsumexp(alphas, [1])
    return ops.where(as_lengths(sequence_lengths) > 0, total, ops.zeros_like(total))


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Tensor, Any]:
    inputs = convert_to_tensor(inputs)
    if transition_params is None:
        transition_params = get_variable("transitions", [depth_of(inputs.shape)] * 2, inputs.dtype)
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_decode(
    potentials: Any, transition_params: Any, sequence_length: Any
) -> tuple[Tensor, Tensor]:
    potentials = convert_to_tensor(potentials)
    rest, lengths = _after_first(potentials, sequence_length)
    forward = CrfDecodeForwardRnnCell(transition_params)
    pointers, scores = dynamic_rnn(forward, rest, lengths, potentials[:, 0], dtypes.int32)
    last = ops.expand_dims(ops.argmax(scores, 1, output_type=dtypes.int32), 1)
    backward = CrfDecodeBackwardRnnCell(forward.state_size)
    earlier, _ = dynamic_rnn(backward, ops.reverse_sequence(pointers, lengths, 1), lengths, last)
    tags = ops.concat([last, earlier[:, :-1, 0]], 1)
    return ops.reverse_sequence(tags, as_lengths(sequence_length), 1), ops.reduce_max(scores, 1)


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[Any], Any]:
    """The best tags for one sequence of NumPy scores, and their score."""
    score = np.asarray(score)
    best, pointers = score[0], []
    for step in score[1:]:
        paths = best[:, None] + transition_params
        best = (step + paths.max(0)).astype(score.dtype)
        pointers.append(paths.argmax(0))
    tags = [int(best.argmax())]
    for pointer in reversed(pointers):
        tags.append(int(pointer[tags[-1]]))
    return tags[::-1], best.max()
