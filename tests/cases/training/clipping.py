"""compute_gradients, clipping that passes None through, and apply_gradients, which counts
one step.
"""

import tensorflow as tf

a = tf.Variable([3.0, 4.0], name="a")
table = tf.Variable([[1.0, 2.0], [6.0, 8.0]], name="table")
idle = tf.Variable(1.0, name="idle")
global_step = tf.train.get_or_create_global_step()
loss = tf.nn.l2_loss(a) + tf.nn.l2_loss(tf.gather(table, [1]))
optimizer = tf.train.GradientDescentOptimizer(1.0)
gradients, variables = zip(*optimizer.compute_gradients(loss))
print([v.op.name for v in variables], [g is None for g in gradients])
clipped, norm = tf.clip_by_global_norm(gradients, 5.0)
print([isinstance(g, tf.IndexedSlices) for g in clipped], clipped[2])
step = optimizer.apply_gradients(zip(clipped, variables), global_step)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(tf.clip_by_norm(gradients[0], 2.0)).tolist())
    print(sess.run(tf.clip_by_norm(table, 5.0, axes=[1])).tolist())
    print(sess.run(tf.convert_to_tensor(tf.clip_by_value(gradients[1], -7.0, 7.0))).tolist())
    for _ in range(3):
        print("norm", float(sess.run(norm)))
        sess.run(step)
        print(
            tf.train.global_step(sess, global_step), sess.run(a).tolist(), sess.run(table).tolist()
        )
try:
    optimizer.minimize(loss, var_list=[idle])
except ValueError:
    print("no gradients: ValueError")
