"""tf.contrib.opt"""

from evergraph.contrib.opt.averaging import (
    AGNOptimizer,
    ElasticAverageOptimizer,
    ModelAverageOptimizer,
)
from evergraph.contrib.opt.external import ExternalOptimizerInterface, ScipyOptimizerInterface
from evergraph.contrib.opt.local_copies import (
    AGNCustomGetter,
    ElasticAverageCustomGetter,
    ModelAverageCustomGetter,
)
from evergraph.contrib.opt.staleness import DropStaleGradientOptimizer
from evergraph.contrib.opt.variants import (
    AdaMaxOptimizer,
    AdamGSOptimizer,
    AddSignOptimizer,
    LARSOptimizer,
    LazyAdamGSOptimizer,
    LazyAdamOptimizer,
    NadamOptimizer,
    PowerSignOptimizer,
    RegAdagradOptimizer,
)
from evergraph.contrib.opt.weight_decay import (
    AdamWOptimizer,
    DecoupledWeightDecayExtension,
    MomentumWOptimizer,
    extend_with_decoupled_weight_decay,
)
from evergraph.contrib.opt.wrappers import (
    MovingAverageOptimizer,
    MultitaskOptimizerWrapper,
    VariableClippingOptimizer,
    clip_gradients_by_global_norm,
)
