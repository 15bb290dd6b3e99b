"""tf.contrib.feature_column"""

from evergraph.nn.columns.categorical import (
    sequence_categorical_column_with_hash_bucket,
    sequence_categorical_column_with_identity,
    sequence_categorical_column_with_vocabulary_file,
    sequence_categorical_column_with_vocabulary_list,
)
from evergraph.nn.columns.dense import sequence_numeric_column
from evergraph.nn.columns.models import sequence_input_layer
