"""tf.autograph."""

from evergraph.compat.settings import set_verbosity
