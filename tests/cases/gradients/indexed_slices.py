"""A gather's gradient is IndexedSlices with repeated rows kept apart; it converts to the
dense sum.
"""

import numpy as np
import tensorflow as tf

table = tf.Variable(np.arange(10, dtype=np.float32).reshape(5, 2))
ids = tf.placeholder(tf.int32, [None, None])
feed = {ids: [[3, 0], [3, 1]]}
loss = tf.nn.l2_loss(tf.nn.embedding_lookup(table, ids))
sparse = tf.gradients(loss, table)[0]
print(isinstance(sparse, tf.IndexedSlices), sparse.values.dtype.name)
with tf.Session() as sess:
    sess.run(table.initializer)
    value = sess.run(sparse, feed)
    print(value.indices.tolist(), value.values.tolist(), value.dense_shape.tolist())
    print(sess.run(tf.convert_to_tensor(sparse), feed).tolist())
    print("norm", float(sess.run(tf.global_norm([sparse]), feed)))

    twice = tf.gradients(loss + tf.reduce_sum(tf.gather(table, [4, 0])), table)[0]
    print(isinstance(twice, tf.IndexedSlices), sess.run(tf.convert_to_tensor(twice), feed).tolist())
    with_decay = tf.gradients(loss + 0.1 * tf.nn.l2_loss(table), table)[0]
    print(sess.run(tf.convert_to_tensor(with_decay), feed).tolist())

    for name, y in [
        ("scaled first", tf.gather(2 * table, [1, 1])),
        ("columns", tf.gather(table, [1, 1, 0], axis=1)),
    ]:
        dense = tf.gradients(y, table)[0]
        print(name, isinstance(dense, tf.IndexedSlices), sess.run(dense).tolist())
