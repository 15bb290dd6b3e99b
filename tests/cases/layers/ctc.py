"""ctc_loss is time-major with the blank last; the greedy decoder merges repeats; edit_distance is
normalized.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(10)
logits = tf.constant(rng.normal(0, 2, (5, 2, 4)), tf.float32)
labels = tf.sparse_placeholder(tf.int32)
lengths = [5, 3]
loss = tf.nn.ctc_loss(labels, logits, lengths)
(decoded,), score = tf.nn.ctc_greedy_decoder(logits, lengths)
feed = {labels: ([[0, 0], [0, 1], [0, 2], [1, 0]], [1, 1, 2, 0], [2, 3])}
with tf.Session() as sess:
    print(sess.run(loss, feed).tolist())
    print(sess.run(tf.gradients(loss, logits)[0], feed)[:, 1].tolist())
    print(sess.run(tf.argmax(logits, 2)).T.tolist())
    print(
        decoded.dtype.name,
        sess.run(tf.sparse_tensor_to_dense(decoded, -1)).tolist(),
        sess.run(score).tolist(),
    )
    print(sess.run(tf.edit_distance(tf.cast(decoded, tf.int32), labels), feed).tolist())
