"""One-shot, initializable, reinitializable and feedable iterators each keep their own position."""

import tensorflow as tf


def drain(tensor, feed=None):
    found = []
    try:
        while True:
            found.append(sess.run(tensor, feed).tolist())
    except tf.errors.OutOfRangeError:
        return found


Dataset = tf.data.Dataset
limit = tf.placeholder(tf.int64, [])
train, valid = Dataset.range(5).batch(2), Dataset.range(10, 13).batch(2)
with tf.Session() as sess:
    once = train.make_one_shot_iterator().get_next()
    print(once.shape.as_list(), once.dtype.name, drain(once), drain(once))

    iterator = Dataset.range(limit).make_initializable_iterator()
    item = iterator.get_next()
    try:
        sess.run(item)
    except tf.errors.FailedPreconditionError:
        print("FailedPreconditionError")
    for value in [3, 1]:
        sess.run(iterator.initializer, {limit: value})
        print(drain(item))

    iterator = tf.data.Iterator.from_structure(train.output_types, train.output_shapes)
    item = iterator.get_next()
    for dataset in [train, valid, train]:
        sess.run(iterator.make_initializer(dataset))
        print(sess.run(item).tolist())

    handle = tf.placeholder(tf.string, [])
    item = tf.data.Iterator.from_string_handle(
        handle, train.output_types, train.output_shapes
    ).get_next()
    handles = sess.run(
        [dataset.make_one_shot_iterator().string_handle() for dataset in [train, valid]]
    )
    print(
        sess.run(item, {handle: handles[0]}).tolist(),
        [drain(item, {handle: h}) for h in handles[::-1]],
    )
