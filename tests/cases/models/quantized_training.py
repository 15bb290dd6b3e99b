"""contrib.quantize adds the variables that TensorFlow's checkpoints hold, and trains as it did."""

import numpy as np
import tensorflow as tf

slim, quantize = tf.contrib.slim, tf.contrib.quantize


def waves(shape, dtype=None, partition_info=None):
    return np.sin(np.arange(np.prod(shape), dtype="f") * 1.7).reshape(shape) / 2


def blocks(x):
    with tf.variable_scope("inverted"):
        y = slim.separable_conv2d(x, None, 3, 2, scope="depthwise")
        x += tf.identity(slim.conv2d(y, 3, 1, activation_fn=None, scope="project"))
    with tf.variable_scope("residual"):
        x = tf.nn.relu(x + slim.conv2d(x, 3, 1, activation_fn=None, scope="branch"))
    return slim.separable_conv2d(x, 2, 3, 1, scope="separable")


def loss_of(training, fused):
    norm = {"is_training": training, "fused": fused, "scale": fused, "decay": 0.5}
    x = tf.constant(waves([3, 6, 6, 2]) * 4)
    layers = [slim.conv2d, slim.separable_conv2d, slim.fully_connected]
    with slim.arg_scope(layers, weights_initializer=waves), tf.variable_scope("net"):
        with slim.arg_scope(layers, normalizer_fn=slim.batch_norm, normalizer_params=norm):
            x = slim.conv2d(x, 3, 3, activation_fn=tf.nn.relu6, scope="first")
            if fused:  # TensorFlow cannot fold the others.
                x = blocks(x)
            x = slim.fully_connected(tf.reduce_mean(x * x, [1, 2]), 4, scope="hidden")
        x = slim.fully_connected(x, 2, activation_fn=None, scope="logits")
    return tf.reduce_mean(tf.square(x - 1))


def show_ranges():
    names = [v.op.name for v in tf.global_variables() if "quant" in v.op.name]
    print(len(names), [name for name in sorted(names) if name.endswith(("/min", "n_step"))])


for fused, options in [(True, {}), (False, {"quant_delay": 2, "freeze_bn_delay": 3})]:
    with tf.Graph().as_default(), tf.Session() as session:
        loss = loss_of(True, fused)
        quantize.experimental_create_training_graph(weight_bits=16, activation_bits=16, **options)
        show_ranges()
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            step = tf.train.GradientDescentOptimizer(0.02).minimize(loss)
        session.run(tf.global_variables_initializer())
        print(["%.2f" % session.run([loss, step])[0] for _ in range(4)])
        tf.train.Saver().save(session, "./model")
    with tf.Graph().as_default(), tf.Session() as session:
        loss = loss_of(False, fused)
        quantize.create_eval_graph()
        show_ranges()
        tf.train.Saver().restore(session, "./model")
        print("%.1f" % session.run(loss))
