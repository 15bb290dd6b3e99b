"""contrib.seq2seq with Bahdanau attention: teacher forcing, masked alignments, its loss, and greedy
decoding.
"""

import numpy as np
import tensorflow as tf

seq2seq = tf.contrib.seq2seq
rng = np.random.RandomState(8)
memory = tf.constant(rng.normal(size=(2, 3, 2)), tf.float32)
embedding = tf.constant(rng.normal(size=(5, 2)), tf.float32)
targets = tf.constant([[3, 2, 1], [4, 1, 0]])
attention = seq2seq.BahdanauAttention(3, memory, memory_sequence_length=[3, 2])
cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.GRUCell(3), attention, 2, alignment_history=True)
projection = tf.layers.Dense(5, name="projection")


def decode(helper, **options):
    decoder = seq2seq.BasicDecoder(cell, helper, cell.zero_state(2, tf.float32), projection)
    return seq2seq.dynamic_decode(decoder, **options)


inputs = tf.nn.embedding_lookup(embedding, [[0, 3, 2], [0, 4, 1]])
taught, state, lengths = decode(seq2seq.TrainingHelper(inputs, [3, 2]), impute_finished=True)
loss = seq2seq.sequence_loss(
    taught.rnn_output, targets, tf.sequence_mask(lengths, dtype=tf.float32)
)
greedy, _, greedy_lengths = decode(
    seq2seq.GreedyEmbeddingHelper(embedding, [0, 0], 1), maximum_iterations=4
)
step = tf.train.GradientDescentOptimizer(0.2).minimize(loss)
with tf.Session() as sess:
    for v in sorted(tf.global_variables(), key=lambda v: v.name):
        print(v.op.name, v.shape.as_list())
        v.load(rng.normal(0, 0.7, v.shape.as_list()))
    print(sess.run(taught.rnn_output)[1].tolist(), sess.run(lengths).tolist())
    print(sess.run(state.alignment_history.stack())[0].tolist())
    for _ in range(3):
        print(
            float(sess.run(loss)),
            sess.run(greedy.sample_id).tolist(),
            sess.run(greedy_lengths).tolist(),
        )
        for _ in range(15):
            sess.run(step)
