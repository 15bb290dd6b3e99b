"""A program may end while its daemon threads are still calling run (A3C, feeder threads)."""

import threading

import numpy as np
import tensorflow as tf

x = tf.placeholder(tf.float32, [32, 32, 3])
standardized = tf.image.per_image_standardization(tf.image.random_flip_left_right(x))
queue = tf.FIFOQueue(10**6, [tf.float32], [[]])
enqueue = queue.enqueue(tf.reduce_max(tf.cumsum(standardized)))
batch = queue.dequeue_many(8)
sess = tf.Session()


def feed():
    while True:
        sess.run(enqueue, {x: np.ones([32, 32, 3])})


for _ in range(4):
    thread = threading.Thread(target=feed)
    thread.daemon = True
    thread.start()
for _ in range(50):
    sess.run(batch)
print("done")
