"""tf.contrib.learn.models"""

from evergraph.contrib.learn.regressions import (
    linear_regression,
    linear_regression_zero_init,
    logistic_regression,
    logistic_regression_zero_init,
)
