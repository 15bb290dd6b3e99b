"""tf.contrib.estimator"""

from evergraph.estimator.canned.bodies import dnn_logit_fn_builder, linear_logit_fn_builder
from evergraph.estimator.canned.class_heads import (
    BinaryClassHead as binary_classification_head,
    MultiClassHead as multi_class_head,
    MultiLabelHead as multi_label_head,
)
from evergraph.estimator.canned.estimators import (
    BaselineEstimator,
    DNNEstimator,
    DNNLinearCombinedEstimator,
    LinearEstimator,
)
from evergraph.estimator.canned.heads import (
    MultiHead as multi_head,
    RegressionHead as regression_head,
    logistic_regression_head,
    poisson_regression_head,
)
from evergraph.estimator.extenders import add_metrics, clip_gradients_by_norm, forward_features
from evergraph.estimator.replicated import TowerOptimizer, replicate_model_fn
from evergraph.estimator.stopping import (
    InMemoryEvaluatorHook,
    make_early_stopping_hook,
    read_eval_metrics,
    stop_if_higher_hook,
    stop_if_lower_hook,
    stop_if_no_decrease_hook,
    stop_if_no_increase_hook,
)
