"""The layers of Keras 1 and of the `keras` package that tf.keras has no match for."""

from typing import Any

from evergraph import ops
from evergraph.graph import Tensor, TensorShape
from evergraph.keras.layers.core import Dense, add_setting_weight
from evergraph.keras.layers.merging import Dot
from evergraph.keras.layers.reshaping import UpSampling2D
from evergraph.keras.layers.settings import REQUIRED, configure_with

_DENSE: dict[str, Any] = Dense.settings  # type: ignore[attr-defined]
_WEIGHTS = {name: _DENSE[name] for name in _DENSE if name not in ("units", "activation")}


class Highway(Dense):
    """Each feature is a gated mix of a dense layer's output and the input."""

    def configure(self) -> None:
        pass

    def build(self, input_shape: Any) -> None:
        width = TensorShape(input_shape)[-1]
        self.kernels = [
            add_setting_weight(self, "kernel", [width] * 2, x) for x in ("W", "W_carry")
        ]
        names = ("b", "b_carry") if self.use_bias else ()
        self.biases = [add_setting_weight(self, "bias", [width], x) for x in names] or [0.0, 0.0]

    def call(self, inputs: Any) -> Tensor:
        fresh, gate = (ops.matmul(inputs, w) + b for w, b in zip(self.kernels, self.biases))
        gate = ops.sigmoid(gate)
        return gate * self.activation(fresh) + (1 - gate) * inputs

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape


class MaxoutDense(Dense):
    """The largest of `nb_feature` dense layers' outputs."""

    nb_feature: int

    def build(self, input_shape: Any) -> None:
        count, width = self.nb_feature, TensorShape(input_shape)[-1]
        self.kernel = add_setting_weight(self, "kernel", [count, width, self.units], "W")
        if self.use_bias:
            self.bias = add_setting_weight(self, "bias", [count, self.units], "b")

    def call(self, inputs: Any) -> Tensor:
        pieces = ops.tensordot(inputs, self.kernel, [[1], [1]])
        return ops.reduce_max(pieces + self.bias if self.use_bias else pieces, 1)


class CosineMerge(Dot):
    """Keras 1's `Merge(mode="cos")`, which adds an axis."""

    def _merge_function(self, inputs: list[Tensor]) -> Tensor:
        return ops.expand_dims(super()._merge_function(inputs), 1)


class CornerUpSampling2D(UpSampling2D):
    centers_pixels = False


configure_with(Highway, {"activation": None} | _WEIGHTS)
configure_with(MaxoutDense, {"units": REQUIRED, "nb_feature": 4} | _WEIGHTS)
