"""tf.contrib.compiler.xla."""

from evergraph.compat.functions import compile
