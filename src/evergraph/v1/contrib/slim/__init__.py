"""tf.contrib.slim: contrib's layers and framework under one name."""

import importlib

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

# The star above brought contrib.layers' module of this name.
del globals()["summaries"]

# TensorFlow's slim let its own imports show, and programs use them.
_python = importlib.import_module("evergraph.v1.python")
dtypes, ops = _python.framework.dtypes, _python.framework.ops
array_ops, init_ops, math_ops = _python.ops.array_ops, _python.ops.init_ops, _python.ops.math_ops
moving_averages = _python.training.moving_averages
del importlib
