"""tf.contrib.deprecated: 0.12's summary ops."""

from evergraph.v1._old_summaries import *
