"""tf.estimator.experimental"""

from evergraph.estimator.canned.bodies import dnn_logit_fn_builder, linear_logit_fn_builder
from evergraph.estimator.stopping import (
    InMemoryEvaluatorHook,
    make_early_stopping_hook,
    stop_if_higher_hook,
    stop_if_lower_hook,
    stop_if_no_decrease_hook,
    stop_if_no_increase_hook,
)
