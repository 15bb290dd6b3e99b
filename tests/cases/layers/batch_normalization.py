"""The moving variance of batch_normalization is the biased one at rank 2 and the unbiased one at
rank 4.
"""

import numpy as np
import tensorflow as tf

data = np.array([[1.0, 10.0], [2.0, 14.0], [4.0, 12.0], [9.0, 20.0]], np.float32)
for shape in [(4, 2), (2, 2, 2), (2, 2, 1, 2)]:
    with tf.Graph().as_default(), tf.Session() as sess:
        training = tf.placeholder(tf.bool, [])
        x = tf.constant(data.reshape(shape))
        y = tf.layers.batch_normalization(x, momentum=0.5, training=training)
        updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        moving = tf.global_variables()[2:]
        sess.run(tf.global_variables_initializer())
        print(shape, [v.op.name for v in tf.global_variables()], len(updates))
        print("  training", sess.run(y, {training: True}).ravel().tolist())
        print("  gradient", sess.run(tf.gradients(y**3, x)[0], {training: True}).ravel().tolist())
        print("  untouched", [v.tolist() for v in sess.run(moving)])
        for flag in [True, False, True]:
            sess.run(updates, {training: flag})
            print("  update", flag, [v.tolist() for v in sess.run(moving)])
        print("  inference", sess.run(y, {training: False}).ravel().tolist())
