"""With a sparse gradient Adam keeps moving idle rows, the others leave them; repeated rows are
summed first.
"""

import tensorflow as tf

t = tf.train
for name, make in [
    ("descent", lambda: t.GradientDescentOptimizer(0.1)),
    ("momentum", lambda: t.MomentumOptimizer(0.1, 0.9)),
    ("adagrad", lambda: t.AdagradOptimizer(0.5)),
    ("rmsprop", lambda: t.RMSPropOptimizer(0.1, momentum=0.5)),
    ("adam", lambda: t.AdamOptimizer(0.1)),
]:
    with tf.Graph().as_default(), tf.Session() as sess:
        table = tf.Variable([[1.0], [2.0], [3.0], [4.0]])
        ids = tf.placeholder(tf.int32, [None])
        step = make().minimize(tf.nn.l2_loss(tf.nn.embedding_lookup(table, ids)))
        sess.run(tf.global_variables_initializer())
        for batch in [[0, 1, 1], [2], [0, 2]]:
            sess.run(step, {ids: batch})
            print(name, batch, sess.run(table).ravel().tolist())
