"""tf.contrib.predictor"""

from evergraph.estimator.predictors import from_estimator, from_saved_model
