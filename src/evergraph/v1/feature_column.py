"""tf.feature_column"""

from evergraph.nn.columns.base import make_parse_example_spec
from evergraph.nn.columns.categorical import (
    categorical_column_with_hash_bucket,
    categorical_column_with_identity,
    categorical_column_with_vocabulary_file,
    categorical_column_with_vocabulary_list,
    crossed_column,
    sequence_categorical_column_with_hash_bucket,
    sequence_categorical_column_with_identity,
    sequence_categorical_column_with_vocabulary_file,
    sequence_categorical_column_with_vocabulary_list,
    weighted_categorical_column,
)
from evergraph.nn.columns.dense import (
    bucketized_column,
    embedding_column,
    indicator_column,
    numeric_column,
    sequence_numeric_column,
    shared_embedding_columns,
)
from evergraph.nn.columns.models import input_layer, linear_model
