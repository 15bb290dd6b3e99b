"""tf.train"""

from evergraph.cluster.spec import ClusterSpec
from evergraph.saving.meta_graph import export_meta_graph
from evergraph.saving.saver import import_meta_graph
from evergraph.train.device_setter import replica_device_setter
from evergraph.train.global_step import (
    assert_global_step,
    create_global_step,
    get_global_step,
    get_or_create_global_step,
    global_step,
)
from evergraph.train.moving_averages import ExponentialMovingAverage
from evergraph.train.optimizer import Optimizer
from evergraph.train.optimizers import (
    AdadeltaOptimizer,
    AdagradDAOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    ProximalAdagradOptimizer,
    ProximalGradientDescentOptimizer,
    RMSPropOptimizer,
)
from evergraph.train.schedules import (
    cosine_decay,
    cosine_decay_restarts,
    exponential_decay,
    inverse_time_decay,
    linear_cosine_decay,
    natural_exp_decay,
    noisy_linear_cosine_decay,
    piecewise_constant,
    piecewise_constant as piecewise_constant_decay,
    polynomial_decay,
)
from evergraph.v1.train._cluster import *
from evergraph.v1.train._running import *
from evergraph.v1.train._saving import *
