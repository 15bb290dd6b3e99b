"""A branch taken by chance inside a loop (scheduled sampling, Metropolis steps) keeps its odds."""

import tensorflow as tf


def body(i, taken):
    heads = tf.random_uniform([], seed=3) < 0.25
    return i + 1, tf.cond(heads, lambda: taken + 1, lambda: taken)


_, taken = tf.while_loop(lambda i, taken: i < 4000, body, [0, 0], parallel_iterations=1)
with tf.Session() as sess:
    for _ in range(3):
        print("share of turns that took the 25%% branch: %.2f" % (sess.run(taken) / 4000.0))
