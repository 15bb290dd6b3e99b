"""tf.contrib.learn.io"""

from evergraph.contrib.learn.estimator import numpy_input_fn, pandas_input_fn
from evergraph.contrib.learn.reading import (
    read_batch_examples,
    read_batch_features,
    read_batch_record_features,
)
