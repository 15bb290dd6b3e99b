"""tf.nn, and the losses for metric learning."""

from snippets.inputs import image, layers, slim, tf, w, x


def conv2d_transpose_to_either_size():
    return [
        tf.nn.conv2d_transpose(x(2, 3, 3, 2), w(3, 3, 4, 2), [2, size, size, 4], [1, 2, 2, 1])
        for size in (5, 6)
    ]


def conv2d_transpose_to_a_stacked_shape():
    v = x(2, 3, 3, 2)
    return tf.nn.conv2d_transpose(
        v, w(4, 4, 1, 2), tf.stack([tf.shape(v)[0], 8, 8, 1]), [1, 2, 2, 1], "VALID"
    )


def conv2d_transpose_to_a_mixed_shape():
    v = x(2, 3, 3, 2)
    return tf.nn.conv2d_transpose(
        v,
        filter=w(3, 3, 1, 2),
        output_shape=[tf.shape(v)[0], v.shape[1] * 2, 6, 1],
        strides=[1, 2, 2, 1],
    )


def conv2d_transpose_with_one_stride():
    return tf.nn.conv2d_transpose(x(2, 3, 3, 2), w(3, 3, 1, 2), tf.shape(x(2, 6, 6, 1)), 2)


def atrous_conv2d():
    return [tf.nn.atrous_conv2d(x(2, 7, 6, 2), w(3, 3, 2, 3), 2, p) for p in ("SAME", "VALID")]


def atrous_conv2d_with_even_filters():
    return tf.nn.atrous_conv2d(x(2, 7, 6, 2), w(2, 4, 2, 3), 3, "SAME")


def atrous_conv2d_transpose():
    return tf.nn.atrous_conv2d_transpose(w(2, 5, 5, 3), w(3, 3, 2, 3), [2, 5, 5, 2], 2, "SAME")


def conv2d_with_explicit_padding_or_short_strides():
    return [
        tf.nn.conv2d(x(2, 5, 5, 2), w(3, 3, 2, 3), 1, [[0, 0], [2, 0], [1, 3], [0, 0]]),
        tf.nn.conv2d(x(2, 5, 5, 2), filters=w(2, 2, 2, 3), strides=[2, 1], padding="SAME"),
    ]


def depthwise_and_separable():
    return [
        tf.nn.depthwise_conv2d(x(2, 6, 6, 2), w(3, 3, 2, 2), [1, 2, 2, 1], "SAME"),
        tf.nn.depthwise_conv2d(x(2, 6, 6, 2), w(3, 3, 2, 1), [1, 1, 1, 1], "VALID", [2, 2]),
        tf.nn.separable_conv2d(x(2, 6, 6, 2), w(3, 3, 2, 2), w(1, 1, 4, 5), [1, 1, 1, 1], "SAME"),
    ]


def conv3d_transpose():
    return tf.nn.conv3d_transpose(
        x(2, 2, 2, 2, 2), w(3, 3, 3, 1, 2), [2, 4, 4, 4, 1], [1, 2, 2, 2, 1]
    )


def conv1d_transpose():
    return tf.contrib.nn.conv1d_transpose(x(2, 4, 2), w(3, 3, 2), [2, 8, 3], 2)


def max_pool_with_argmax():
    return [
        tf.nn.max_pool_with_argmax(
            x(2, 5, 4, 3), [1, 2, 2, 1], [1, 2, 2, 1], "SAME", include_batch_in_index=b
        )
        for b in (False, True)
    ]


def pool():
    return [tf.nn.pool(x(2, 7, 3), [3], t, "SAME", strides=[2]) for t in ("MAX", "AVG")]


def max_pool_with_ties():
    return tf.nn.max_pool(tf.round(x(2, 4, 4, 1)), [1, 3, 3, 1], [1, 2, 2, 1], "SAME")


def max_pool_down_a_column():
    return tf.nn.max_pool(x(2, 4, 4, 2), [1, 4, 1, 1], [1, 1, 1, 1], "VALID")


def normalizations_and_activations():
    return [
        tf.nn.lrn(x(2, 3, 3, 6), 2, 1.5, 0.3, 0.75),
        tf.nn.l2_normalize(x(2, 3, 4), dim=[1, 2]),
        tf.nn.crelu(x(2, 3)),
        tf.nn.softmax(x(2, 3, 4), dim=1),
        tf.nn.swish(x(2, 3)),
    ]


def moments():
    return [
        tf.nn.moments(x(2, 3, 4), [0, 1]),
        tf.nn.moments(x(2, 3, 4), axes=[1], keep_dims=True),
        tf.nn.weighted_moments(w(2, 3), [0], image(2, 1)),
    ]


def global_normalization():
    return tf.nn.batch_norm_with_global_normalization(
        x(2, 2, 2, 3), w(3), image(3), w(3), w(3), 1e-3, True
    )


def fused_batch_norm():
    return tf.nn.fused_batch_norm(x(2, 2, 2, 3), w(3), w(3))[0]


def space_to_depth_and_batch():
    return [
        tf.depth_to_space(x(2, 2, 3, 8), 2),
        tf.space_to_depth(x(2, 4, 6, 2), 2),
        tf.space_to_batch(w(1, 4, 4, 1), [[1, 1], [0, 2]], 2),
        tf.batch_to_space(w(4, 2, 2, 1), [[0, 1], [0, 0]], 2),
    ]


def mirrored_padding():
    return [
        tf.pad(x(2, 4, 4, 1), [[0, 0], [2, 1], [3, 3], [0, 0]], m) for m in ("REFLECT", "symmetric")
    ]


def dilation_and_erosion():
    return [
        tf.nn.dilation2d(x(2, 5, 5, 2), w(2, 3, 2), [1, 1, 1, 1], [1, 2, 1, 1], "SAME"),
        tf.nn.erosion2d(x(2, 5, 5, 2), w(2, 3, 2), [1, 2, 1, 1], [1, 1, 1, 1], "VALID"),
    ]


def gradient_penalty_through_pooling():
    v = x(2, 8, 8, 1)
    return tf.norm(
        tf.gradients(
            tf.layers.dense(
                tf.layers.flatten(
                    slim.max_pool2d(slim.conv2d(v, 2, 3, 2, activation_fn=tf.nn.leaky_relu), 2)
                ),
                1,
            ),
            v,
        )[0]
    )


def gradient_penalty_through_batch_norm():
    v = x(2, 3, 3, 1)
    return tf.norm(
        tf.gradients(
            tf.tanh(
                slim.batch_norm(slim.avg_pool2d(slim.conv2d_transpose(v, 2, 3, 2), 2), scale=True)
            ),
            v,
        )[0]
    )


def gradient_penalty_through_layer_norm():
    v = x(2, 3, 3, 2)
    return tf.norm(
        tf.gradients(
            tf.tanh(tf.pad(layers.layer_norm(v), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")), v
        )[0]
    )


def triplet_loss():
    return tf.contrib.losses.metric_learning.triplet_semihard_loss([0, 1, 0, 2, 1, 0], w(6, 4), 0.7)


def contrastive_loss():
    return tf.contrib.losses.metric_learning.contrastive_loss(
        tf.constant([0, 1, 0]), w(3, 4), w(3, 4, seed=2), 2.0
    )


def lifted_struct_loss():
    return tf.contrib.losses.metric_learning.lifted_struct_loss([0, 1, 0, 2, 1, 0], w(6, 4), 0.7)


def npairs_loss():
    return tf.contrib.losses.metric_learning.npairs_loss([0, 1, 0], w(3, 4), w(3, 4, seed=2), 0.1)
