"""tf.estimator.inputs"""

from evergraph.estimator.inputs import numpy_input_fn, pandas_input_fn
