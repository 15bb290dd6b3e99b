"""tf.contrib.nn."""

from evergraph.contrib.nn import (
    conv1d_transpose,
    deprecated_flipped_sigmoid_cross_entropy_with_logits,
    deprecated_flipped_softmax_cross_entropy_with_logits,
    deprecated_flipped_sparse_softmax_cross_entropy_with_logits,
    sampled_sparse_softmax_loss,
    scaled_softplus,
)
from evergraph.keras.layers.core import alpha_dropout
from evergraph.ops import nth_element
