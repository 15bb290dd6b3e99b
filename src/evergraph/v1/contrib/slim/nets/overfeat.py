"""slim.nets.overfeat."""

from evergraph.contrib.slim.nets.classics import overfeat, overfeat_arg_scope
