"""Recurrent layers with other kernels: convolutions, and cuDNN's layout of the weights."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, TensorShape
from evergraph.keras.layers import recurrent_cells as cells
from evergraph.keras.layers.core import add_setting_weight
from evergraph.keras.layers.recurrent import with_cell
from evergraph.keras.layers.settings import (
    REQUIRED,
    channel_order,
    choice,
    configure_with,
    op_format,
    sizes,
)
from evergraph.ops.neural.geometry import channels


class ConvLSTM2DCell(cells.LSTMCell):
    filters: int
    padding: str
    kernel_size: Any
    strides: Any
    dilation_rate: Any
    data_format: Any

    state_size = property(lambda self: [self._state_shape] * 2)
    output_size = property(lambda self: self._state_shape)

    def configure(self) -> None:
        for name in ("kernel_size", "strides", "dilation_rate"):
            setattr(self, name, sizes(getattr(self, name), 2, name))
        self.padding = choice(self.padding, "padding", "valid", "same")
        self.units, self._format = self.filters, op_format(channel_order(self.data_format), 2)

    def build(self, input_shape: Any) -> None:
        shape, width = TensorShape(input_shape).as_list(), 4 * self.filters
        window, depth = list(self.kernel_size), channels(shape, self._format)
        self.kernel = add_setting_weight(self, "kernel", [*window, depth, width])
        self.recurrent_kernel = add_setting_weight(
            self, "recurrent", [*window, self.filters, width], "recurrent_kernel"
        )
        self.bias = self._add_bias(width) if self.use_bias else None
        self._state_shape = self._blank(ops.placeholder(self.kernel.dtype.base_dtype, shape)).shape[
            1:
        ]
        self.built = True

    def _convolved(self, x: Tensor, kernel: Any, is_input: bool) -> Tensor:
        if not is_input:
            return ops.convolution(x, kernel, "SAME", data_format=self._format)
        padding = self.padding.upper()
        return ops.convolution(
            x, kernel, padding, self.strides, self.dilation_rate, None, self._format
        )

    def _gates(self, y: Tensor) -> list[Tensor]:
        return ops.split(y, 4, self._format.index("C"))

    def _blank(self, x: Tensor) -> Tensor:
        return ops.zeros_like(self._gates(self._convolved(x, self.kernel, True))[0])

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        return [self._blank(inputs)] * 2

    def _products(self, x: Tensor, masks: list[Tensor], kernel: Any, bias: Any) -> list[Tensor]:
        is_input = kernel is self.kernel
        pairs = (
            zip([x * mask for mask in masks], ops.split(kernel, 4, -1)) if masks else [(x, kernel)]
        )
        y = ops.concat([self._convolved(a, w, is_input) for a, w in pairs], self._format.index("C"))
        return self._gates(y if bias is None else ops.bias_add(y, bias, self._format))


def _settings_of(cell_class: Any, *without: str) -> dict[str, Any]:
    return {name: value for name, value in cell_class.settings.items() if name not in without}


configure_with(
    ConvLSTM2DCell,
    {"filters": REQUIRED, "kernel_size": REQUIRED, "strides": 1, "padding": "valid"}
    | {"data_format": None, "dilation_rate": 1}
    | _settings_of(cells.LSTMCell, "units", "implementation"),
)


class _CuDNN(cells._Cell):
    """Keeps two biases, and each gate's kernel as the bytes of its transpose."""

    use_bias = True
    dropout = recurrent_dropout = 0.0
    activation = staticmethod(ops.tanh)
    recurrent_activation = staticmethod(ops.sigmoid)

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.kernel, self.recurrent_kernel = (
            ops.concat(
                [
                    ops.transpose(ops.reshape(gate, [self.units, -1]))
                    for gate in ops.split(stored, self.gates, 1)
                ],
                1,
            )
            for stored in (self.kernel, self.recurrent_kernel)
        )


class CuDNNLSTMCell(_CuDNN, cells.LSTMCell):
    def _add_bias(self, width: int) -> Any:
        return ops.add_n(ops.split(super()._add_bias(2 * width), 2))


class CuDNNGRUCell(_CuDNN, cells.GRUCell):
    reset_after = True

    def _add_bias(self, width: int) -> Any:
        return ops.reshape(add_setting_weight(self, "bias", [2 * width]), [2, width])


_FIXED = (
    "activation", "dropout", "implementation", "recurrent_activation", "recurrent_dropout",
    "reset_after", "use_bias",
)  # fmt: skip
configure_with(CuDNNLSTMCell, _settings_of(cells.LSTMCell, *_FIXED))
configure_with(CuDNNGRUCell, _settings_of(cells.GRUCell, *_FIXED))

ConvLSTM2D, CuDNNLSTM, CuDNNGRU = map(with_cell, (ConvLSTM2DCell, CuDNNLSTMCell, CuDNNGRUCell))
