"""The `gen_*_ops` modules: each function of `op_functions`, in snake case."""

from evergraph.graphdef import op_functions as _functions

__getattr__, __dir__ = _functions.served(_functions.function_name)
