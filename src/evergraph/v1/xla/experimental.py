"""tf.xla.experimental."""

from evergraph.compat.functions import compile
from evergraph.contrib.jit import experimental_jit_scope as jit_scope
