"""AttentionWrapper: a cell that reads from a memory at each step."""

from typing import Any, NamedTuple

from evergraph import ops
from evergraph.base import dtypes, nest
from evergraph.contrib.seq2seq.attention import AttentionMechanism
from evergraph.graph import Tensor, TensorShape, control_dependencies, convert_to_tensor, name_scope
from evergraph.keras.layers.calls import map_leaves
from evergraph.nn.rnn import stepping
from evergraph.nn.rnn.base import Assignable, RNNCell, assert_like_rnncell, depth_of
from evergraph.nn.scoped_layers import Dense
from evergraph.ops.arrays.common import size_along


class AttentionWrapperState(NamedTuple):
    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any = ()  # Releases before 1.5 had none.

    def clone(self, **kwargs: Any) -> Any:
        """A copy with some fields replaced, whose tensors keep the shapes known of the old."""
        changed = self._replace(**kwargs)
        for before, after in zip(self, changed):
            old, new = nest.flatten(before), nest.flatten(after)
            if len(old) == len(new):
                stepping.shaped_like(old, new)
        return changed


def _compute_attention(
    attention_mechanism: Any, cell_output: Any, attention_state: Any, attention_layer: Any
) -> tuple[Tensor, Tensor, Any]:
    result = attention_mechanism(cell_output, attention_state)
    # A mechanism written before 1.5 gives its alignments alone.
    alignments, following = (result, result) if isinstance(result, Tensor) else result
    read = ops.squeeze(ops.matmul(ops.expand_dims(alignments, 1), attention_mechanism.values), [1])
    if attention_layer is not None:
        read = attention_layer(ops.concat([cell_output, read], 1))
    return read, alignments, following


def _listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


class AttentionWrapper(RNNCell):
    def __init__(
        self, cell: Any, attention_mechanism: Any, attention_layer_size: Any = None,
        alignment_history: bool = False, cell_input_fn: Any = None, output_attention: bool = True,
        initial_cell_state: Any = None, name: Any = None, attention_layer: Any = None,
        attention_fn: Any = None, dtype: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(name=name, dtype=dtype)
        assert_like_rnncell("cell", cell)
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms = mechanisms = _listed(attention_mechanism)
        if not all(isinstance(each, AttentionMechanism) for each in mechanisms):
            raise TypeError(
                "attention_mechanism must be an AttentionMechanism or list of multiple "
                f"AttentionMechanism instances, saw: {attention_mechanism!r}"
            )
        if cell_input_fn is not None and not callable(cell_input_fn):
            raise TypeError(f"cell_input_fn must be callable, saw type: {type(cell_input_fn)}")
        self._cell, self._initial_cell_state = cell, initial_cell_state
        self._cell_input_fn = cell_input_fn or (lambda x, read: ops.concat([x, read], -1))
        self._attention_fn = attention_fn or _compute_attention
        self._output_attention, self._alignment_history = output_attention, alignment_history
        self._choose_layers(attention_layer_size, attention_layer)

    def _choose_layers(self, sizes: Any, layers: Any) -> None:
        depths = [depth_of(each.values.shape) for each in self._attention_mechanisms]
        if sizes is not None and layers is not None:
            raise ValueError("Only one of attention_layer_size and attention_layer should be set")
        if sizes is not None:
            layers = [Dense(n, name="attention_layer", use_bias=False) for n in _listed(sizes)]
        self._attention_layers = None if layers is None else _listed(layers)
        if self._attention_layers is not None:
            if len(self._attention_layers) != len(depths):
                raise ValueError(
                    "If provided, attention_layer_size or attention_layer must contain exactly one "
                    f"item per attention_mechanism, saw: {len(_listed(layers))} vs {len(depths)}"
                )
            depths = [
                depth_of(layer.compute_output_shape([None, self._cell.output_size + depth]))
                for layer, depth in zip(self._attention_layers, depths)
            ]
        self._attention_layer_size = sum(depths)

    def _item_or_tuple(self, seq: Any) -> Any:
        items = tuple(seq)
        return items if self._is_multi else items[0]

    @Assignable
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @Assignable
    def state_size(self) -> Any:
        mechanisms, each = self._attention_mechanisms, self._item_or_tuple
        return AttentionWrapperState(
            self._cell.state_size,
            self._attention_layer_size,
            TensorShape([]),
            each(m.alignments_size for m in mechanisms),
            each(m.alignments_size if self._alignment_history else () for m in mechanisms),
            each(m.state_size for m in mechanisms),
        )

    def _batch_size_checks(self, batch_size: Any) -> list[Any]:
        message = (
            f"AttentionWrapper {self._base_name}: Non-matching batch sizes between the memory "
            "(encoder output) and the query (decoder output). With a BeamSearchDecoder, tile the "
            "memory with tile_batch, and give zero_state batch_size * beam_width."
        )
        rows = ops.cast(convert_to_tensor(batch_size), dtypes.int32)
        sizes = [each.batch_size for each in self._attention_mechanisms]
        return [ops.assert_equal(rows, size, message=message) for size in sizes]

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        def history(like: Tensor) -> Any:
            if not self._alignment_history:
                return ()
            return ops.TensorArray(dtype, 0, dynamic_size=True, element_shape=like.shape)

        mechanisms, each = self._attention_mechanisms, self._item_or_tuple
        with name_scope("AttentionWrapperZeroState", values=[batch_size]):
            state = self._initial_cell_state
            state = self._cell.zero_state(batch_size, dtype) if state is None else state
            with control_dependencies(self._batch_size_checks(batch_size)):
                state = map_leaves(lambda x: x if _is_array(x) else ops.identity(x), state)
            alignments = [m.initial_alignments(batch_size, dtype) for m in mechanisms]
            return AttentionWrapperState(
                state,
                ops.zeros([batch_size, self._attention_layer_size], dtype),
                ops.zeros([], dtypes.int32),
                each(alignments),
                each(map(history, alignments)),
                each(m.initial_state(batch_size, dtype) for m in mechanisms),
            )

    def call(self, inputs: Any, state: Any) -> Any:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(
                f"Expected state to be instance of AttentionWrapperState. Received type "
                f"{type(state)} instead. Use cell.zero_state(...).clone(cell_state=state)."
            )
        x = self._cell_input_fn(inputs, state.attention)
        output, cell_state = stepping.step(self._cell, x, state.cell_state)
        rows = size_along(output, 0)
        if isinstance(rows, int):  # Sizes that are not yet known were checked by zero_state.
            self._batch_size_checks(rows)
        previous, histories = state.attention_state, state.alignment_history
        if not self._is_multi:
            previous, histories = [previous], [histories]
        layers = self._attention_layers or [None] * len(previous)
        reads, alignments, following = zip(
            *(
                self._attention_fn(mechanism, output, before, layer)
                for mechanism, before, layer in zip(self._attention_mechanisms, previous, layers)
            )
        )
        if self._alignment_history:
            histories = [past.write(state.time, now) for past, now in zip(histories, alignments)]
        read = ops.concat(list(reads), 1)
        lists = map(self._item_or_tuple, (alignments, histories, following))
        state = AttentionWrapperState(cell_state, read, state.time + 1, *lists)
        return read if self._output_attention else output, state


def _is_array(value: Any) -> bool:
    return isinstance(value, ops.TensorArray)
