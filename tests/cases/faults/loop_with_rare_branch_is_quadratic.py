"""A map_fn whose cond goes the other way one turn in ten: eight times the rows, not 25 times the
work.
"""

import sys
import time

import numpy as np
import tensorflow as tf

x = tf.placeholder(tf.float32, [None, 64])
y = tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row * 2, lambda: row + 1), x)


def cpu_seconds(sess, count):
    rows = np.zeros([count, 64], np.float32)
    rows[::10] = 1
    start = time.process_time()
    sess.run(y, {x: rows})
    return time.process_time() - start


with tf.Session() as sess:
    cpu_seconds(sess, 300)
    small, large = cpu_seconds(sess, 500), cpu_seconds(sess, 4000)
sys.stderr.write("%.3f s and %.3f s\n" % (small, large))
print("time grows in step with the rows:", large < 25 * small)
