"""tf.contrib.keras: where tf.keras lived before release 1.4."""

from evergraph.v1.keras import *
