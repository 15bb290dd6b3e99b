"""Lays out for a layer the weights that Keras 1, Theano or cuDNN's layers wrote."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evergraph.keras import state
from evergraph.keras.layers import recurrent_cells as cells
from evergraph.keras.layers.convolutional import Conv2D, Conv2DTranspose
from evergraph.keras.layers.local import LocallyConnected2D
from evergraph.keras.layers.recurrent_variants import ConvLSTM2DCell, _CuDNN

Arrays = list[np.ndarray]
# Where each of Keras 2's gates stands among Keras 1's, by their number.
_OLD_GATES = {3: (0, 1, 2), 4: (0, 2, 1, 3)}


class Origin(NamedTuple):
    is_keras_1: bool = False
    is_theano: bool = False


def kernel_count(layer: Any) -> int:
    """How many of the layer's first weights are kernels that Theano kept mirrored."""
    if isinstance(layer, ConvLSTM2DCell):
        return 2
    return isinstance(layer, Conv2D | Conv2DTranspose) and not isinstance(layer, LocallyConnected2D)


def convert_kernel(kernel: Any) -> np.ndarray:
    """Mirrors a convolution's kernel, since Theano convolves where TensorFlow correlates."""
    return np.flip(kernel, tuple(range(np.ndim(kernel) - 2))).copy()


def convert_all_kernels_in_model(model: Any) -> None:
    """Mirrors the kernels of a model whose weights came from Theano, or are going there."""
    kernels = [w for layer in model._family() for w in layer.weights[: kernel_count(layer)]]
    state.batch_set_value(zip(kernels, map(convert_kernel, state.batch_get_value(kernels))))


def fitted(layer: Any, variables: Sequence[Any], values: Arrays, origin: Origin) -> Arrays:
    """The file's `values` as the layer's `variables` hold them. What cannot fit stays as it is."""
    owners = {id(w): each for each in layer._family() for own in each._own_weights() for w in own}
    result, left = [], list(values)
    for owner, group in itertools.groupby(variables, lambda each: owners.get(id(each))):
        shapes = [each.shape.sizes for each in group]
        count = len(shapes)
        # Keras 1 kept each gate apart, unless the layer was made with consume_less="gpu".
        gates = getattr(owner, "gates", 1) if origin.is_keras_1 else 1
        if gates > 1 and len(left) >= count * gates and left[2].shape != shapes[2]:
            own, left = _joined(left[: count * gates], owner), left[count * gates :]
        else:
            own, left = left[:count], left[count:]
        for place in range(min(kernel_count(owner), len(own))):
            kernel = _kernel(owner, own[place], shapes[place], origin)
            own[place] = convert_kernel(kernel) if origin.is_theano else kernel
        result += _recurrent(owner, own) if len(own) == 3 else own
    return result + left


def _joined(values: Arrays, cell: Any) -> Arrays:
    is_first = getattr(cell, "data_format", None) == "channels_first"
    return [
        np.concatenate([values[3 * gate + kind] for gate in _OLD_GATES[cell.gates]], axis)
        for kind, axis in enumerate([0, 0, 0] if is_first else [-1, -1, -1])
    ]


def _kernel(layer: Any, kernel: np.ndarray, shape: tuple[int, ...], origin: Origin) -> np.ndarray:
    def filters_last() -> np.ndarray:
        return kernel.transpose(*range(2, kernel.ndim), 1, 0)

    if origin.is_keras_1 and len(shape) == 3 and kernel.ndim == 4:
        # It had a width of 1; and before Keras 1.1, the filters first.
        is_later = kernel.shape == (shape[0], 1, *shape[1:])
        return (kernel if is_later else filters_last())[:, 0]
    if origin.is_keras_1 and kernel.ndim == len(shape):
        kernel = filters_last() if layer.data_format == "channels_first" else kernel
        kernel = kernel.swapaxes(-1, -2) if isinstance(layer, Conv2DTranspose) else kernel
    # Keras's last resort, which undoes the above for a file that had its channels last.
    if kernel.ndim == 4 and kernel.shape != shape:
        turned = kernel.transpose(3, 2, 0, 1)
        return turned if turned.shape == shape else kernel
    return kernel


def _recurrent(cell: Any, values: Arrays) -> Arrays:
    """cuDNN's layers keep two biases in one row, and each gate's kernel transposed in place."""
    if not isinstance(cell, cells.LSTMCell | cells.GRUCell) or isinstance(cell, ConvLSTM2DCell):
        return values
    (*kernels, bias), width = values, cell.gates * cell.units
    is_from_cudnn = bias.shape == (2 * width,)
    if is_from_cudnn == isinstance(cell, _CuDNN) or any(k.shape[1:] != (width,) for k in kernels):
        return values
    if isinstance(cell, cells.LSTMCell):
        bias = bias.reshape(2, width).sum(0) if is_from_cudnn else np.tile(bias / 2, 2)
    elif cell.reset_after and bias.size == 2 * width:
        bias = bias.reshape((2, width) if is_from_cudnn else -1)
    else:
        raise ValueError(
            "GRU(reset_after=False) is not compatible with CuDNNGRU. Make the GRU with "
            "reset_after=True and recurrent_activation='sigmoid'."
        )

    def turned(gate: np.ndarray) -> np.ndarray:
        return gate.reshape(cell.units, -1).T if is_from_cudnn else gate.T.reshape(gate.shape)

    return [*(np.hstack([turned(x) for x in np.hsplit(k, cell.gates)]) for k in kernels), bias]
