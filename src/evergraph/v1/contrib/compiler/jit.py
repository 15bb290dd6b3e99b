"""tf.contrib.compiler.jit."""

from evergraph.contrib.jit import experimental_jit_scope
