"""Beam search. Tensors here are [batch, beam, ...]; the cell sees [batch * beam, ...]."""

from collections import namedtuple
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.contrib.seq2seq.attention_wrapper import AttentionWrapperState
from evergraph.contrib.seq2seq.decoding import Decoder, check_parts
from evergraph.contrib.seq2seq.helpers import embedder, start_and_end
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.keras.layers.calls import map_leaves
from evergraph.nn.rnn import stepping
from evergraph.ops.arrays.common import size_along

BeamSearchDecoderState = namedtuple(
    "BeamSearchDecoderState",
    "cell_state log_probs finished lengths accumulated_attention_probs",
    defaults=[()],
)
BeamSearchDecoderOutput = namedtuple("BeamSearchDecoderOutput", "scores predicted_ids parent_ids")
FinalBeamSearchDecoderOutput = namedtuple(
    "FinalBeamSearchDecoderOutput", "predicted_ids beam_search_decoder_output"
)


def _sizes(x: Tensor, first: int) -> list[Any]:
    return [size_along(x, axis) for axis in range(first, x.shape.rank or 0)]


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Repeats each row of each tensor `multiplier` times in place."""

    def tiled(x: Any) -> Tensor:
        x = convert_to_tensor(x, name="t")
        if not x.shape.rank:
            raise ValueError("t must have statically known rank")
        copies = ops.tile(ops.expand_dims(x, 1), [1, multiplier] + [1] * (x.shape.rank - 1))
        return ops.reshape(copies, [size_along(x, 0) * multiplier, *_sizes(x, 1)])

    with name_scope(name, "tile_batch", nest.flatten(t)):
        return map_leaves(tiled, t)


def _has_rows(value: Any) -> bool:
    if isinstance(value, ops.TensorArray):
        return False
    if value.shape.rank is None:
        raise ValueError(f"Expected tensor ({value}) to have known rank, but ndims == None.")
    return value.shape.rank > 0


def _attention_of(state: Any) -> Tensor:
    """The mean of the alignments in a cell's state."""

    def alignments(part: Any) -> list[Tensor]:
        if isinstance(part, AttentionWrapperState):
            return nest.flatten(part.alignments)
        return [x for each in part for x in alignments(each)] if isinstance(part, tuple) else []

    if not (found := alignments(state)):
        raise ValueError("coverage_penalty_weight must be 0.0 if no cell is attentional.")
    return ops.add_n(found) / len(found)


class BeamSearchDecoder(Decoder):
    def __init__(
        self, cell: Any, embedding: Any, start_tokens: Any, end_token: Any, initial_state: Any,
        beam_width: Any, output_layer: Any = None, length_penalty_weight: Any = 0.0,
        coverage_penalty_weight: Any = 0.0, reorder_tensor_arrays: bool = True,
    ) -> None:  # fmt: skip
        check_parts(cell, output_layer)
        self._cell, self._output_layer, self._beam_width = cell, output_layer, beam_width
        self._embedding_fn = embedder(embedding)
        start, self._end_token = start_and_end(start_tokens, end_token)
        self._rows = size_along(start, 0)
        self._batch_size = convert_to_tensor(self._rows)
        self._length_penalty_weight = length_penalty_weight
        self._coverage_penalty_weight = coverage_penalty_weight
        self._covers = isinstance(coverage_penalty_weight, Tensor) or coverage_penalty_weight != 0
        self._reorder_tensor_arrays = reorder_tensor_arrays
        self._initial_cell_state = self._split(stepping.as_tensors(initial_state))
        self._start_tokens = ops.tile(ops.expand_dims(start, 1), [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)

    batch_size = property(lambda self: self._batch_size)
    tracks_own_finished = property(lambda self: True)

    @property
    def output_size(self) -> Any:
        width = self._beam_width
        return BeamSearchDecoderOutput(
            *[TensorShape([None if isinstance(width, Tensor) else width])] * 3
        )

    @property
    def output_dtype(self) -> Any:
        dtype = nest.flatten(self._initial_cell_state)[0].dtype
        return BeamSearchDecoderOutput(dtype, dtypes.int32, dtypes.int32)

    def _split(self, values: Any) -> Any:
        def split(x: Tensor) -> Tensor:
            rows, wanted = x.shape[0].value, self._rows * self._beam_width
            if isinstance(wanted, int) and rows not in (None, wanted):
                raise ValueError(
                    f"Dimension size must be batch_size * beam_width = {wanted}, but {x.name} has "
                    f"shape {x.shape}. Tile the state and the memory with tile_batch."
                )
            return ops.reshape(x, [self._rows, self._beam_width, *_sizes(x, 1)])

        return map_leaves(lambda x: split(x) if _has_rows(x) else x, values)

    def _merged(self, values: Any) -> Any:
        rows = self._rows * self._beam_width
        return map_leaves(
            lambda x: ops.reshape(x, [rows, *_sizes(x, 2)]) if _has_rows(x) else x, values
        )

    def initialize(self, name: str | None = None) -> Any:
        """Only the first beam is alive, so the first step does not pick one word many times."""
        first, dtype = ops.zeros([self._rows], dtypes.int32), self.output_dtype.scores
        finished = ops.equal(ops.one_hot(first, self._beam_width), 0)
        log_probs = ops.log(ops.cast(ops.logical_not(finished), dtype))
        lengths = ops.zeros_like(finished, dtypes.int64)
        covered = _attention_of(self._initial_cell_state) if self._covers else ()
        state = BeamSearchDecoderState(
            self._initial_cell_state, log_probs, finished, lengths, covered
        )
        return finished, self._start_inputs, state

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        with name_scope(name, "BeamSearchDecoderStep"):
            merged = self._merged((inputs, state.cell_state))
            logits, cell_state = self._split(stepping.step(self._cell, *merged))
            if self._output_layer is not None:
                logits = self._output_layer(logits)
            output, state = self._extended(logits, state._replace(cell_state=cell_state))
            ids = ops.where(
                ops.reduce_all(state.finished), self._start_tokens, output.predicted_ids
            )
            return output, state, self._embedding_fn(ids), state.finished

    def _extended(self, logits: Tensor, state: Any) -> tuple[Any, Any]:
        """The best beams one word on. A finished beam can only repeat the end token, at no cost."""
        words, dtype = size_along(logits, 2), logits.dtype
        is_word = 1 - ops.one_hot(self._end_token, words, dtype=dtype)
        ended = ops.cast(ops.expand_dims(state.finished, 2), dtype)
        costs = ops.where(
            ops.tile(ended > 0, [1, 1, words]),
            ops.zeros_like(logits) + is_word * dtype.min,
            ops.log_softmax(logits),
        )
        totals = ops.expand_dims(state.log_probs, 2) + costs
        lengths = ops.cast(ops.expand_dims(state.lengths, 2), dtype) + is_word * (1 - ended)
        scores = totals / ((5 + lengths) / 6) ** ops.cast(self._length_penalty_weight, dtype)
        covered = state.accumulated_attention_probs
        if self._covers:
            covered += _attention_of(state.cell_state) * (1 - ended)
            shares = ops.where(
                ops.equal(covered, 0), ops.ones_like(covered), ops.minimum(covered, 1)
            )
            penalty = ops.reduce_sum(ops.log(shares), 2, keepdims=True)
            scores += penalty * ended * self._coverage_penalty_weight
        flat = [self._rows, self._beam_width * words]
        best, places = ops.top_k(ops.reshape(scores, flat), self._beam_width)
        ids, parents = places % words, places // words

        def inherited(x: Any) -> Any:
            return ops.gather(x, parents, batch_dims=1) if _has_rows(x) else x

        was_finished = inherited(state.finished)
        following = BeamSearchDecoderState(
            map_leaves(inherited, state.cell_state),
            ops.gather(ops.reshape(totals, flat), places, batch_dims=1),
            ops.logical_or(was_finished, ops.equal(ids, self._end_token)),
            inherited(state.lengths) + ops.cast(ops.logical_not(was_finished), dtypes.int64),
            map_leaves(inherited, covered),
        )
        return BeamSearchDecoderOutput(best, ids, parents), following

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        longest = ops.cast(ops.reduce_max(final_state.lengths, 1), dtypes.int32)
        ids = ops.gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)

        def reordered(x: Any) -> Any:
            if not isinstance(x, ops.TensorArray) or not x.element_shape.rank:
                return x
            # TensorFlow takes known sizes for a mismatch, and programs call `stack` on the result.
            leading = x.element_shape[:2]
            if isinstance(self._rows, int) and leading.rank == 2 and leading.is_fully_defined():
                return x
            return gather_tree_from_array(x.stack(), outputs.parent_ids, final_state.lengths)

        if self._reorder_tensor_arrays:
            cell_state = map_leaves(reordered, final_state.cell_state)
            final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state


def gather_tree_from_array(t: Any, parent_ids: Any, sequence_length: Any) -> Tensor:
    """Puts a value saved at each step into the order of the final beams."""
    steps, rows, width = _sizes(parent_ids, 0)
    own = ops.zeros_like(parent_ids) + ops.range(width)
    longest = ops.cast(ops.reduce_max(sequence_length, 1), dtypes.int32)
    traced = ops.gather_tree(own, parent_ids, longest, width + 1)
    alive = ops.transpose(ops.sequence_mask(sequence_length, steps), [2, 0, 1])
    beams = ops.reshape(ops.where(alive, traced, own), [steps * rows, width])
    picked = ops.gather(ops.reshape(t, [steps * rows, width, -1]), beams, batch_dims=1)
    result = ops.reshape(picked, ops.shape(t))
    result.set_shape(t.shape)
    return result
