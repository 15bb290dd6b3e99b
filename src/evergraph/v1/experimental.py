"""tf.experimental."""

from evergraph.compat.settings import output_all_intermediates
