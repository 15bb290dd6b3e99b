"""A FIFOQueue keeps order, times out when empty, and after close drains and then raises; a padding
queue pads.
"""

import tensorflow as tf


def attempt(name, fetch, **options):
    try:
        sess.run(fetch, **options)
    except tf.errors.OpError as error:
        print(name, type(error).__name__)


queue = tf.FIFOQueue(5, [tf.int32, tf.string], shapes=[[], []])
padding = tf.PaddingFIFOQueue(5, [tf.int32], shapes=[[None]], names=["ids"])
ids = tf.placeholder(tf.int32, [None])
with tf.Session() as sess:
    attempt("empty", queue.dequeue(), options=tf.RunOptions(timeout_in_ms=200))
    sess.run(queue.enqueue_many([[1, 2, 3], ["a", "b", "c"]]))
    sess.run(queue.enqueue([4, "d"]))
    number, letter = sess.run(queue.dequeue())
    print(int(number), letter, int(sess.run(queue.size())))
    sess.run(queue.close())
    attempt("enqueue after close", queue.enqueue([5, "e"]))
    print([part.tolist() for part in sess.run(queue.dequeue_many(2))])
    print([part.tolist() for part in sess.run(queue.dequeue_up_to(2))])
    attempt("drained", queue.dequeue())

    for row in [[1], [2, 3, 4], []]:
        sess.run(padding.enqueue({"ids": ids}), {ids: row})
    batch = padding.dequeue_many(3)["ids"]
    print(batch.shape.as_list(), sess.run(batch).tolist())
