"""A character model on legacy_seq2seq: rnn_decoder with and without a loop function, and its
losses.
"""

import numpy as np
import tensorflow as tf

seq2seq = tf.contrib.legacy_seq2seq
rng = np.random.RandomState(7)
text = np.array([[0, 1, 2, 3], [2, 2, 1, 0]], np.int32)
cell = tf.contrib.rnn.GRUCell(3)
embedding = tf.get_variable("embedding", [4, 2])
softmax = tf.get_variable("softmax", [3, 4])
inputs = tf.unstack(tf.nn.embedding_lookup(embedding, text[:, :-1]), axis=1)
start = cell.zero_state(2, tf.float32)


def feed_back(previous, index):
    return tf.nn.embedding_lookup(embedding, tf.argmax(tf.matmul(previous, softmax), 1))


taught, _ = seq2seq.rnn_decoder(inputs, start, cell, scope="model")
free, _ = seq2seq.rnn_decoder(inputs, start, cell, loop_function=feed_back, scope="model")
logits = [tf.matmul(output, softmax) for output in taught]
targets = tf.unstack(text[:, 1:], axis=1)
weights = tf.unstack([[1.0, 1.0, 1.0], [1.0, 0.5, 0.0]], axis=1)
loss = seq2seq.sequence_loss(logits, targets, weights)
step = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
with tf.Session() as sess:
    for v in tf.global_variables():
        print(v.op.name, v.shape.as_list())
        v.load(rng.normal(size=v.shape.as_list()))
    print(sess.run(taught[-1]).tolist())
    print(sess.run(free[-1]).tolist())
    print(sess.run(seq2seq.sequence_loss_by_example(logits, targets, weights)).tolist())
    print(sess.run(seq2seq.sequence_loss_by_example(logits, targets, weights, False)).tolist())
    for _ in range(3):
        print(float(sess.run(loss)))
        sess.run(step)
