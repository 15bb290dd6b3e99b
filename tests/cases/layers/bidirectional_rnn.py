"""The backward cell starts at each row's own end; the static and dynamic forms agree under shared
weights.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(6)
inputs = tf.constant(rng.normal(size=(2, 3, 2)), tf.float32)
lengths = [3, 2]
forward, backward = tf.contrib.rnn.BasicLSTMCell(1), tf.contrib.rnn.BasicLSTMCell(2)
outputs, states = tf.nn.bidirectional_dynamic_rnn(
    forward, backward, inputs, lengths, dtype=tf.float32
)
unrolled, _, last = tf.contrib.rnn.static_bidirectional_rnn(
    forward, backward, tf.unstack(inputs, axis=1), dtype=tf.float32, sequence_length=lengths
)
with tf.Session() as sess:
    for v in tf.global_variables():
        print(v.op.name, v.shape.as_list())
        v.load(rng.normal(size=v.shape.as_list()))
    for y in [tf.concat(outputs, 2), tf.stack(unrolled, 1)]:
        print(y.shape.as_list(), sess.run(y).tolist())
    for state in sess.run([states[0], states[1], last]):
        print(state.c.tolist(), state.h.tolist())
