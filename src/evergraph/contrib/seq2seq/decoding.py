"""Decoders, and the loop that runs one until every row has finished."""

import contextlib
from collections import namedtuple
from typing import Any

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.contrib.seq2seq.helpers import Helper
from evergraph.graph import Tensor, TensorShape, convert_to_tensor, name_scope
from evergraph.keras.layers.calls import map_leaves
from evergraph.keras.layers.keras_layer import KerasLayer
from evergraph.nn.rnn import stepping
from evergraph.nn.rnn.base import assert_like_rnncell
from evergraph.variables import variable_scope

BasicDecoderOutput = namedtuple("BasicDecoderOutput", "rnn_output sample_id")


class Decoder:
    """Subclasses give `batch_size`, `output_size`, `output_dtype`, `initialize` and `step`."""

    tracks_own_finished = property(lambda self: False)

    def finalize(self, outputs: Any, final_state: Any, sequence_lengths: Any) -> Any:
        raise NotImplementedError


def check_parts(cell: Any, output_layer: Any) -> None:
    assert_like_rnncell("cell", cell)
    if output_layer is not None and not isinstance(output_layer, KerasLayer):
        raise TypeError(f"output_layer must be a Layer, received: {type(output_layer)}")


class BasicDecoder(Decoder):
    def __init__(
        self, cell: Any, helper: Any, initial_state: Any, output_layer: Any = None
    ) -> None:
        check_parts(cell, output_layer)
        if not isinstance(helper, Helper):
            raise TypeError(f"helper must be a Helper, received: {type(helper)}")
        self._cell, self._helper = cell, helper
        self._initial_state, self._output_layer = initial_state, output_layer

    batch_size = property(lambda self: self._helper.batch_size)

    def _rnn_output_size(self) -> Any:
        if self._output_layer is None:
            return self._cell.output_size
        rows = map_leaves(
            lambda size: TensorShape([None]).concatenate(size), self._cell.output_size
        )
        return map_leaves(lambda shape: shape[1:], self._output_layer.compute_output_shape(rows))

    @property
    def output_size(self) -> Any:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Any:
        dtype = nest.flatten(self._initial_state)[0].dtype
        kinds = map_leaves(lambda _: dtype, self._rnn_output_size())
        return BasicDecoderOutput(kinds, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> Any:
        return *self._helper.initialize(), self._initial_state  # type: ignore[attr-defined]

    def step(self, time: Any, inputs: Any, state: Any, name: str | None = None) -> Any:
        helper: Any = self._helper
        with name_scope(name, "BasicDecoderStep"):
            outputs, state = stepping.step(self._cell, inputs, state)
            if self._output_layer is not None:
                outputs = self._output_layer(outputs)
            ids = helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = helper.next_inputs(
                time=time, outputs=outputs, state=state, sample_ids=ids
            )
        return BasicDecoderOutput(outputs, ids), state, inputs, finished


def _output_arrays(decoder: Any) -> Any:
    rows = ops.constant_value(convert_to_tensor(decoder.batch_size))

    def array(dtype: Any, size: Any) -> Any:
        shape = None
        if isinstance(size, TensorShape | int):
            shape = TensorShape([None if rows is None else int(rows)]).concatenate(size)
        return ops.TensorArray(dtype, 0, dynamic_size=True, element_shape=shape)

    return nest.map_structure(array, decoder.output_dtype, decoder.output_size)


def dynamic_decode(
    decoder: Any, output_time_major: bool = False, impute_finished: bool = False,
    maximum_iterations: Any = None, parallel_iterations: int = 32, swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Tensor]:  # fmt: skip
    if not isinstance(decoder, Decoder):
        raise TypeError(f"Expected decoder to be type Decoder, but saw: {type(decoder)}")
    machine: Any = decoder
    with variable_scope(scope, "decoder"):
        if maximum_iterations is not None:
            maximum_iterations = convert_to_tensor(maximum_iterations, dtypes.int32)
            if maximum_iterations.shape.rank != 0:
                raise ValueError("maximum_iterations must be a scalar")
        finished, inputs, state = machine.initialize()
        finished, state = convert_to_tensor(finished), stepping.as_tensors(state)

        def advance(time: Any, written: Any, state: Any, x: Any, done: Any, lengths: Any) -> Any:
            outputs, following, next_x, ended = machine.step(time, x, state)
            nest.assert_same_structure(written, outputs)
            if not decoder.tracks_own_finished:
                ended = ops.logical_or(ended, done)
            if impute_finished:
                outputs = stepping.zeroed_where(done, outputs)
                following = stepping.kept_where(done, state, following)
            written = nest.map_structure(lambda sink, y: sink.write(time, y), written, outputs)
            longer = ops.where(done, lengths, ops.zeros_like(lengths) + (time + 1))
            moved = following, next_x, ended, longer
            return time + 1, written, *stepping.shaped_like((state, x, done, lengths), moved)

        lengths = ops.zeros_like(finished, dtypes.int32)
        _, written, state, _, _, lengths = ops.while_loop(
            lambda *carried: ops.logical_not(ops.reduce_all(carried[4])),
            advance,
            (ops.constant(0), _output_arrays(decoder), state, inputs, finished, lengths),
            parallel_iterations=parallel_iterations,
            swap_memory=swap_memory,
            maximum_iterations=maximum_iterations,
        )
        outputs = map_leaves(lambda sink: sink.stack(), written)
        with contextlib.suppress(NotImplementedError):
            outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = map_leaves(stepping.transpose_batch_time, outputs)
    return outputs, state, lengths
