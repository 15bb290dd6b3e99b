"""tf.contrib.sparsemax."""

from evergraph.contrib.sparsemax import sparsemax, sparsemax_loss
