"""`tf.lookup.experimental`."""

from evergraph.data.tables import DenseHashTable
