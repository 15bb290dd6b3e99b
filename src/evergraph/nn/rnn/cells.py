"""The plain, GRU and LSTM cells."""

from collections import namedtuple
from typing import Any

from evergraph import ops
from evergraph.base import releases
from evergraph.graph import Tensor
from evergraph.keras import activations, initializers
from evergraph.keras.layers.input_spec import InputSpec
from evergraph.nn.rnn.base import Assignable, LayerRNNCell, depth_of, takes_input_size
from evergraph.nn.rnn.linear import affine
from evergraph.nn.rnn.naming import named
from evergraph.variables import constant_initializer, fixed_size_partitioner


class LSTMStateTuple(namedtuple("LSTMStateTuple", "c h")):
    __slots__ = ()

    @property
    def dtype(self) -> Any:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"Inconsistent internal state: {self.c.dtype} vs {self.h.dtype}")
        return self.c.dtype


def clipped(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else ops.clip_by_value(x, -limit, limit)


class UnitsCell(LayerRNNCell):
    """A cell whose input is a matrix, and whose state and output have `num_units` columns."""

    _takes_one_depth = True

    def __init__(
        self, num_units: Any, activation: Any = None, reuse: Any = None, name: Any = None,
        dtype: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(name=name, dtype=dtype, _reuse=reuse, **kwargs)
        self.input_spec = InputSpec(ndim=2)
        self._num_units = getattr(num_units, "value", num_units)
        self._activation = activations.get(activation) if activation else ops.tanh

    state_size = Assignable(lambda self: self._num_units)
    output_size = Assignable(lambda self: self._num_units)

    def _affine_weights(
        self, prefix: str, rows: int, columns: int, kernel: Any = None, bias: Any = None
    ) -> tuple[Any, Any]:
        return (
            self._weight(f"{prefix}kernel", [rows, columns], kernel),
            self._weight(
                f"{prefix}bias", [columns], constant_initializer() if bias is None else bias
            ),
        )

    def get_config(self) -> dict[str, Any]:
        activation = self._activation.__name__
        own = {"num_units": self._num_units, "activation": activation, "reuse": self._reuse}
        return super().get_config() | own


class BasicRNNCell(UnitsCell):
    @takes_input_size(1)
    def __init__(
        self, num_units: Any, activation: Any = None, reuse: Any = None, name: Any = None,
        dtype: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)

    def build(self, inputs_shape: Any) -> None:
        rows = depth_of(inputs_shape) + self._num_units
        self._kernel, self._bias = self._affine_weights("", rows, self._num_units)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        output = self._activation(affine([inputs, state], self._kernel, self._bias))
        return output, output


class GRUCell(UnitsCell):
    """A gated recurrent unit, whose state is its output."""

    @takes_input_size(1)
    def __init__(
        self, num_units: Any, activation: Any = None, reuse: Any = None,
        kernel_initializer: Any = None, bias_initializer: Any = None, name: Any = None,
        dtype: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer = initializers.get(kernel_initializer)
        self._bias_initializer = initializers.get(bias_initializer)

    def _gate_bias_initializer(self) -> Any:
        given = self._bias_initializer
        return constant_initializer(1.0) if given is None else given

    def build(self, inputs_shape: Any) -> None:
        units, kernel = self._num_units, self._kernel_initializer
        rows = depth_of(inputs_shape) + units
        self._gate_kernel, self._gate_bias = self._affine_weights(
            "gates/", rows, 2 * units, kernel, self._gate_bias_initializer()
        )
        self._candidate_kernel, self._candidate_bias = self._affine_weights(
            "candidate/", rows, units, kernel, self._bias_initializer
        )
        self.built = True

    def _candidate(self, inputs: Tensor, state: Tensor, reset: Tensor) -> Tensor:
        return affine([inputs, reset * state], self._candidate_kernel, self._candidate_bias)

    def call(self, inputs: Any, state: Any) -> Any:
        gates = ops.sigmoid(affine([inputs, state], self._gate_kernel, self._gate_bias))
        reset, update = ops.split(gates, 2, 1)
        candidate = self._activation(self._candidate(inputs, state, reset))
        output = update * state + (1 - update) * candidate
        return output, output


class MemoryCell(UnitsCell):
    """What LSTMs share: a state of memory `c` and output `h`, as a pair or side by side."""

    _state_is_tuple = True
    _num_proj: Any = None
    _forget_bias: Any = 1.0
    _cell_clip: Any = None
    _use_peepholes = False

    output_size = Assignable(lambda self: self._num_proj or self._num_units)

    @Assignable
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self._num_proj or self._num_units)
        return sizes if self._state_is_tuple else sum(sizes)

    def _parted(self, state: Any) -> Any:
        if not self._state_is_tuple:
            return ops.split(state, [self._num_units, self._num_proj or self._num_units], 1)
        if isinstance(state, Tensor) and state.shape.rank == 2:
            raise TypeError(
                f"Tensor objects are not iterable here: {type(self).__name__} takes its state as a "
                f"pair (c, h), but was given {state}. Use cell.zero_state, or state_is_tuple=False."
            )
        return ops.unstack(state, 2) if isinstance(state, Tensor) else state

    def _joined(self, c: Tensor, h: Tensor) -> Any:
        return LSTMStateTuple(c, h) if self._state_is_tuple else ops.concat([c, h], 1)

    def _add_peepholes(self, gates: str, initializer: Any = None) -> None:
        for gate in gates if self._use_peepholes else "":
            weight = self._weight(f"w_{gate}_diag", [self._num_units], initializer)
            setattr(self, f"_w_{gate}_diag", weight)

    def _peeping(self, gate: str, x: Tensor, c: Tensor) -> Tensor:
        return x + getattr(self, f"_w_{gate}_diag") * c if self._use_peepholes else x

    def _limited(self, c: Tensor) -> Tensor:
        return clipped(c, self._cell_clip)

    def _remember(self, gates: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """The next `c` and `h`, from the sums for the input, new value, forget and output gates."""
        i, j, f, o = ops.split(gates, 4, 1)
        kept = c * ops.sigmoid(self._peeping("f", f + self._forget_bias, c))
        c = kept + ops.sigmoid(self._peeping("i", i, c)) * self._activation(j)
        c = self._limited(c)
        return c, self._activation(c) * ops.sigmoid(self._peeping("o", o, c))


class BasicLSTMCell(MemoryCell):
    """An LSTM whose state is the pair `(c, h)`."""

    @takes_input_size(2)
    def __init__(
        self, num_units: Any, forget_bias: Any = 1.0, state_is_tuple: bool = True,
        activation: Any = None, reuse: Any = None, name: Any = None, dtype: Any = None,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    def build(self, inputs_shape: Any) -> None:
        rows = depth_of(inputs_shape) + self._num_units
        self._kernel, self._bias = self._affine_weights("", rows, 4 * self._num_units)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = self._parted(state)
        c, h = self._remember(affine([inputs, h], self._kernel, self._bias), c)
        return h, self._joined(c, h)

    def get_config(self) -> dict[str, Any]:
        own = {"forget_bias": self._forget_bias, "state_is_tuple": self._state_is_tuple}
        return super().get_config() | own


class LSTMCell(MemoryCell):
    """An LSTM that may have peepholes, clipping and a projection of its output."""

    @takes_input_size(1)
    def __init__(
        self, num_units: Any, use_peepholes: bool = False, cell_clip: Any = None,
        initializer: Any = None, num_proj: Any = None, proj_clip: Any = None,
        num_unit_shards: Any = None, num_proj_shards: Any = None, forget_bias: Any = 1.0,
        state_is_tuple: bool = True, activation: Any = None, reuse: Any = None, name: Any = None,
        dtype: Any = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes, self._cell_clip = use_peepholes, cell_clip
        self._initializer = initializers.get(initializer)
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    def _numbered_shards(self, prefix: str, rows: int, columns: int, shards: Any) -> Any:
        """A matrix kept as the variables `prefix_0`, `prefix_1` and so on."""
        count = shards or 1
        if count > rows:
            raise ValueError(f"Too many shards: shape={[rows, columns]}, num_shards={count}")
        heights = [rows // count + (index < rows % count) for index in range(count)]
        parts = [
            self.add_weight(f"{prefix}_{index}", [height, columns], initializer=self._initializer)
            for index, height in enumerate(heights)
        ]
        return parts[0] if count == 1 else ops.concat(parts, 0)

    def _matrix(self, name: str, capitalized: str, rows: int, columns: int, shards: Any) -> Any:
        if releases.CAPITALIZED_CELL_NAMES.meant:
            return self._numbered_shards(capitalized, rows, columns, shards)
        partitioner = None if shards is None else fixed_size_partitioner(shards)
        return self._weight(name, [rows, columns], self._initializer, partitioner=partitioner)

    def build(self, inputs_shape: Any) -> None:
        units, rows = self._num_units, depth_of(inputs_shape) + self.output_size
        self._kernel = self._matrix("kernel", "W", rows, 4 * units, self._num_unit_shards)
        self._bias = self._weight(named("bias", "B"), [4 * units], constant_initializer())
        self._add_peepholes("fio", self._initializer)
        if self._num_proj:
            self._proj_kernel = self._matrix(
                "projection/kernel", "W_P", units, self._num_proj, self._num_proj_shards
            )
        self.built = True

    def _projected(self, h: Tensor) -> Tensor:
        return clipped(ops.matmul(h, self._proj_kernel), self._proj_clip) if self._num_proj else h

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = self._parted(state)
        c, h = self._remember(affine([inputs, h], self._kernel, self._bias), c)
        h = self._projected(h)
        return h, self._joined(c, h)

    def get_config(self) -> dict[str, Any]:
        names = """use_peepholes cell_clip initializer num_proj proj_clip num_unit_shards
            num_proj_shards forget_bias state_is_tuple"""
        return super().get_config() | {name: getattr(self, f"_{name}") for name in names.split()}
