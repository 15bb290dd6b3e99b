# reference: none
"""Integer // rounds down, and gives one answer before and after the step is compiled."""

import tensorflow as tf

a = tf.placeholder(tf.int32, [3])
b = tf.placeholder(tf.int32, [3])
quotient = (a // b + 1) - 1
feed = {a: [-(2**31), -(2**31) + 1, 1991416408], b: [3, 10, -1183634501]}
with tf.Session() as sess:
    runs = [sess.run(quotient, feed).tolist() for _ in range(30)]
print(runs[0])
print(runs[-1])
