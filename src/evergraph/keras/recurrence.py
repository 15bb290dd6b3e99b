"""The functions of tf.keras.backend that work along time: `rnn` and CTC."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.graph import SparseTensor, Tensor, convert_to_tensor
from evergraph.keras.state import epsilon


def _swap_time(x: Tensor) -> Tensor:
    return ops.transpose(x, [1, 0, *range(2, len(x.shape))])


def rnn(
    step_function: Callable[..., Any], inputs: Any, initial_states: Any, go_backwards: bool = False,
    mask: Any = None, constants: Any = None, unroll: bool = False, input_length: Any = None,
    time_major: bool = False, zero_output_for_mask: bool = False,
) -> tuple[Tensor, Tensor, Any]:  # fmt: skip
    """The last output, all outputs and the final states. A masked step keeps the old states."""
    sequences = [convert_to_tensor(inputs)]
    if mask is not None:
        mask = ops.cast(mask, dtypes.bool)
        sequences.append(mask[..., 0] if mask.shape.rank == 3 else mask)
    sequences = sequences if time_major else list(map(_swap_time, sequences))
    sequences = [each[::-1] for each in sequences] if go_backwards else sequences
    is_cut, whole = input_length is not None and not unroll, sequences[0]
    if is_cut:
        sequences = [each[:input_length] for each in sequences]

    def advance(x: Tensor, states: list[Tensor]) -> list[Tensor]:
        packed = nest.pack_sequence_as(initial_states, states)
        y, new = step_function(x, (*packed, *(constants or ())))
        return [y, *nest.flatten(new)]

    def step(carried: list[Tensor], given: list[Tensor]) -> list[Tensor]:
        fresh = advance(given[0], carried[1:])
        if mask is None:
            return fresh
        if zero_output_for_mask:
            carried = [ops.zeros_like(fresh[0]), *carried[1:]]
        return [ops.where(given[1], a, b) for a, b in zip(fresh, carried)]

    # A trial step makes the variables outside the loop, and gives the output's shape.
    first = list(map(convert_to_tensor, nest.flatten(initial_states)))
    carried = [ops.zeros_like(advance(sequences[0][0], first)[0]), *first]
    if unroll:
        steps = []
        for given in zip(*map(ops.unstack, sequences)):
            carried = step(carried, list(given))
            steps.append(carried[0])
        outputs = ops.stack(steps)
    else:
        history = ops.scan(step, sequences, carried)
        outputs, carried = history[0], [each[-1] for each in history]
    if is_cut:  # The steps that were not run give zeros, the last one too.
        skipped, shape = ops.shape(whole)[0] - ops.shape(outputs)[0], outputs.shape
        outputs = ops.pad(outputs, [[0, skipped]] + [[0, 0]] * (len(shape) - 1))
        outputs.set_shape(whole.shape[:1] + shape[1:])
        carried[0] = outputs[-1]
    final = nest.pack_sequence_as(initial_states, carried[1:])
    return carried[0], outputs if time_major else _swap_time(outputs), final


def _lengths(column: Any) -> Tensor:
    return ops.cast(ops.reshape(column, [-1]), dtypes.int32)


def _time_major_logs(y_pred: Any) -> Tensor:
    return ops.log(ops.transpose(y_pred, [1, 0, 2]) + epsilon())


def ctc_label_dense_to_sparse(labels: Any, label_lengths: Any) -> SparseTensor:
    places = ops.where(ops.sequence_mask(_lengths(label_lengths), ops.shape(labels)[1]))
    return SparseTensor(
        places, ops.gather_nd(labels, places), ops.shape(labels, out_type=dtypes.int64)
    )


def ctc_batch_cost(y_true: Any, y_pred: Any, input_length: Any, label_length: Any) -> Tensor:
    labels = ctc_label_dense_to_sparse(ops.cast(y_true, dtypes.int32), label_length)
    return ops.expand_dims(
        ops.ctc_loss(labels, _time_major_logs(y_pred), _lengths(input_length)), 1
    )


def ctc_decode(
    y_pred: Any, input_length: Any, greedy: bool = True, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[Tensor], Tensor]:
    given = _time_major_logs(y_pred), _lengths(input_length)
    if greedy:
        paths, scores = ops.ctc_greedy_decoder(*given)
    else:
        paths, scores = ops.ctc_beam_search_decoder(*given, beam_width, top_paths)
    return [ops.sparse_tensor_to_dense(each, -1) for each in paths], scores
