"""slim.nets.resnet_utils."""

from evergraph.contrib.slim.nets.resnets import (
    Block,
    conv2d_same,
    resnet_arg_scope,
    stack_blocks_dense,
    subsample,
)
