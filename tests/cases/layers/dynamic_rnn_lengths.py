"""Past a row's sequence_length dynamic_rnn gives zeros, carries the state through and passes no
gradient.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(5)
inputs = tf.placeholder(tf.float32, [None, None, 1])
lengths = tf.placeholder(tf.int32, [None])
cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(3), tf.nn.rnn_cell.GRUCell(2)])
outputs, state = tf.nn.dynamic_rnn(cell, inputs, lengths, dtype=tf.float32)
print(outputs.shape.as_list(), type(state).__name__, type(state[0]).__name__)
gradients = tf.gradients(tf.nn.l2_loss(outputs), [inputs, tf.trainable_variables()[1]])
feed = {inputs: rng.normal(size=(3, 4, 1)), lengths: [3, 0, 1]}
with tf.Session() as sess:
    for v in tf.trainable_variables():
        print(v.op.name, v.shape.as_list())
        v.load(rng.normal(0, 0.7, v.shape.as_list()))
    found, (first, second), (to_inputs, to_bias) = sess.run([outputs, state, gradients], feed)
    for row in found:
        print(row.tolist())
    print(first.c.tolist())
    print(first.h.tolist())
    print(second.tolist())
    print(to_inputs[:, :, 0].tolist())
    print(to_bias.tolist())
