"""tf.contrib.slim: contrib's layers and framework under one name."""

from evergraph.contrib.framework.arg_scopes import arg_scope_func_key
from evergraph.v1 import nn, summary, train
from evergraph.v1.contrib import (
    framework as variables,
    layers,
    layers as initializers,
    layers as regularizers,
    losses,
    metrics,
)
from evergraph.v1.contrib.framework import *
from evergraph.v1.contrib.layers import *
from evergraph.v1.python.framework import dtypes, ops
from evergraph.v1.python.ops import array_ops, control_flow_ops, init_ops, math_ops, nn_ops
from evergraph.v1.python.training import moving_averages

# The star above brought contrib.layers' module of this name.
del globals()["summaries"]
