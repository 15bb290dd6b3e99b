"""tf.tpu"""

from evergraph.estimator.one_device import CrossShardOptimizer, bfloat16_scope
