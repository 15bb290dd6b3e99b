"""Wrappers that add projections, embeddings, attention or a highway to a cell."""

import math
from typing import Any

from evergraph import ops
from evergraph.base import nest, releases
from evergraph.graph import Tensor, device
from evergraph.nn.rnn.base import Assignable, RNNCell, depth_of
from evergraph.nn.rnn.linear import linear
from evergraph.nn.rnn.naming import named
from evergraph.nn.rnn.wrappers import Wrapper
from evergraph.variables import (
    constant_initializer,
    get_variable,
    get_variable_scope,
    random_uniform_initializer,
    variable_scope,
)


class _Projecting(Wrapper):
    _activation: Any = None

    def _inner(self, inputs: Any, state: Any) -> Any:
        """Early releases kept the cell's variables beside the wrapper's, not below them."""
        if not releases.CELLS_FOLLOW_THE_SCOPE.meant:
            return self._cell(inputs, state)
        with variable_scope(self._caller_scope, auxiliary_name_scope=False):
            return self._cell(inputs, state)

    def _projected(self, x: Any, size: int) -> Tensor:
        y = linear(x, size, True)
        return self._activation(y) if self._activation else y


class OutputProjectionWrapper(_Projecting):
    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, reuse)
        if output_size < 1:
            raise ValueError(f"Parameter output_size must be > 0: {output_size}.")
        self._output_size, self._activation = output_size, activation

    output_size = Assignable(lambda self: self._output_size)

    def call(self, inputs: Any, state: Any) -> Any:
        output, state = self._inner(inputs, state)
        return self._projected(output, self._output_size), state


class InputProjectionWrapper(_Projecting):
    def __init__(
        self, cell: Any, num_proj: int, activation: Any = None, input_size: Any = None,
        reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(cell, reuse)
        # Early releases had `input_size`, which never had an effect, in third place.
        self._num_proj, self._activation = num_proj, activation if callable(activation) else None

    def call(self, inputs: Any, state: Any) -> Any:
        return self._inner(self._projected(inputs, self._num_proj), state)


class EmbeddingWrapper(_Projecting):
    def __init__(
        self, cell: Any, embedding_classes: int, embedding_size: int, initializer: Any = None,
        reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(cell, reuse)
        if embedding_classes <= 0 or embedding_size <= 0:
            raise ValueError(
                "Both embedding_classes and embedding_size must be > 0: "
                f"{embedding_classes}, {embedding_size}."
            )
        self._embedding_classes, self._embedding_size = embedding_classes, embedding_size
        self._initializer, self._takes_one_depth = initializer, False

    def call(self, inputs: Any, state: Any) -> Any:
        unit_variance = random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or get_variable_scope().initializer or unit_variance
        shape = [self._embedding_classes, self._embedding_size]
        with device("/cpu:0"):
            table = get_variable("embedding", shape, nest.flatten(state)[0].dtype, initializer)
            embedded = ops.embedding_lookup(table, ops.reshape(inputs, [-1]))
        return self._inner(embedded, state)


class AttentionCellWrapper(Wrapper):
    """Attends to the cell's own last `attn_length` outputs."""

    def __init__(
        self, cell: Any, attn_length: int, attn_size: Any = None, attn_vec_size: Any = None,
        input_size: Any = None, state_is_tuple: bool = True, reuse: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(cell, reuse)
        if nest.is_sequence(cell.state_size) and not state_is_tuple:
            raise ValueError(
                "Cell returns tuple of states, but the flag state_is_tuple is not set. "
                f"State size is: {cell.state_size}"
            )
        if attn_length <= 0:
            raise ValueError(f"attn_length should be greater than zero, got {attn_length}")
        self._attn_length, self._attn_size = attn_length, attn_size or cell.output_size
        self._attn_vec_size = attn_vec_size or self._attn_size
        self._input_size, self._state_is_tuple = input_size, state_is_tuple

    output_size = Assignable(lambda self: self._attn_size)
    zero_state = RNNCell.zero_state

    def _sizes(self) -> tuple[Any, int, int]:
        return self._cell.state_size, self._attn_size, self._attn_size * self._attn_length

    state_size = Assignable(lambda s: s._sizes() if s._state_is_tuple else sum(s._sizes()))

    def call(self, inputs: Any, state: Any) -> Any:
        parts = state if self._state_is_tuple else ops.split(state, list(self._sizes()), 1)
        state, context, window = parts
        window = ops.reshape(window, [-1, self._attn_length, self._attn_size])
        inputs = linear([inputs, context], self._input_size or depth_of(inputs.shape), True)
        output, state = self._cell(inputs, state)
        with variable_scope(named("attention")):
            context = self._attend(nest.flatten(state), window)
        with variable_scope(named("attn_output_projection")):
            output = linear([output, context], self._attn_size, True)
        window = ops.concat([window[:, 1:], ops.expand_dims(output, 1)], 1)
        parts = state, context, ops.reshape(window, [-1, self._sizes()[2]])
        return output, parts if self._state_is_tuple else ops.concat(list(parts), 1)

    def _attend(self, query: list[Tensor], window: Tensor) -> Tensor:
        size, dtype = self._attn_vec_size, window.dtype
        kernel = get_variable(named("attn_w"), [1, 1, self._attn_size, size], dtype)
        vector = get_variable(named("attn_v"), [size], dtype)
        keys = ops.tensordot(window, ops.reshape(kernel, [-1, size]), 1)
        hidden = ops.tanh(keys + ops.expand_dims(linear(query, size, True), 1))
        weights = ops.softmax(ops.reduce_sum(vector * hidden, 2))
        return ops.reduce_sum(ops.expand_dims(weights, 2) * window, 1)


class HighwayWrapper(Wrapper):
    def __init__(
        self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0
    ) -> None:
        super().__init__(cell)
        self._coupled, self._carry_bias_init = couple_carry_transform_gates, carry_bias_init

    def _highway(self, x: Tensor, y: Tensor) -> Tensor:
        x.shape.assert_is_compatible_with(y.shape)
        depth = depth_of(x.shape)

        def gate(name: str, start: float) -> Tensor:
            kernel = get_variable(f"{name}_w", [depth, depth], x.dtype)
            bias = get_variable(f"{name}_b", [depth], x.dtype, constant_initializer(start))
            return ops.sigmoid(ops.xw_plus_b(x, kernel, bias))

        carry = gate("carry", self._carry_bias_init)
        transform = 1 - carry if self._coupled else gate("transform", -self._carry_bias_init)
        return x * carry + y * transform

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        outputs, state = self._step(inputs, state, scope)
        return nest.map_structure(self._highway, inputs, outputs), state


class CompiledWrapper(Wrapper):
    """Asks for a cell to be compiled, which every cell is."""

    def __init__(self, cell: Any, compile_stateful: bool = False) -> None:
        super().__init__(cell)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        return self._step(inputs, state, scope)
