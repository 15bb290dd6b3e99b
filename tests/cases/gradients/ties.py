"""On a tie reduce_max shares the gradient, while maximum, max_pool and top_k give it to
the first.
"""

import tensorflow as tf

x = tf.constant([[3.0, 1.0, 3.0, 3.0], [0.0, 2.0, 2.0, 0.0]])
other = tf.constant([3.0, 2.0, 2.0, 0.0])
pooled = tf.nn.max_pool(tf.reshape(x, [1, 2, 4, 1]), [1, 1, 4, 1], [1, 1, 4, 1], "VALID")
with tf.Session() as sess:
    for name, y in [
        ("reduce_max", tf.reduce_max(x, 1)),
        ("reduce_min", tf.reduce_min(x)),
        ("max_pool", pooled),
        ("top_k", tf.nn.top_k(x, 2).values),
        ("clip_by_value", tf.clip_by_value(x, 1.0, 2.0)),
        ("relu", tf.nn.relu(x)),
        ("maximum(x, 0)", tf.maximum(x, 0.0)),
        ("maximum(0, x)", tf.maximum(0.0, x)),
    ]:
        print(name, sess.run(tf.gradients(y, x)[0]).tolist())
    for name, y in [("maximum", tf.maximum(x, other)), ("minimum", tf.minimum(x, other))]:
        print(name, [g.tolist() for g in sess.run(tf.gradients(y, [x, other]))])
    print("top_k indices", sess.run(tf.nn.top_k(x, 2).indices).tolist())
