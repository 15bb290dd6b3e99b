"""Small parts of tf.contrib."""

import numpy as np

from snippets.inputs import image, layers, tf, w, x


def odeint_of_a_decay():
    return tf.contrib.integrate.odeint(
        lambda y, t: -y * tf.cast(t, tf.float32), w(2, 3), [0.0, 0.1, 0.5, 2.0]
    )


def odeint_of_a_matrix_system():
    m = w(3, 3, seed=5)
    return tf.contrib.integrate.odeint(
        lambda y, t: tf.tanh(y @ m), w(2, 3), tf.linspace(0.0, 2.0, 5), rtol=1e-4, atol=1e-5
    )


def odeint_with_options_and_full_output():
    return tf.contrib.integrate.odeint(
        lambda y, t: tf.sin(t) - y * y,
        np.float64([1.0, 2.0]),
        [0.0, 0.4, 3.0],
        rtol=1e-3,
        method="dopri5",
        options={"first_step": 0.8, "safety": 0.8},
        full_output=True,
    )


def fixed_step_methods():
    return [
        tf.contrib.integrate.odeint_fixed(
            lambda y, t: tf.cast(t, tf.float32) - y * y, image(3), [0.0, 0.7, 2.0], method=m
        )
        for m in ("rk4", "midpoint")
    ]


def fixed_step_with_dt():
    return tf.contrib.integrate.odeint_fixed(
        lambda y, t: tf.cast(t, tf.float32) - y * y,
        image(3),
        [0.0, 0.7, 2.0],
        dt=0.6,
        method="midpoint",
    )


def stateless_random_numbers():
    return [
        tf.contrib.stateless.stateless_random_uniform([3], [1, 2]),
        tf.contrib.stateless.stateless_random_normal([3], [1, 2]),
        tf.contrib.stateless.stateless_truncated_normal([3], [1, 2]),
    ]


def sparsemax():
    return tf.contrib.sparsemax.sparsemax(x(4, 5) * 2)


def sparsemax_loss():
    z = x(4, 5) * 2
    return tf.contrib.sparsemax.sparsemax_loss(
        z, tf.contrib.sparsemax.sparsemax(z), tf.one_hot([0, 1, 4, 2], 5)
    )


def sparsemax_of_minus_infinity():
    return tf.contrib.sparsemax.sparsemax([[0.5, -np.inf, 0.2]])


def cohen_kappa():
    return [
        tf.contrib.metrics.cohen_kappa(
            tf.constant([0, 1, 2, 2, 1, 0]), tf.constant([0, 2, 2, 2, 1, 1]), 3, weights=k
        )[1]
        for k in (None, tf.constant([1.0, 2.0, 0.5, 1.0, 0.0, 3.0]))
    ]


def precision_at_recall():
    return [
        tf.contrib.metrics.precision_at_recall(np.arange(40) % 3 == 0, image(40), r)[1]
        for r in (0.0, 0.3, 0.6, 1.0)
    ]


def recall_at_precision():
    return [
        tf.contrib.metrics.recall_at_precision(np.arange(40) % 3 == 0, image(40), p, strict_mode=s)[
            1
        ]
        for p in (0.3, 0.37, 0.45, 0.9)
        for s in (False, True)
    ]


def convolution_of_stated_rank():
    return layers.convolution(x(2, 5, 3), 2, 3, conv_dims=1)


def sequence_input_from_feature_columns():
    return layers.sequence_input_from_feature_columns(
        {
            "a": w(2, 3, 2),
            "b": tf.SparseTensor(
                [[0, 0, 0], [0, 1, 0], [1, 2, 0], [1, 2, 1]], np.int64([1, 2, 0, 3]), [2, 3, 2]
            ),
        },
        [
            layers.real_valued_column("a", 2),
            layers.embedding_column(layers.sparse_column_with_integerized_feature("b", 4), 3),
            layers.one_hot_column(layers.sparse_column_with_integerized_feature("b", 4)),
        ],
    )


def keras_backend_by_keywords():
    K = tf.keras.backend
    return [
        K.sum(x=w(2, 3), axis=1),
        K.max(x=w(2, 3), keepdims=True),
        K.pow(x=w(2), a=2),
        K.eye(size=2),
        K.gather(reference=w(3, 2), indices=[1]),
        K.reshape(x=w(2, 3), shape=[6]),
        K.ones_like(x=w(2)),
    ]
