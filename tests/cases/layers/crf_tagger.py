"""crf_log_likelihood makes its own transitions and ignores padding; crf_decode agrees with
viterbi_decode.
"""

import numpy as np
import tensorflow as tf

crf = tf.contrib.crf
rng = np.random.RandomState(9)
scores = tf.constant(rng.normal(size=(3, 4, 3)), tf.float32)
tags = tf.constant([[0, 1, 2, 1], [2, 2, 0, 0], [1, 0, 0, 0]])
lengths = np.array([4, 2, 1], np.int32)
likelihood, transitions = crf.crf_log_likelihood(scores, tags, tf.constant(lengths))
print(transitions.name, transitions.shape.as_list())
best, best_score = crf.crf_decode(scores, transitions, tf.constant(lengths))
gradients = tf.gradients(-tf.reduce_mean(likelihood), [transitions, scores])
with tf.Session() as sess:
    transitions.load(rng.normal(size=(3, 3)))
    print(sess.run(likelihood).tolist())
    print(sess.run(tf.convert_to_tensor(gradients[0])).tolist())
    print(sess.run(tf.convert_to_tensor(gradients[1]))[1].tolist())
    for row, length in enumerate(lengths):
        path, score = crf.viterbi_decode(sess.run(scores)[row, :length], sess.run(transitions))
        print([int(tag) for tag in path], float(score), sess.run(best)[row, :length].tolist())
    print(sess.run(best_score).tolist())
