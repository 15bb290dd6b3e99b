"""tf.contrib.nn."""

from evergraph.nn.layers.core import alpha_dropout
from evergraph.ops import conv1d_transpose, nth_element
