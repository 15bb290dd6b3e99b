"""Residual networks: version 1 normalizes after each convolution, and version 2 before."""

from typing import Any, NamedTuple

from evergraph import ops
from evergraph.contrib.framework.arg_scopes import add_arg_scope, arg_scope
from evergraph.contrib.layers import utils
from evergraph.contrib.layers.initializers import variance_scaling_initializer
from evergraph.contrib.layers.normalization import batch_norm
from evergraph.contrib.layers.plain import max_pool2d, softmax
from evergraph.contrib.layers.regularizers import l2_regularizer
from evergraph.contrib.layers.weighted import convolution2d as conv
from evergraph.graph import GraphKeys, Tensor
from evergraph.variables import variable_scope

_BARE = {"activation_fn": None, "normalizer_fn": None}


class Block(NamedTuple):
    """A stage: `unit_fn` is called once for each dictionary of arguments in `args`."""

    scope: str
    unit_fn: Any
    args: Any


def subsample(inputs: Any, factor: int, scope: Any = None) -> Tensor:
    return inputs if factor == 1 else max_pool2d(inputs, 1, stride=factor, scope=scope)


def conv2d_same(
    inputs: Any, num_outputs: int, kernel_size: int, stride: int, rate: int = 1, scope: Any = None
) -> Tensor:
    """A strided convolution whose padding does not depend on the input's size."""
    if stride > 1:
        total = (kernel_size - 1) * rate
        ends = [total // 2, total - total // 2]
        inputs = ops.pad(inputs, [[0, 0], ends, ends, [0, 0]])
    padding = "VALID" if stride > 1 else "SAME"
    return conv(inputs, num_outputs, kernel_size, stride, padding=padding, rate=rate, scope=scope)


@add_arg_scope
def stack_blocks_dense(
    net: Any, blocks: Any, output_stride: Any = None, outputs_collections: Any = None
) -> Tensor:
    """Once `output_stride` is reached, later strides turn into dilation."""
    reached, rate = 1, 1
    for block in blocks:
        with variable_scope(block.scope, "block", [net]) as opened:
            for number, unit in enumerate(block.args, 1):
                if not isinstance(unit, dict):  # Releases up to 1.1 gave a tuple.
                    unit = dict(zip(("depth", "depth_bottleneck", "stride"), unit))
                with variable_scope(f"unit_{number}", values=[net]):
                    if reached == output_stride:
                        net = block.unit_fn(net, rate=rate, **unit | {"stride": 1})
                        rate *= unit.get("stride", 1)
                    else:
                        net = block.unit_fn(net, rate=1, **unit)
                        reached *= unit.get("stride", 1)
            net = utils.collect_named_outputs(outputs_collections, opened.name, net)
    if output_stride not in (None, reached):
        raise ValueError("The target output_stride cannot be reached.")
    return net


@add_arg_scope
def _phase(asked: Any, is_training: Any = None) -> dict[str, Any]:
    """Early releases took `is_training` in the arg scope, and not in the network."""
    is_training = asked if is_training is None else is_training
    return {} if is_training is None else {"is_training": is_training}


def resnet_arg_scope(*args: Any, is_training: Any = None, **settings: Any) -> Any:
    if args and isinstance(args[0], bool | Tensor):
        is_training, args = args[0], args[1:]
    with (
        arg_scope(_usual_scope(*args, **settings)),
        arg_scope([_phase], is_training=is_training),
        arg_scope([batch_norm], **_phase(None)) as scope,
    ):
        return scope


def _usual_scope(
    weight_decay: float = 0.0001, batch_norm_decay: float = 0.997, batch_norm_epsilon: float = 1e-5,
    batch_norm_scale: bool = True,
) -> Any:  # fmt: skip
    normalizing = {
        "decay": batch_norm_decay, "epsilon": batch_norm_epsilon, "scale": batch_norm_scale,
        "updates_collections": GraphKeys.UPDATE_OPS,
    }  # fmt: skip
    with (
        arg_scope(
            [conv],
            weights_regularizer=l2_regularizer(weight_decay),
            weights_initializer=variance_scaling_initializer(),
            activation_fn=ops.relu,
            normalizer_fn=batch_norm,
        ),
        arg_scope([batch_norm], **normalizing),
        arg_scope([max_pool2d], padding="SAME") as scope,
    ):
        return scope


def _unit(version: int) -> Any:
    last = _BARE if version == 2 else {"activation_fn": None}

    def bottleneck(
        inputs: Any, depth: int, depth_bottleneck: int, stride: int, rate: int = 1,
        outputs_collections: Any = None, scope: Any = None,
    ) -> Tensor:  # fmt: skip
        with variable_scope(scope, f"bottleneck_v{version}", [inputs]) as opened:
            x = (
                batch_norm(inputs, activation_fn=ops.relu, scope="preact")
                if version == 2
                else inputs
            )
            if depth == utils.last_dimension(inputs.shape, 4):
                shortcut = subsample(inputs, stride, "shortcut")
            else:
                shortcut = conv(x, depth, 1, stride=stride, scope="shortcut", **last)
            x = conv(x, depth_bottleneck, 1, stride=1, scope="conv1")
            x = conv2d_same(x, depth_bottleneck, 3, stride, rate, "conv2")
            y = shortcut + conv(x, depth, 1, stride=1, scope="conv3", **last)
            y = y if version == 2 else ops.relu(y)
            return utils.collect_named_outputs(outputs_collections, opened.name, y)

    return add_arg_scope(bottleneck)


class _Family:
    """The functions of one version."""

    def __init__(self, version: int) -> None:
        self.version, self.bottleneck = version, _unit(version)

    def block(self, scope: str, base_depth: int, num_units: int, stride: int) -> Block:
        depths = {"depth": 4 * base_depth, "depth_bottleneck": base_depth}
        strides = [1] * (num_units - 1) + [stride]
        return Block(scope, self.bottleneck, [depths | {"stride": each} for each in strides])

    def network(self) -> Any:
        def resnet(
            inputs: Any, blocks: Any, num_classes: Any = None, is_training: Any = True,
            global_pool: bool = True, output_stride: Any = None, include_root_block: bool = True,
            reuse: Any = None, scope: Any = None,
        ) -> tuple[Tensor, dict[str, Tensor]]:  # fmt: skip
            with variable_scope(scope, f"resnet_v{self.version}", [inputs], reuse=reuse) as opened:
                key = f"{opened.original_name_scope}_end_points"
                collecting = [conv, self.bottleneck, stack_blocks_dense]
                with (
                    arg_scope(collecting, outputs_collections=key),
                    arg_scope([batch_norm], **_phase(is_training)),
                ):
                    net = self._trunk(inputs, blocks, output_stride, include_root_block)
                    if global_pool:
                        net = ops.reduce_mean(net, [1, 2], keepdims=True, name="pool5")
                    if num_classes is not None:
                        net = conv(net, num_classes, 1, scope="logits", **_BARE)
                end_points = utils.convert_collection_to_dict(key)
                if num_classes is not None:
                    end_points["predictions"] = softmax(net, scope="predictions")
                return net, end_points

        vars(resnet)["default_image_size"] = 224
        return resnet

    def _trunk(self, net: Any, blocks: Any, output_stride: Any, with_root: bool) -> Tensor:
        if with_root:
            if output_stride is not None and output_stride % 4:
                raise ValueError("The output_stride needs to be a multiple of 4.")
            output_stride = output_stride and output_stride // 4
            with arg_scope([conv], **_BARE if self.version == 2 else {}):
                net = conv2d_same(net, 64, 7, 2, scope="conv1")
            net = max_pool2d(net, 3, stride=2, scope="pool1")
        net = stack_blocks_dense(net, blocks, output_stride)
        return (
            net if self.version == 1 else batch_norm(net, activation_fn=ops.relu, scope="postnorm")
        )

    def sized(self, *counts: int) -> Any:
        name = f"resnet_v{self.version}_{3 * sum(counts) + 2}"

        def resnet(
            inputs: Any, num_classes: Any = None, is_training: Any = True, global_pool: bool = True,
            output_stride: Any = None, reuse: Any = None, scope: Any = name,
        ) -> tuple[Tensor, dict[str, Tensor]]:  # fmt: skip
            blocks = [
                self.block(f"block{stage}", 32 << stage, count, 2 if stage < 4 else 1)
                for stage, count in enumerate(counts, 1)
            ]
            return self.network()(
                inputs,
                blocks,
                num_classes,
                is_training,
                global_pool,
                output_stride,
                True,
                reuse,
                scope,
            )

        resnet.__name__ = resnet.__qualname__ = name
        return resnet


_V1, _V2 = _Family(1), _Family(2)
_UNITS = (3, 4, 6, 3), (3, 4, 23, 3), (3, 8, 36, 3), (3, 24, 36, 3)

bottleneck_v1, resnet_v1_block, resnet_v1 = _V1.bottleneck, _V1.block, _V1.network()
bottleneck_v2, resnet_v2_block, resnet_v2 = _V2.bottleneck, _V2.block, _V2.network()
resnet_v1_50, resnet_v1_101, resnet_v1_152, resnet_v1_200 = (_V1.sized(*each) for each in _UNITS)
resnet_v2_50, resnet_v2_101, resnet_v2_152, resnet_v2_200 = (_V2.sized(*each) for each in _UNITS)
