"""Builds the Inception networks from their plans."""

import re
from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.contrib.framework.arg_scopes import arg_scope
from evergraph.contrib.layers.initializers import variance_scaling_initializer
from evergraph.contrib.layers.normalization import batch_norm
from evergraph.contrib.layers.plain import avg_pool2d, dropout, max_pool2d, softmax
from evergraph.contrib.layers.regularizers import l2_regularizer
from evergraph.contrib.layers.weighted import (
    convolution2d as conv,
    fully_connected,
    separable_convolution2d,
)
from evergraph.contrib.slim.nets import inception_plans as plans
from evergraph.graph import GraphKeys, Tensor
from evergraph.variables import truncated_normal_initializer, variable_scope

Result = tuple[Tensor, dict[str, Tensor]]
Depth = Callable[[int], int]
_STEP = re.compile(r"(\w+_(\d)x(\d))(?::(\d+))?(/2)?(v)?(?:=(\d))?(?:~([\d.]+))?")
_BARE = {"activation_fn": None, "normalizer_fn": None}


def _deviation(stddev: float) -> dict[str, Any]:
    return {"weights_initializer": truncated_normal_initializer(0.0, stddev)}


def _step(net: Tensor, text: str, depth: Depth) -> Tensor:
    if "+" in text:
        return ops.concat([_step(net, each, depth) for each in text.split("+")], 3)
    found = _STEP.fullmatch(text)
    assert found
    name, height, width, outputs, strided, valid, square, stddev = found.groups()
    window = [int(square or height), int(square or width)]
    options = {
        "stride": 2 if strided else 1,
        "padding": "VALID" if valid else "SAME",
        "scope": name,
    }
    if outputs is None:
        return (max_pool2d if name.startswith("Max") else avg_pool2d)(net, window, **options)
    options |= _deviation(float(stddev)) if stddev else {}
    return conv(net, depth(int(outputs)), window, **options)


def _follow(plan: plans.Plan, net: Tensor, last: str, depth: Depth, end_points: Any) -> Result:
    if last not in (*plan, *end_points):
        raise ValueError(f"Unknown final endpoint {last}")
    for name, layer in plan.items():
        if last in end_points:
            break
        if isinstance(layer, str):
            net = _step(net, name + layer, depth)
        else:
            with variable_scope(name):
                net = ops.concat([_branch(net, *each, depth) for each in enumerate(layer)], 3)
        end_points[name] = net
    return net, end_points


def _branch(net: Tensor, number: int, steps: str, depth: Depth) -> Tensor:
    with variable_scope(f"Branch_{number}"):
        for text in steps.split():
            net = _step(net, text, depth)
        return net


def _thinning(min_depth: int, multiplier: float) -> Depth:
    if multiplier <= 0:
        raise ValueError("depth_multiplier is not greater than zero.")
    return lambda depth: max(int(depth * multiplier), min_depth)


def inception_v1_base(
    inputs: Any, final_endpoint: str = "Mixed_5c", scope: Any = "InceptionV1"
) -> Result:
    with variable_scope(scope, "InceptionV1", [inputs]), arg_scope([conv], **_deviation(0.01)):
        return _follow(plans.V1, inputs, final_endpoint, int, {})


def inception_v2_base(
    inputs: Any, final_endpoint: str = "Mixed_5c", min_depth: int = 16,
    depth_multiplier: float = 1.0, scope: Any = None,
) -> Result:  # fmt: skip
    depth, first = _thinning(min_depth, depth_multiplier), "Conv2d_1a_7x7"
    with variable_scope(scope, "InceptionV2", [inputs]):
        net = separable_convolution2d(
            inputs, depth(64), 7, depth_multiplier=min(depth(64) // 3, 8), stride=2, padding="SAME",
            scope=first, **_deviation(1.0),
        )  # fmt: skip
        return _follow(plans.V2, net, final_endpoint, depth, {first: net})


def inception_v3_base(
    inputs: Any, final_endpoint: str = "Mixed_7c", min_depth: int = 16,
    depth_multiplier: float = 1.0, scope: Any = None,
) -> Result:  # fmt: skip
    with variable_scope(scope, "InceptionV3", [inputs]):
        return _follow(plans.V3, inputs, final_endpoint, _thinning(min_depth, depth_multiplier), {})


def _fitted(net: Tensor, size: int) -> tuple[list[int], str]:
    """A window no larger than the input, and its name."""
    known = net.shape[1:3].as_list()
    window = [size, size] if None in known else [min(each, size) for each in known]
    return window, f"{window[0]}x{window[1]}"


def _logits(net: Tensor, classes: int, squeeze: bool, scope: str, **options: Any) -> Tensor:
    logits = conv(net, classes, 1, scope=scope, **_BARE, **options)
    return ops.squeeze(logits, [1, 2], "SpatialSqueeze") if squeeze else logits


def _predicted(logits: Tensor, end_points: dict[str, Tensor], prediction_fn: Any) -> Result:
    end_points |= {"Logits": logits, "Predictions": prediction_fn(logits, scope="Predictions")}
    return logits, end_points


def inception_v1(
    inputs: Any, num_classes: int = 1000, is_training: Any = True, dropout_keep_prob: Any = 0.8,
    prediction_fn: Any = softmax, spatial_squeeze: bool = True, reuse: Any = None,
    scope: Any = "InceptionV1",
) -> Result:  # fmt: skip
    with (
        variable_scope(scope, "InceptionV1", [inputs], reuse=reuse) as opened,
        arg_scope([batch_norm, dropout], is_training=is_training),
    ):
        net, end_points = inception_v1_base(inputs, scope=opened)
        with variable_scope("Logits"):
            net = avg_pool2d(net, 7, stride=1, scope="MaxPool_0a_7x7")
            net = dropout(net, dropout_keep_prob, scope="Dropout_0b")
            logits = _logits(net, num_classes, spatial_squeeze, "Conv2d_0c_1x1")
            return _predicted(logits, end_points, prediction_fn)


def _pooled(net: Tensor, size: int, keep_prob: Any) -> Tensor:
    window, label = _fitted(net, size)
    net = avg_pool2d(net, window, padding="VALID", scope=f"AvgPool_1a_{label}")
    return dropout(net, keep_prob=keep_prob, scope="Dropout_1b")


def inception_v2(
    inputs: Any, num_classes: int = 1000, is_training: Any = True, dropout_keep_prob: Any = 0.8,
    min_depth: int = 16, depth_multiplier: float = 1.0, prediction_fn: Any = softmax,
    spatial_squeeze: bool = True, reuse: Any = None, scope: Any = "InceptionV2",
) -> Result:  # fmt: skip
    with (
        variable_scope(scope, "InceptionV2", [inputs], reuse=reuse) as opened,
        arg_scope([batch_norm, dropout], is_training=is_training),
    ):
        net, end_points = inception_v2_base(inputs, "Mixed_5c", min_depth, depth_multiplier, opened)
        with variable_scope("Logits"):
            net = _pooled(net, 7, dropout_keep_prob)
            logits = _logits(net, num_classes, spatial_squeeze, "Conv2d_1c_1x1")
        return _predicted(logits, end_points, prediction_fn)


def inception_v3(
    inputs: Any, num_classes: int = 1000, is_training: Any = True, dropout_keep_prob: Any = 0.8,
    min_depth: int = 16, depth_multiplier: float = 1.0, prediction_fn: Any = softmax,
    spatial_squeeze: bool = True, reuse: Any = None, scope: Any = "InceptionV3",
) -> Result:  # fmt: skip
    depth = _thinning(min_depth, depth_multiplier)
    with (
        variable_scope(scope, "InceptionV3", [inputs], reuse=reuse) as opened,
        arg_scope([batch_norm, dropout], is_training=is_training),
    ):
        net, end_points = inception_v3_base(inputs, "Mixed_7c", min_depth, depth_multiplier, opened)
        with variable_scope("AuxLogits"):
            side = avg_pool2d(end_points["Mixed_6e"], 5, 3, "VALID", scope="AvgPool_1a_5x5")
            side = conv(side, depth(128), 1, scope="Conv2d_1b_1x1")
            window, label = _fitted(side, 5)
            options = {"padding": "VALID", "scope": f"Conv2d_2a_{label}", **_deviation(0.01)}
            side = conv(side, depth(768), window, **options)
            end_points["AuxLogits"] = _logits(
                side, num_classes, spatial_squeeze, "Conv2d_2b_1x1", **_deviation(0.001)
            )
        with variable_scope("Logits"):
            net = end_points["PreLogits"] = _pooled(net, 8, dropout_keep_prob)
            logits = _logits(net, num_classes, spatial_squeeze, "Conv2d_1c_1x1")
        return _predicted(logits, end_points, prediction_fn)


for _network, _size in ((inception_v1, 224), (inception_v2, 224), (inception_v3, 299)):
    vars(_network)["default_image_size"] = _size


def inception_v3_arg_scope(
    weight_decay: float = 4e-5, batch_norm_var_collection: Any = "moving_vars",
    batch_norm_decay: float = 0.9997, batch_norm_epsilon: float = 0.001,
    updates_collections: Any = GraphKeys.UPDATE_OPS, use_fused_batchnorm: Any = True,
    stddev: float | None = None,
) -> Any:  # fmt: skip
    """`stddev` is from early releases, whose weights did not scale with their fan."""
    is_scaled = stddev is None
    start = variance_scaling_initializer() if is_scaled else truncated_normal_initializer(0, stddev)
    moving = dict.fromkeys(["moving_mean", "moving_variance"], [batch_norm_var_collection])
    normalizing = {
        "decay": batch_norm_decay, "epsilon": batch_norm_epsilon, "fused": use_fused_batchnorm,
        "updates_collections": updates_collections, "variables_collections": moving,
    }  # fmt: skip
    with (
        arg_scope([conv, fully_connected], weights_regularizer=l2_regularizer(weight_decay)),
        arg_scope(
            [conv],
            weights_initializer=start,
            activation_fn=ops.relu,
            normalizer_fn=batch_norm,
            normalizer_params=normalizing,
        ) as scope,
    ):
        return scope


def inception_v2_arg_scope(
    weight_decay: float = 4e-5, batch_norm_var_collection: Any = "moving_vars"
) -> Any:
    return inception_v3_arg_scope(weight_decay, batch_norm_var_collection)


def inception_v1_arg_scope(
    weight_decay: float = 4e-5, use_batch_norm: bool = True,
    batch_norm_var_collection: Any = "moving_vars",
) -> Any:  # fmt: skip
    plain: Any = {} if use_batch_norm else {"normalizer_fn": None, "normalizer_params": {}}
    with (
        arg_scope(inception_v3_arg_scope(weight_decay, batch_norm_var_collection)),
        arg_scope([conv], **plain) as scope,
    ):
        return scope
