"""tf.contrib.gan.features."""

from evergraph.contrib.gan.features import (
    condition_tensor,
    condition_tensor_from_onehot,
    tensor_pool,
)
