"""tf.contrib.layers."""

from evergraph.contrib.layers.columns import (
    SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY,
    bucketize,
    bucketized_column,
    check_feature_columns,
    crossed_column,
    embedding_column,
    infer_real_valued_columns,
    input_from_feature_columns,
    one_hot_column,
    parse_feature_columns_from_examples,
    real_valued_column,
    sequence_input_from_feature_columns,
    shared_embedding_columns,
    sparse_column_with_hash_bucket,
    sparse_column_with_integerized_feature,
    sparse_column_with_keys,
    sparse_column_with_vocabulary_file,
    transform_features,
    weighted_sparse_column,
    weighted_sum_from_feature_columns,
)
from evergraph.contrib.layers.divisive import GDN, gdn
from evergraph.contrib.layers.encoders import bow_encoder, embed_sequence, embedding_lookup_unique
from evergraph.contrib.layers.initializers import (
    variance_scaling_initializer,
    xavier_initializer,
    xavier_initializer_conv2d,
)
from evergraph.contrib.layers.normalization import (
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
    poincare_normalize,
    unit_norm,
)
from evergraph.contrib.layers.optimizers import (
    OPTIMIZER_CLS_NAMES,
    OPTIMIZER_SUMMARIES,
    adaptive_clipping_fn,
    optimize_loss,
)
from evergraph.contrib.layers.plain import (
    avg_pool2d,
    avg_pool3d,
    dense_to_sparse,
    dropout,
    flatten,
    images_to_sequence,
    max_pool2d,
    max_pool3d,
    maxout,
    one_hot_encoding,
    pool,
    recompute_grad,
    repeat,
    scale_gradient,
    sequence_to_images,
    softmax,
    spatial_softmax,
    stack,
)
from evergraph.contrib.layers.regularizers import (
    apply_regularization,
    l1_l2_regularizer,
    l1_regularizer,
    l2_regularizer,
    sum_regularizer,
)
from evergraph.contrib.layers.sparse import sparse_feature_cross
from evergraph.contrib.layers.summaries import (
    summarize_activation,
    summarize_activations,
    summarize_biases,
    summarize_collection,
    summarize_tensor,
    summarize_tensors,
    summarize_variables,
    summarize_weights,
)
from evergraph.contrib.layers.weighted import (
    bias_add,
    convolution,
    convolution1d,
    convolution1d as conv1d,
    convolution2d,
    convolution2d as conv2d,
    convolution2d_in_plane,
    convolution2d_in_plane as conv2d_in_plane,
    convolution2d_transpose,
    convolution2d_transpose as conv2d_transpose,
    convolution3d,
    convolution3d as conv3d,
    convolution3d_transpose,
    convolution3d_transpose as conv3d_transpose,
    elu,
    fully_connected,
    legacy_fully_connected,
    legacy_linear,
    legacy_relu,
    linear,
    relu,
    relu6,
    separable_convolution2d,
    separable_convolution2d as separable_conv2d,
)
from evergraph.nn.columns.base import make_parse_example_spec as create_feature_spec_for_parsing
from evergraph.ops import safe_embedding_lookup_sparse
