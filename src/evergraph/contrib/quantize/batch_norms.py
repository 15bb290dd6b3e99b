"""Folds each batch norm into the layer before it, since the folded weights are what is rounded."""

from typing import Any, NamedTuple

from evergraph import ops
from evergraph.contrib.graph_editor import reroute_ts
from evergraph.contrib.quantize.ranges import steps_taken
from evergraph.graph import Graph, Operation, Tensor, name_scope

LAYERS = ("Conv2D", "MatMul", "DepthwiseConv2dNative")
_ON_THE_WAY = ("Identity", "BatchToSpaceND", "Reshape")
_UPDATE_DEPTH = 5


class _Norm(NamedTuple):
    """In training, `statistics` are the batch's mean and variance, from which updates are made."""

    source: Tensor
    result: Tensor
    gamma: Any
    beta: Any
    mean: Tensor
    variance: Tensor
    epsilon: Any
    statistics: list[Tensor]


def _fused(op: Operation) -> _Norm:
    x, gamma, beta, mean, variance = op.inputs
    result, statistics = op.outputs[0], op.outputs[1:3] if op.attrs["is_training"] else []
    if statistics:  # The op's own variance is the unbiased one, and has no gradient.
        mean, variance = ops.moments(x, [0, 1, 2])
    users = result.consumers()
    if x.op.type == "Reshape" and [each.type for each in users] == ["Reshape"]:
        x, result = x.op.inputs[0], users[0].outputs[0]  # A matrix is normalized as an image.
    return _Norm(x, result, gamma, beta, mean, variance, op.attrs["epsilon"], statistics)


def _unfused(total: Operation) -> _Norm:
    """From the last op of `x * factor + (beta - mean * factor)`."""
    scaled, offset = (each.op for each in total.inputs)
    factor = scaled.inputs[1].op
    root, gamma = (factor.inputs[0].op, factor.inputs[1]) if factor.type == "Mul" else (factor, 1.0)
    beta, shift = offset.inputs if offset.type == "Sub" else (0.0, offset.outputs[0])
    mean, (variance, epsilon) = shift.op.inputs[0], root.inputs[0].op.inputs
    mean = mean.op.inputs[0] if mean.op.type == "Neg" else mean
    source, result = scaled.inputs[0], total.outputs[0]
    return _Norm(source, result, gamma, beta, mean, variance, epsilon, [mean, variance])


def _path_from_layer(tensor: Tensor) -> list[Operation]:
    path = [tensor.op]
    while path[0].type in _ON_THE_WAY:
        path.insert(0, path[0].inputs[0].op)
    return path if path[0].type in LAYERS else []


def _update_from(statistic: Tensor) -> Operation | None:
    """The op that moves a moving average toward this."""
    reached = statistic.consumers()
    for _ in range(_UPDATE_DEPTH):
        if found := next((op for op in reached if op.type == "AssignSub"), None):
            return found
        passing = (op for op in reached if op.type in ("Sub", "Mul", "Identity", "Cast"))
        reached = [user for op in passing for user in op.outputs[0].consumers()]
    return None


def _repeated(path: list[Operation], weights: Tensor) -> list[Tensor]:
    """The outputs of the ops of the path, built again on other weights."""
    outputs: list[Tensor] = []
    for op in path:
        inputs = [outputs[-1], *op.inputs[1:]] if outputs else [op.inputs[0], weights]
        name = op.name.rpartition("/")[2] + "_Fold"
        outputs.append(op.graph.add_op(op.definition, inputs, dict(op.attrs), name).outputs[0])
    return outputs


def _fold(norm: _Norm, path: list[Operation], freezing_step: int | None) -> tuple[Any, Tensor]:
    """The new layer, and its result once the bias is added.

    In training the weights are scaled by the moving variance, which jitters less than the batch's,
    and the output is corrected for that.
    """
    weights, batch_scale = path[0].inputs[1], ops.rsqrt(norm.variance + norm.epsilon)
    updates: list[Any] = list(map(_update_from, norm.statistics))
    is_moving = bool(updates) and all(updates)
    scale = ops.rsqrt(updates[1].inputs[0] + norm.epsilon) if is_moving else batch_scale
    factors = norm.gamma * scale
    if path[0].type == "DepthwiseConv2dNative":
        factors = ops.reshape(factors, weights.shape[2:])
    outputs = _repeated(path, ops.multiply(weights, factors, "mul_fold"))
    y, shift = outputs[-1], norm.mean * batch_scale
    if is_moving:
        correction = batch_scale / scale
        if freezing_step is not None:
            is_live = ops.cast(steps_taken() < freezing_step, y.dtype)
            correction = is_live * correction + (1 - is_live)
            shift = is_live * shift + (1 - is_live) * updates[0].inputs[0] * scale
            for update in updates:
                update._update_input(1, update.inputs[1] * is_live)
        y = ops.multiply(correction, y, "post_conv_mul")
    return outputs[0].op, ops.add(y, norm.beta - norm.gamma * shift, "add_fold")


def fold_batch_norms(graph: Graph, freezing_step: int | None) -> dict[Operation, Tensor]:
    """Gives each new layer's result."""
    folded = {}
    for op in graph.get_operations():
        is_fused = op.type.startswith("FusedBatchNorm") and op.attrs.get("data_format") == "NHWC"
        is_spelled_out = "BatchNorm/batchnorm" in op.name and op.name.endswith("/add_1")
        if op.block is not None or "Grad" in op.type or not (is_fused or is_spelled_out):
            continue
        if not (path := _path_from_layer(op.inputs[0] if is_fused else op.inputs[0].op.inputs[0])):
            continue
        with name_scope(path[0].name.rpartition("/")[0] and path[0].name.rpartition("/")[0] + "/"):
            norm = _fused(op) if is_fused else _unfused(op)
            layer, result = _fold(norm, _path_from_layer(norm.source), freezing_step)
        reroute_ts([result], [norm.result])
        folded[layer] = result
    return folded
