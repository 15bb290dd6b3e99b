# reference: 2
"""What tf_upgrade_v2 leaves: a graph program whose bare `tf.` names have TensorFlow 2's meanings.

Read as 1.15, the same calls are legal and give other numbers.
"""

import tensorflow as tf

tf.compat.v1.disable_eager_execution()
keep = tf.compat.v1.placeholder(tf.float32, [])
dropped = tf.nn.dropout(tf.ones([1000]), 1 - (keep))
doubled = tf.image.resize(tf.reshape(tf.range(2.0), [1, 1, 2, 1]), [1, 4])
with tf.compat.v1.Session() as session:
    print("most are kept:", (session.run(dropped, {keep: 0.9}) > 0).mean() > 0.5)
    print(session.run(doubled).ravel().tolist())
