"""The layers of tf.contrib.slim."""

import numpy as np

from snippets.inputs import flag, layers, slim, tf, w, within, x


def conv2d_with_regularizers():
    return slim.conv2d(
        x(2, 7, 6, 3),
        4,
        [3, 2],
        2,
        weights_regularizer=slim.l2_regularizer(0.1),
        biases_regularizer=slim.l1_l2_regularizer(0.1, 0.2),
    )


def dilated_conv2d_without_bias():
    return slim.conv2d(
        x(2, 7, 6, 3), 4, 3, rate=2, padding="VALID", activation_fn=None, biases_initializer=None
    )


def frozen_conv2d_in_a_collection():
    return slim.conv2d(
        x(2, 7, 6, 3), 4, 3, padding="same", variables_collections=["kept"], trainable=False
    )


def collections_by_variable():
    return slim.conv2d(
        x(2, 7, 6, 3), 4, 3, variables_collections={"weights": ["kept"]}, outputs_collections="kept"
    )


def convolutions_of_other_ranks():
    return [
        layers.conv1d(x(2, 7, 3), 4, 3, 2),
        layers.conv3d(x(2, 3, 3, 3, 2), 4, 2),
        layers.convolution(x(2, 7, 3), 2, 1),
    ]


def conv2d_with_batch_norm():
    return slim.conv2d(
        x(2, 5, 5, 3),
        4,
        3,
        normalizer_fn=slim.batch_norm,
        normalizer_params={"decay": 0.5, "scale": True},
    )


def conv2d_with_the_layers_batch_norm():
    return slim.conv2d(
        x(2, 5, 5, 3),
        4,
        3,
        normalizer_fn=tf.layers.batch_normalization,
        normalizer_params={"training": True},
    )


def conv2d_with_instance_norm():
    return slim.conv2d(x(2, 5, 5, 3), 4, 3, normalizer_fn=slim.instance_norm)


def conv2d_with_layer_norm():
    return slim.conv2d(x(2, 5, 5, 3), 4, 3, normalizer_fn=slim.layer_norm, scope="a/b")


def conv2d_with_sizes_of_other_types():
    return slim.conv2d(x(2, 5, 5, 3), np.int64(4), tf.TensorShape([5, 5]), padding="VALID")


def conv2d_transpose():
    return slim.conv2d_transpose(x(2, 3, 4, 2), 3, 4, 2)


def conv2d_transpose_with_batch_norm():
    return slim.conv2d_transpose(
        x(2, 3, 4, 2), 3, [3, 2], [2, 3], "VALID", normalizer_fn=slim.batch_norm
    )


def conv3d_transpose():
    return slim.conv3d_transpose(w(2, 2, 2, 2, 2), 3, 3, 2)


def separable_conv2d():
    return slim.separable_conv2d(
        x(2, 6, 6, 3), 4, 3, 2, stride=2, weights_regularizer=slim.l2_regularizer(0.1)
    )


def dilated_depthwise_only():
    return slim.separable_conv2d(x(2, 6, 6, 3), None, [3, 3], depth_multiplier=2, rate=2)


def depthwise_only_with_batch_norm():
    return slim.separable_conv2d(
        x(2, 6, 6, 3),
        None,
        3,
        normalizer_fn=slim.batch_norm,
        weights_regularizer=slim.l2_regularizer(0.1),
    )


def conv2d_in_plane():
    return slim.conv2d_in_plane(x(2, 5, 5, 3), 3, 2)


def fully_connected_and_its_kin():
    return [
        slim.fully_connected(x(2, 3, 4), 5),
        slim.linear(x(2, 4), 3),
        slim.relu(x(2, 4), 3),
        slim.relu6(x(2, 4), 3),
    ]


def fully_connected_with_batch_norm():
    return slim.fully_connected(
        x(4, 3), 5, normalizer_fn=slim.batch_norm, normalizer_params={"decay": 0.5}
    )


def fully_connected_reused():
    return [
        slim.fully_connected(
            x(2, 4), 3, scope="a", reuse=r, weights_regularizer=slim.l2_regularizer(0.1)
        )
        for r in (None, True)
    ]


def unnamed_layers_reused():
    return [
        within(
            tf.variable_scope("a", reuse=r),
            lambda: [slim.conv2d(x(2, 3, 3, 1), 2, 1) for _ in "12"],
        )
        for r in (None, True)
    ]


def repeat():
    return slim.repeat(x(2, 4, 4, 2), 2, slim.conv2d, 2, 3)


def repeat_in_a_scope():
    return slim.repeat(x(2, 4, 4, 2), 2, slim.conv2d, 2, 3, scope="conv1")


def stack():
    return [
        slim.stack(x(2, 4), slim.fully_connected, [3, 2]),
        slim.stack(x(2, 4, 4, 2), slim.conv2d, [(2, [3, 3]), (3, 1)], scope="core"),
    ]


def pooling():
    return [
        slim.max_pool2d(x(2, 7, 6, 3), 3),
        slim.avg_pool2d(x(2, 7, 6, 3), [3, 2], 1, "SAME"),
        slim.max_pool3d(x(2, 4, 4, 4, 2), 2),
        slim.avg_pool3d(x(2, 4, 4, 4, 2), 3, padding="SAME"),
    ]


def pooling_over_the_whole_image():
    v = x(2, 4, 3, 2)
    return slim.avg_pool2d(v, v.get_shape()[1:3], padding="VALID")


def batch_norm_of_a_matrix():
    return slim.batch_norm(x(4, 3), decay=0.5)


def unfused_batch_norm_with_scale():
    return slim.batch_norm(x(4, 3), decay=0.5, fused=False, scale=True)


def batch_norm_of_rank_3():
    return slim.batch_norm(x(4, 5, 3), decay=0.5, scale=True, activation_fn=tf.nn.relu)


def batch_norm_updating_in_place():
    return slim.batch_norm(
        x(2, 3, 3, 4), decay=0.5, updates_collections=None, epsilon=1e-5, scale=True
    )


def in_place_and_fed_training():
    return slim.batch_norm(
        x(2, 3, 3, 4), decay=0.5, updates_collections=None, is_training=flag(True)
    )


def in_place_and_fed_inference():
    return slim.batch_norm(
        x(2, 3, 3, 4), decay=0.5, updates_collections=None, is_training=flag(False)
    )


def in_place_fed_and_unfused():
    return slim.batch_norm(
        x(2, 3, 3, 4), decay=0.5, updates_collections=None, is_training=flag(True), fused=False
    )


def fed_training_without_center():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, is_training=flag(True), center=False)


def fed_inference():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, is_training=flag(False))


def batch_norm_in_inference():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, is_training=False)


def frozen_batch_norm():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, trainable=False)


def frozen_batch_norm_in_place():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, trainable=False, updates_collections=None)


def updates_in_another_collection():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, updates_collections="kept")


def updates_in_a_list_of_collections():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, updates_collections=[tf.GraphKeys.UPDATE_OPS])


def statistics_among_the_trainable():
    return slim.batch_norm(
        x(2, 3, 3, 4),
        decay=0.5,
        variables_collections=[tf.GraphKeys.TRAINABLE_VARIABLES],
        is_training=False,
    )


def statistics_in_a_collection():
    return slim.batch_norm(
        x(2, 3, 3, 4), decay=0.5, variables_collections={"moving_mean": ["kept"], "beta": None}
    )


def zero_debiased_mean():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, zero_debias_moving_mean=True)


def batch_norm_with_channels_first():
    return slim.batch_norm(x(2, 3, 3, 4), decay=0.5, data_format="NCHW", fused=False)


def parameter_initializers_and_regularizers():
    return slim.batch_norm(
        x(2, 3, 3, 4),
        scale=True,
        param_initializers={"gamma": tf.constant_initializer(0.3)},
        param_regularizers={"beta": tf.nn.l2_loss},
    )


def batch_weights():
    return slim.batch_norm(w(4, 3), decay=0.5, batch_weights=[1.0, 2.0, 0.0, 1.0])


def renorm():
    return slim.batch_norm(x(4, 2, 2, 3), decay=0.5, renorm=True, renorm_decay=0.6)


def batch_norm_of_rank_5():
    return slim.batch_norm(x(2, 2, 2, 2, 3), decay=0.5, updates_collections=None)


def scopes_regularizer_in_place():
    return within(
        tf.variable_scope("a", regularizer=tf.nn.l2_loss),
        lambda: slim.batch_norm(x(2, 3, 3, 4), scale=True, updates_collections=None),
    )


def scopes_regularizer_after_conv2d():
    return within(
        tf.variable_scope("a", regularizer=tf.nn.l2_loss),
        lambda: slim.batch_norm(slim.conv2d(x(2, 3, 3, 4), 2, 1), scale=True),
    )


def instance_norm():
    return [
        layers.instance_norm(x(2, 3, 3, 4), epsilon=1e-3),
        layers.instance_norm(x(2, 3, 3, 4), center=False, data_format="NCHW"),
    ]


def group_norm():
    return [
        layers.group_norm(x(2, 3, 3, 4), 2),
        layers.group_norm(w(2, 4, 3, 3), 2, -3, (-2, -1), scale=False),
    ]


def layer_norm():
    return [
        layers.layer_norm(x(2, 3, 3, 4)),
        layers.layer_norm(
            x(2, 3, 4), begin_norm_axis=2, begin_params_axis=1, activation_fn=tf.tanh
        ),
    ]


def bias_unit_norm_softmax_and_maxout():
    return [
        layers.bias_add(x(2, 3), activation_fn=tf.nn.relu),
        layers.unit_norm(x(2, 3), 1),
        layers.softmax(x(2, 3, 4)),
        layers.maxout(x(2, 3, 4), 2),
    ]


def flatten_one_hot_and_dropout():
    return [
        layers.flatten(x(2, 3, 4)),
        layers.one_hot_encoding(tf.constant([[1], [0]]), 3, 0.9, 0.1),
        slim.dropout(x(2, 3), 0.5, is_training=flag(False)),
    ]


def spatial_softmax():
    return layers.spatial_softmax(x(2, 3, 4, 2))


def images_as_sequences():
    return layers.sequence_to_images(layers.images_to_sequence(w(2, 3, 4, 2)), 3)


def legacy_fully_connected():
    return layers.legacy_fully_connected(x(2, 4), 3, tf.nn.relu, name="old")


def variables():
    return [
        slim.variable("a", [2, 3]),
        slim.model_variable("b", [3], initializer=tf.ones_initializer(), regularizer=tf.nn.l2_loss),
        slim.get_or_create_global_step(),
    ]


def nested_arg_scopes():
    return within(
        slim.arg_scope(
            [slim.conv2d, slim.fully_connected],
            activation_fn=tf.tanh,
            normalizer_fn=slim.batch_norm,
        ),
        lambda: within(
            slim.arg_scope([slim.batch_norm], is_training=False),
            lambda: slim.fully_connected(slim.flatten(slim.conv2d(x(2, 3, 3, 1), 2, 2)), 2),
        ),
    )


def output_collections():
    return [
        slim.conv2d(x(2, 3, 3, 1), 2, 2, scope="a", outputs_collections="kept"),
        within(
            tf.variable_scope("b"),
            lambda: slim.max_pool2d(x(2, 4, 4, 1), 2, outputs_collections="kept"),
        ),
        list(slim.utils.convert_collection_to_dict("kept")),
    ]


def losses():
    return [
        slim.losses.softmax_cross_entropy(x(2, 3), tf.one_hot([0, 2], 3), label_smoothing=0.1),
        slim.losses.mean_squared_error(x(2, 3), w(2, 3)),
        slim.losses.get_total_loss(),
    ]


def gdn():
    return layers.gdn(x(2, 3, 3, 4))


def inverse_gdn():
    return layers.gdn(
        x(2, 3, 4), inverse=True, beta_min=0.1, gamma_init=0.3, reparam_offset=0.2, name="a"
    )


def frozen_gdn():
    return layers.gdn(w(2, 4, 3, 2), data_format="channels_last", trainable=False)
