"""The plain stacks: VGG, AlexNet and OverFeat. Their dense layers are written as convolutions."""

from collections.abc import Callable
from typing import Any

from evergraph import ops
from evergraph.contrib.framework.arg_scopes import arg_scope
from evergraph.contrib.layers.plain import dropout, max_pool2d, repeat
from evergraph.contrib.layers.regularizers import l2_regularizer
from evergraph.contrib.layers.utils import convert_collection_to_dict
from evergraph.contrib.layers.weighted import convolution2d as conv, fully_connected
from evergraph.graph import Tensor
from evergraph.keras.initializers import zeros
from evergraph.variables import constant_initializer, truncated_normal_initializer, variable_scope


def _defaults(weight_decay: float, bias: float) -> Any:
    with (
        arg_scope(
            [conv, fully_connected],
            activation_fn=ops.relu,
            weights_regularizer=l2_regularizer(weight_decay),
            biases_initializer=constant_initializer(bias),
        ),
        arg_scope([conv], padding="SAME"),
        arg_scope([max_pool2d], padding="VALID") as scope,
    ):
        return scope


def vgg_arg_scope(weight_decay: float = 0.0005) -> Any:
    return _defaults(weight_decay, 0.0)


def overfeat_arg_scope(weight_decay: float = 0.0005) -> Any:
    return _defaults(weight_decay, 0.0)


def alexnet_v2_arg_scope(weight_decay: float = 0.0005) -> Any:
    return _defaults(weight_decay, 0.1)


def _network(
    name: str, trunk: Callable[[Tensor], Tensor], width: int, window: int, image_size: int
) -> Any:
    """`width` and `window` are those of the first dense layer."""
    is_vgg = name.startswith("vgg")

    def network(
        inputs: Any, num_classes: int = 1000, is_training: Any = True,
        dropout_keep_prob: Any = 0.5, spatial_squeeze: bool = True, scope: Any = name,
    ) -> tuple[Tensor, dict[str, Tensor]]:  # fmt: skip
        head = {} if is_vgg else {
            "weights_initializer": truncated_normal_initializer(0.0, 0.005),
            "biases_initializer": constant_initializer(0.1),
        }  # fmt: skip
        with variable_scope(scope, name, [inputs]) as opened:
            key = f"{opened.original_name_scope}_end_points"
            with arg_scope([conv, fully_connected, max_pool2d], outputs_collections=key):
                net = conv(trunk(inputs), width, window, padding="VALID", scope="fc6", **head)
                net = dropout(net, dropout_keep_prob, is_training=is_training, scope="dropout6")
                net = conv(net, 4096, 1, scope="fc7", **head)
                net = dropout(net, dropout_keep_prob, is_training=is_training, scope="dropout7")
                head |= {} if is_vgg else {"biases_initializer": zeros()}
                net = conv(
                    net, num_classes, 1, activation_fn=None, normalizer_fn=None, scope="fc8", **head
                )
            end_points = convert_collection_to_dict(key)
            if spatial_squeeze:
                net = end_points[f"{opened.name}/fc8"] = ops.squeeze(net, [1, 2], "fc8/squeezed")
            return net, end_points

    network.__name__ = network.__qualname__ = name
    vars(network)["default_image_size"] = image_size
    return network


def _vgg(name: str, counts: list[int]) -> Any:
    def trunk(net: Tensor) -> Tensor:
        for stage, (count, depth) in enumerate(zip(counts, (64, 128, 256, 512, 512)), 1):
            net = repeat(net, count, conv, depth, 3, scope=f"conv{stage}")
            net = max_pool2d(net, 2, scope=f"pool{stage}")
        return net

    return _network(name, trunk, 4096, 7, 224)


def _five_convolutions(depths: list[int], pool: int, second: dict[str, str]) -> Any:
    def trunk(net: Tensor) -> Tensor:
        net = conv(net, depths[0], 11, 4, padding="VALID", scope="conv1")
        net = conv(max_pool2d(net, pool, 2, scope="pool1"), depths[1], 5, scope="conv2", **second)
        net = max_pool2d(net, pool, 2, scope="pool2")
        for number, depth in enumerate(depths[2:], 3):
            net = conv(net, depth, 3, scope=f"conv{number}")
        return max_pool2d(net, pool, 2, scope="pool5")

    return trunk


vgg_a = _vgg("vgg_a", [1, 1, 2, 2, 2])
vgg_16 = _vgg("vgg_16", [2, 2, 3, 3, 3])
vgg_19 = _vgg("vgg_19", [2, 2, 4, 4, 4])
alexnet_v2 = _network(
    "alexnet_v2", _five_convolutions([64, 192, 384, 384, 256], 3, {}), 4096, 5, 224
)
overfeat = _network(
    "overfeat",
    _five_convolutions([64, 256, 512, 1024, 1024], 2, {"padding": "VALID"}),
    3072,
    6,
    231,
)
