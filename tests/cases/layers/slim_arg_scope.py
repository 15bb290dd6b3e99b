"""slim's arg_scope nests, repeat and stack name their layers, and conv2d defaults to SAME
and relu.
"""

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim
rng = np.random.RandomState(1)
images = tf.constant(rng.normal(size=(1, 6, 6, 2)), tf.float32)
with slim.arg_scope(
    [slim.conv2d, slim.fully_connected], weights_regularizer=slim.l2_regularizer(0.1)
) as decay:
    pass
with tf.variable_scope("vgg"), slim.arg_scope(decay):
    with slim.arg_scope([slim.conv2d, slim.max_pool2d], outputs_collections="ends"):
        net = slim.repeat(images, 2, slim.conv2d, 3, [3, 3], scope="conv1")
        net = slim.max_pool2d(net, [2, 2], scope="pool1")
        with slim.arg_scope([slim.conv2d], padding="VALID", activation_fn=None):
            net = slim.conv2d(net, 2, 2)
            net = slim.conv2d(net, 2, 2, padding="SAME", biases_initializer=None)
    net = slim.stack(slim.flatten(net), slim.fully_connected, [4, 3], scope="fc")
    net = slim.dropout(net, 0.5, is_training=False)
for name, tensor in slim.utils.convert_collection_to_dict("ends").items():
    print(name, tensor.shape.as_list())
print([v.op.name for v in slim.get_model_variables()])
print([v.op.name for v in slim.get_variables_to_restore(exclude=["vgg/conv1", "vgg/fc"])])
with tf.Session() as sess:
    for v in tf.global_variables():
        v.load(rng.normal(0.1, 0.4, v.shape.as_list()))
    print(sess.run(net).tolist(), float(sess.run(tf.losses.get_regularization_loss())))
