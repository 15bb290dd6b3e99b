"""Adam built after the initializer ran has uninitialized variables of its own; initializing only
those keeps the model.
"""

import tensorflow as tf

w = tf.Variable([2.0, -1.0], name="w")
loss = tf.nn.l2_loss(w)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(tf.train.GradientDescentOptimizer(0.5).minimize(loss))
    print(sess.run(w).tolist())

    adam = tf.train.AdamOptimizer(0.1)
    step = adam.minimize(loss)
    try:
        sess.run(step)
    except tf.errors.FailedPreconditionError:
        print("FailedPreconditionError")
    print(sorted(name.decode() for name in sess.run(tf.report_uninitialized_variables())))
    print([v.op.name for v in adam.variables()])

    sess.run(tf.variables_initializer(adam.variables()))
    sess.run(step)
    print(sess.run(w).tolist(), sess.run(tf.report_uninitialized_variables()).size)
