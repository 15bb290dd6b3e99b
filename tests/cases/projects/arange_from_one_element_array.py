"""A counter kept in a variable of shape [1] starts a NumPy range (NumPy 1 took it as a number)."""

import numpy as np
import tensorflow as tf

done = tf.get_variable("done", shape=[1], dtype=tf.int32, initializer=tf.constant_initializer(2))
with tf.Session() as session:
    session.run(done.initializer)
    print([int(epoch) for epoch in np.arange(session.run(done), 5)])
