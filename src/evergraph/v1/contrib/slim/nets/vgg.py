"""slim.nets.vgg."""

from evergraph.contrib.slim.nets.classics import (
    vgg_16,
    vgg_16 as vgg_d,
    vgg_19,
    vgg_19 as vgg_e,
    vgg_a,
    vgg_arg_scope,
)
