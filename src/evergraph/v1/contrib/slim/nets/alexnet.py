"""slim.nets.alexnet."""

from evergraph.contrib.slim.nets.classics import alexnet_v2, alexnet_v2_arg_scope
