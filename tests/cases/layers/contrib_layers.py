"""contrib.layers' own defaults: relu on fully_connected, layer_norm over all but the batch, and its
regularizers.
"""

import numpy as np
import tensorflow as tf

layers = tf.contrib.layers
rng = np.random.RandomState(3)
x = tf.constant(rng.normal(size=(2, 2, 3)), tf.float32)
w = tf.constant([[1.0, -2.0], [3.0, 0.5]])
outputs = [
    ("fully_connected", layers.fully_connected(x, 2)),
    ("linear", layers.linear(layers.flatten(x), 2, scope="out")),
    ("layer_norm", layers.layer_norm(x)),
    ("layer_norm last", layers.layer_norm(x, begin_norm_axis=-1, scale=False)),
    ("instance_norm", layers.instance_norm(x[:, :, :, None])),
    ("embed_sequence", layers.embed_sequence([[2, 0]], vocab_size=3, embed_dim=2)),
    ("one_hot", layers.one_hot_encoding([2, 0], 3)),
    ("l1", layers.l1_regularizer(0.1)(w)),
    ("l2", layers.apply_regularization(layers.l2_regularizer(0.1), [w, 2 * w])),
]
print(layers.l2_regularizer(0.0)(w))
with tf.Session() as sess:
    for v in tf.global_variables():
        print(v.op.name, v.shape.as_list())
        v.load(rng.normal(size=v.shape.as_list()))
    for name, y in outputs:
        print(name, y.shape.as_list(), sess.run(y).ravel().tolist())
