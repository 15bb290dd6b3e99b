"""The block and fused cells: the usual formulas, under other names, which the compiler fuses."""

from typing import Any

from evergraph import ops
from evergraph.base import nest, releases
from evergraph.graph import Tensor, convert_to_tensor
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.nn.rnn.base import depth_of
from evergraph.nn.rnn.cells import BasicLSTMCell, GRUCell, LSTMStateTuple
from evergraph.nn.rnn.dynamic import dynamic_rnn
from evergraph.nn.rnn.naming import named
from evergraph.nn.rnn.static import static_rnn
from evergraph.nn.scoped_layer import Layer
from evergraph.variables import constant_initializer


class LSTMBlockCell(BasicLSTMCell):
    # What 0.12 called the kernel, the bias, and the input, output and forget peepholes.
    _capitalized = ("W", "b", "wci", "wco", "wcf")

    def __init__(
        self, num_units: int, forget_bias: float = 1.0, cell_clip: Any = None,
        use_peephole: bool = False, dtype: Any = None, reuse: Any = None, name: str = "lstm_cell",
    ) -> None:  # fmt: skip
        super().__init__(num_units, forget_bias, reuse=reuse, name=name, dtype=dtype)
        if isinstance(cell_clip, bool):  # Early releases had no clip, so this is `use_peephole`.
            cell_clip, use_peephole = None, cell_clip
        self._cell_clip = cell_clip if cell_clip is not None and cell_clip > 0 else None
        self._use_peepholes = use_peephole

    def _limited(self, c: Tensor) -> Tensor:
        """TensorFlow's block cells pass the gradient through the clip."""
        if self._cell_clip is None:
            return c
        return ops.stop_gradient(super()._limited(c)) + (c - ops.stop_gradient(c))

    def build(self, inputs_shape: Any) -> None:
        units, (kernel, bias, *peepholes) = self._num_units, self._capitalized
        rows = depth_of(inputs_shape) + units
        self._kernel = self._weight(named("kernel", kernel), [rows, 4 * units])
        self._bias = self._weight(named("bias", bias), [4 * units], constant_initializer())
        early = dict(zip("iof", peepholes))
        order = "iof" if releases.CELL_WEIGHTS_AND_BIASES.meant else "ifo"
        for gate in order if self._use_peepholes else "":
            name = f"w_{gate}_diag"
            setattr(self, f"_{name}", self._weight(named(name, early[gate]), [units]))
        self.built = True


class GRUBlockCellV2(GRUCell):
    def __init__(
        self, num_units: Any = None, cell_size: Any = None, reuse: Any = None,
        name: str = "gru_cell",
    ) -> None:  # fmt: skip
        if (cell_size is None) == (num_units is None):
            raise ValueError("Exactly one of num_units or cell_size must be provided.")
        super().__init__(num_units or cell_size, reuse=reuse, name=name)


class GRUBlockCell(GRUBlockCellV2):
    def _early_scope_name(self) -> str:
        return "GRUBlockCell"

    def build(self, inputs_shape: Any) -> None:
        units = self._num_units
        rows = depth_of(inputs_shape) + units
        self._gate_kernel = self._weight("w_ru", [rows, 2 * units])
        self._gate_bias = self._weight("b_ru", [2 * units], self._gate_bias_initializer())
        self._candidate_kernel = self._weight("w_c", [rows, units])
        self._candidate_bias = self._weight("b_c", [units], constant_initializer())


class FusedRNNCell:
    """Runs over a whole time-major sequence in one call."""

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None,
        sequence_length: Any = None, scope: Any = None,
    ) -> Any:  # fmt: skip
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")


class FusedRNNCellAdaptor(FusedRNNCell):
    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell, self._use_dynamic_rnn = cell, use_dynamic_rnn

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None,
        sequence_length: Any = None, scope: Any = None,
    ) -> Any:  # fmt: skip
        is_list = isinstance(inputs, list)
        options = {"initial_state": initial_state, "dtype": dtype, "scope": scope}
        options["sequence_length"] = sequence_length
        if self._use_dynamic_rnn:
            x = ops.stack(inputs) if is_list else inputs
            outputs, state = dynamic_rnn(self._cell, x, time_major=True, **options)
            return ops.unstack(outputs) if is_list else outputs, state
        steps, state = static_rnn(self._cell, inputs if is_list else ops.unstack(inputs), **options)
        return steps if is_list else ops.stack(steps), state


class TimeReversedFusedRNN(FusedRNNCell):
    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None,
        sequence_length: Any = None, scope: Any = None,
    ) -> Any:  # fmt: skip
        def flipped(x: Any) -> Any:
            if isinstance(x, list):
                return ops.unstack(flipped(ops.stack(x)), len(x))
            if sequence_length is None:
                return ops.reverse(x, [0])
            return ops.reverse_sequence(x, sequence_length, 0, 1)

        outputs, state = self._cell(
            flipped(inputs), initial_state=initial_state, dtype=dtype,
            sequence_length=sequence_length, scope=scope,
        )  # fmt: skip
        return flipped(outputs), state


class LSTMBlockFusedCell(Layer, FusedRNNCell):  # type: ignore[misc]
    def __init__(
        self, num_units: int, forget_bias: float = 1.0, cell_clip: Any = None,
        use_peephole: bool = False, reuse: Any = None, dtype: Any = None,
        name: str = "lstm_fused_cell",
    ) -> None:  # fmt: skip
        if name == "lstm_fused_cell" and releases.CELLS_FOLLOW_THE_SCOPE.meant:
            name = named("lstm_block_wrapper", "LSTMBlockFusedCell")
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self.num_units, self.input_spec = num_units, InputSpec(ndim=3)
        self._cell = _StepInScope(num_units, forget_bias, cell_clip, use_peephole, dtype)

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(inputs, list):
            return super().__call__(convert_to_tensor(inputs), *args, **kwargs)
        outputs, state = super().__call__(ops.stack(inputs), *args, **kwargs)
        return ops.unstack(outputs, len(inputs)), state

    def call(
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None
    ) -> Any:
        if initial_state is not None:
            if not nest.is_sequence(initial_state) or len(initial_state) != 2:
                raise ValueError("Expecting initial_state to be a tuple with length 2 or None")
            initial_state = LSTMStateTuple(*initial_state)
        self._cell.home = self._current_scope
        return dynamic_rnn(
            self._cell, inputs, sequence_length, initial_state, dtype or inputs.dtype,
            time_major=True,
        )  # fmt: skip


class _StepInScope(LSTMBlockCell):
    """One step of the fused cell, with its variables directly in that cell's scope."""

    _capitalized = ("W_0", "B", "W_I_diag", "W_O_diag", "W_F_diag")
    home: Any = None

    def __call__(self, inputs: Any, state: Any) -> Any:  # type: ignore[override]
        return super().__call__(inputs, state, self.home)
