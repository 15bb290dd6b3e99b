"""tf.contrib.tpu"""

from evergraph.estimator.one_device import CrossShardOptimizer, bfloat16_scope
from evergraph.estimator.tpu import (
    InputPipelineConfig,
    RunConfig,
    TPUConfig,
    TPUEstimator,
    TPUEstimatorSpec,
)
