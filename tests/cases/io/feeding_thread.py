"""A Python thread fills a small queue while the main one reads; Coordinator.join raises what the
thread hit.
"""

import threading

import tensorflow as tf

queue = tf.FIFOQueue(2, tf.float32, shapes=[[2]])
row = tf.placeholder(tf.float32, [2])
enqueue, close = queue.enqueue(row), queue.close()
total = tf.reduce_sum(queue.dequeue_many(3), 0)
coordinator = tf.train.Coordinator()


def produce(sess):
    with coordinator.stop_on_exception():
        try:
            for n in range(7):
                sess.run(enqueue, {row: [n, n * n]})
            raise KeyError("no more files")
        finally:
            sess.run(close)


with tf.Session() as sess:
    print(coordinator.should_stop())
    thread = threading.Thread(target=produce, args=[sess])
    thread.start()
    try:
        while True:
            print(sess.run(total).tolist())
    except tf.errors.OutOfRangeError:
        print("end of input")
    try:
        coordinator.join([thread])
    except KeyError:
        print("KeyError", coordinator.should_stop(), thread.is_alive())
