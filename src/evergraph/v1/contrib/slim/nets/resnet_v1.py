"""slim.nets.resnet_v1."""

from evergraph.contrib.slim.nets.resnets import (
    bottleneck_v1 as bottleneck,
    resnet_arg_scope,
    resnet_v1,
    resnet_v1_50,
    resnet_v1_101,
    resnet_v1_152,
    resnet_v1_200,
    resnet_v1_block,
)
from evergraph.v1.contrib.slim.nets import resnet_utils
