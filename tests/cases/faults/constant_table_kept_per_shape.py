"""A frozen embedding, scaled to unit length in the graph, read with sentences of many lengths."""

import resource

import numpy as np
import tensorflow as tf

random = np.random.RandomState(0)
pretrained = tf.constant(random.rand(25000, 100).astype(np.float32))  # 10 MB
table = tf.nn.l2_normalize(pretrained, 1)
ids = tf.placeholder(tf.int32, [8, None])
logits = tf.layers.dense(tf.reduce_mean(tf.nn.embedding_lookup(table, ids), 1), 1)
train = tf.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_mean(tf.square(logits)))


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(train, {ids: np.ones([8, 1])})
    before = peak_mb()
    for length in range(1, 41):
        for _ in range(110):
            sess.run(train, {ids: random.randint(0, 25000, [8, length])})
    print("memory grew by less than 200 MB:", peak_mb() - before < 200)
