"""How many floating-point operations an op takes, counted as TensorFlow counted them."""

import math
from collections.abc import Callable

from evergraph.graph import Operation, Tensor


def _size(tensor: Tensor) -> int:
    return math.prod(tensor.shape.as_list())


def _result(op: Operation) -> int:
    return _size(op.outputs[0])


def _given(op: Operation) -> int:
    return _size(op.inputs[0])


def _product(op: Operation) -> int:
    is_transposed = op.attrs.get("transpose_a")
    return 2 * _result(op) * op.inputs[0].shape.as_list()[-2 if is_transposed else -1]


def _convolution(image: Tensor, weights: Tensor) -> int:
    """`image` is the forward result, or its gradient."""
    return 2 * _size(image) * math.prod(weights.shape.as_list()[:-1])


_ELEMENTWISE = """Add AssignAdd AssignSub BiasAdd Equal Greater GreaterEqual Less LessEqual Log
    Maximum Minimum Mul Neg NotEqual Pow RealDiv Reciprocal RsqrtGrad Square Sub"""
_RULES: dict[str, Callable[[Operation], int]] = {
    **dict.fromkeys(_ELEMENTWISE.split(), _result),
    **dict.fromkeys(("Rsqrt", "SquaredDifference"), lambda op: 2 * _result(op)),
    **dict.fromkeys(
        ("ArgMax", "ArgMin", "BiasAddGrad", "Prod", "Sum"), lambda op: _given(op) - _result(op)
    ),
    **dict.fromkeys(("AvgPool", "MaxPool"), lambda op: _result(op) * math.prod(op.attrs["ksize"])),
    "AddN": lambda op: _result(op) * (len(op.inputs) - 1),
    "Conv2D": lambda op: _convolution(op.outputs[0], op.inputs[1]),
    "Conv2DBackpropInput": lambda op: _convolution(op.inputs[2], op.inputs[1]),
    "Conv2DBackpropFilter": lambda op: _convolution(op.inputs[2], op.outputs[0]),
    "Conv3D": lambda op: _convolution(op.outputs[0], op.inputs[1]),
    "DepthwiseConv2dNative": lambda op: (
        2 * _result(op) * math.prod(op.inputs[1].shape.as_list()[:2])
    ),
    "L2Loss": lambda op: 3 * _given(op) - 1,
    "MatMul": _product,
    "Mean": _given,
    "Softmax": lambda op: 5 * _result(op),
}


def float_operations(op: Operation) -> int:
    """Zero for a type of op that has no rule, and where a shape is not known."""
    try:
        return _RULES[op.type](op) if op.type in _RULES else 0
    except (TypeError, ValueError):
        return 0
