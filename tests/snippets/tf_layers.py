"""tf.layers."""

from snippets.inputs import flag, layers, tf, w, within, x


def dense_with_regularizers():
    return tf.layers.dense(
        x(2, 3, 4),
        5,
        tf.nn.relu,
        kernel_regularizer=layers.l2_regularizer(0.1),
        bias_regularizer=layers.l1_regularizer(0.2),
    )


def frozen_dense_with_an_activity_regularizer():
    return tf.layers.dense(
        x(2, 4), 3, use_bias=False, activity_regularizer=layers.l2_regularizer(0.1), trainable=False
    )


def dense_reused_by_name():
    return [
        tf.layers.dense(x(2, 4), 3),
        tf.layers.dense(x(2, 4), 3),
        tf.layers.dense(x(2, 4), 3, name="dense_1", reuse=True),
    ]


def dense_under_auto_reuse():
    return [
        within(
            tf.variable_scope("a", reuse=tf.AUTO_REUSE),
            lambda: [tf.layers.dense(x(2, 4), 3), tf.layers.dense(x(2, 4), 2)],
        )
        for _ in "12"
    ]


def convolution_and_norm_reused():
    return [
        within(
            tf.variable_scope("a", reuse=r),
            lambda: tf.layers.batch_normalization(
                tf.layers.conv2d(x(2, 4, 4, 1), 2, 3), training=True
            ),
        )
        for r in (False, True)
    ][1]


def name_with_a_slash_in_a_name_scope():
    return within(tf.name_scope("outer"), lambda: tf.layers.dense(x(2, 4), 3, name="a/b"))


def initializer_and_regularizer_of_the_scope():
    return within(
        tf.variable_scope(
            "a", initializer=tf.constant_initializer(0.5), regularizer=layers.l2_regularizer(0.1)
        ),
        lambda: tf.layers.dense(x(2, 4), 3),
    )


def custom_getter():
    return within(
        tf.variable_scope("a", custom_getter=lambda getter, *a, **k: 2 * getter(*a, **k)),
        lambda: tf.layers.conv2d(x(2, 4, 4, 1), 2, 3),
    )


def partitioner():
    return within(
        tf.variable_scope("a", partitioner=tf.fixed_size_partitioner(2)),
        lambda: tf.layers.dense(x(2, 4), 4),
    )


def dense_object_called_in_two_scopes():
    f = tf.layers.Dense(3, kernel_regularizer=tf.nn.l2_loss)
    return [
        f(x(2, 4)),
        within(tf.variable_scope("other"), lambda: f(x(2, 4, seed=3))),
        f.kernel,
        f.trainable_weights,
        f.losses,
    ]


def conv2d_objects_shape_and_scope():
    f = tf.layers.Conv2D(3, 2, strides=2)
    return [f.apply(x(2, 5, 5, 2)), f.compute_output_shape([7, 5, 5, 2]).as_list(), f.scope_name]


def template():
    f = tf.make_template("t", lambda v: tf.layers.dense(tf.layers.dense(v, 3), 2))
    return [f(x(2, 4)), f(x(2, 4, seed=1))]


def strided_conv1d():
    return tf.layers.conv1d(x(2, 9, 3), 4, 3, strides=2, padding="same")


def causal_conv1d():
    return tf.layers.conv1d(x(2, 9, 3), 4, 3, dilation_rate=2, padding="causal")


def dilated_conv1d():
    return tf.layers.conv1d(
        x(2, 9, 3), 4, (3,), dilation_rate=2, padding="VALID", activation=tf.tanh
    )


def conv2d_with_uneven_strides():
    return tf.layers.conv2d(x(2, 7, 6, 3), 4, [3, 2], (2, 1), "SAME")


def dilated_conv2d():
    return tf.layers.conv2d(x(2, 7, 6, 3), 4, 3, dilation_rate=(2, 1), padding="same")


def conv2d_with_a_dimension_of_filters():
    return tf.layers.conv2d(x(2, 7, 6, 3), tf.Dimension(4), 1, use_bias=False)


def strided_conv3d():
    return tf.layers.conv3d(x(2, 4, 5, 4, 2), 3, (2, 3, 2), (1, 2, 2), "same")


def dilated_conv3d():
    return tf.layers.conv3d(x(2, 5, 5, 5, 2), 3, 2, dilation_rate=2)


def conv2d_transpose_same():
    return tf.layers.conv2d_transpose(x(2, 3, 4, 2), 3, 3, 2, "same")


def conv2d_transpose_valid():
    return tf.layers.conv2d_transpose(
        x(2, 3, 4, 2), 3, (4, 1), (2, 3), "valid", activation=tf.nn.leaky_relu
    )


def conv3d_transpose_same():
    return tf.layers.conv3d_transpose(x(2, 2, 3, 2, 2), 3, 3, 2, "same", use_bias=False)


def conv3d_transpose_valid():
    return tf.layers.conv3d_transpose(w(2, 2, 3, 2, 2), 3, (2, 3, 1), (2, 1, 2))


def strided_separable_conv2d():
    return tf.layers.separable_conv2d(x(2, 6, 6, 3), 4, 3, 2, "same", depth_multiplier=2)


def dilated_separable_conv2d():
    return tf.layers.separable_conv2d(
        x(2, 6, 6, 3), 4, 3, dilation_rate=2, padding="same", depthwise_regularizer=tf.nn.l2_loss
    )


def separable_conv1d():
    return tf.layers.separable_conv1d(x(2, 8, 3), 4, 3, 2, depth_multiplier=2)


def pooling1d():
    return [
        tf.layers.max_pooling1d(x(2, 7, 3), 3, 2, "same"),
        tf.layers.average_pooling1d(x(2, 7, 3), 3, 2, "same"),
    ]


def pooling2d():
    return [
        tf.layers.max_pooling2d(x(2, 7, 6, 3), [3, 2], 2),
        tf.layers.average_pooling2d(x(2, 7, 6, 3), 3, (2, 1), "same"),
    ]


def pooling3d():
    return [
        tf.layers.max_pooling3d(x(2, 5, 4, 4, 2), 2, 2, "same"),
        tf.layers.average_pooling3d(x(2, 5, 4, 4, 2), 3, 2, "same"),
    ]


def flatten():
    return [
        tf.layers.flatten(x(2, 3, 4, 2)),
        tf.layers.flatten(x(2)),
        tf.layers.flatten(x(2, 3, 4, 2), data_format="channels_first"),
    ]


def dropout_that_drops_nothing():
    return [
        tf.layers.dropout(x(2, 3), 0.5),
        tf.layers.dropout(x(2, 3), 0.5, training=flag(False)),
        tf.layers.dropout(x(2, 3), 0.0, training=True),
    ]


def batch_norm_in_training():
    return tf.layers.batch_normalization(x(4, 3), training=True)


def batch_norm_in_inference():
    return tf.layers.batch_normalization(x(4, 3), training=False)


def batch_norm_of_rank_3():
    return tf.layers.batch_normalization(x(4, 5, 3), momentum=0.5, training=flag(True))


def fused_batch_norm():
    return tf.layers.batch_normalization(x(2, 3, 3, 4), momentum=0.5, training=True)


def unfused_batch_norm():
    return tf.layers.batch_normalization(x(2, 3, 3, 4), momentum=0.5, training=True, fused=False)


def batch_norm_with_a_tiny_epsilon():
    return tf.layers.batch_normalization(
        x(2, 3, 3, 4), momentum=0.5, training=flag(True), epsilon=1e-8
    )


def batch_norm_without_center_or_scale():
    return tf.layers.batch_normalization(
        x(2, 3, 3, 4), momentum=0.5, training=flag(False), center=False, scale=False
    )


def frozen_batch_norm():
    return tf.layers.batch_normalization(
        x(2, 3, 3, 4), momentum=0.5, training=True, trainable=False
    )


def frozen_batch_norm_with_a_fed_phase():
    return tf.layers.batch_normalization(
        x(2, 3, 3, 4), momentum=0.5, training=flag(True), trainable=False
    )


def batch_norm_along_axis_1():
    return tf.layers.batch_normalization(
        x(2, 3, 3, 4), axis=1, momentum=0.5, training=True, fused=False
    )


def batch_norm_along_two_axes():
    return tf.layers.batch_normalization(x(4, 3, 2, 4), axis=[1, 3], momentum=0.5, training=True)


def batch_norm_with_a_fed_momentum():
    return tf.layers.batch_normalization(
        x(2, 3, 2, 2, 4), momentum=flag(0.5), training=True, gamma_regularizer=tf.nn.l2_loss
    )


def virtual_batches():
    return tf.layers.batch_normalization(
        x(4, 2, 2, 3), momentum=0.5, training=True, virtual_batch_size=2
    )


def renorm_in_inference():
    return tf.layers.batch_normalization(x(4, 3), training=False, renorm=True)


def renorm_with_clipping():
    return tf.layers.batch_normalization(
        x(4, 3),
        training=True,
        momentum=0.5,
        renorm=True,
        renorm_momentum=0.6,
        renorm_clipping={"rmax": 1.5, "rmin": 0.5, "dmax": 0.2},
    )


def batch_norm_with_an_adjustment():
    return tf.layers.batch_normalization(
        x(4, 3),
        training=True,
        adjustment=lambda shape: (2 * tf.ones(shape[-1:]), tf.ones(shape[-1:])),
    )


def batch_norm_of_one_example():
    return tf.layers.batch_normalization(x(1, 1, 1, 3), momentum=0.5, training=True)


def batch_norm_with_an_integer_phase():
    return tf.layers.batch_normalization(x(4, 3), momentum=0.5, training=1)


def dense_in_float64():
    return tf.layers.dense(
        tf.cast(x(2, 4), tf.float64),
        3,
        kernel_initializer=tf.ones_initializer(),
        bias_initializer=tf.constant_initializer(0.1),
    )


def dense_with_settings_by_name():
    return tf.layers.dense(x(2, 4), 3, "relu", kernel_initializer="ones", bias_initializer=None) * 0


def dense_with_a_float_of_units():
    return tf.layers.dense(x(2, 4), 3.0)
