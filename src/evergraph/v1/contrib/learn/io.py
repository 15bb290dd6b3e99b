"""tf.contrib.learn.io"""

from evergraph.contrib.learn.estimator import numpy_input_fn, pandas_input_fn
