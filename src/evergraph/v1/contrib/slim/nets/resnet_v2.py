"""slim.nets.resnet_v2."""

from evergraph.contrib.slim.nets.resnets import (
    bottleneck_v2 as bottleneck,
    resnet_arg_scope,
    resnet_v2,
    resnet_v2_50,
    resnet_v2_101,
    resnet_v2_152,
    resnet_v2_200,
    resnet_v2_block,
)
from evergraph.v1.contrib.slim.nets import resnet_utils
