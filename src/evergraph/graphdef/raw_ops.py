"""`tf.raw_ops`: each function of `op_functions`, under its op type."""

from evergraph.graphdef import op_functions as _functions

__getattr__, __dir__ = _functions.served(str)
