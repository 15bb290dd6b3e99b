"""tf.autograph.experimental."""

from evergraph.compat.functions import do_not_convert
