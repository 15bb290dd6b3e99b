"""Arguments that TensorFlow refuses, while building or running."""

import numpy as np
import tensorflow as tf


def attempt(label, build, feed=None):
    try:
        with tf.Session() as session:
            session.run(build(), feed)
        print(label, "accepted")
    except (ValueError, tf.errors.InvalidArgumentError):
        print(label, "refused")


image, nothing = tf.ones([2, 2, 3]), tf.placeholder(tf.float32, [None] * 3)
attempt("vector contrast", lambda: tf.image.adjust_contrast(image, [2.0]))
attempt("half of base64's padding", lambda: tf.decode_base64("YQ="))
attempt("no spectrogram bins", lambda: tf.signal.linear_to_mel_weight_matrix(4, 0))
empty = {nothing: np.zeros([0, 2, 3])}
attempt("empty image", lambda: tf.image.pad_to_bounding_box(nothing, 0, 0, 2, 2), empty)
unsorted = tf.SparseTensor([[1, 0], [0, 0]], [1, 2], [2, 1])
try:
    rows = tf.data.Dataset.from_sparse_tensor_slices(unsorted).make_initializable_iterator()
    with tf.Session() as session:
        session.run(rows.initializer)
        print("unsorted sparse rows accepted", session.run(rows.get_next())[1].tolist())
except tf.errors.UnimplementedError:
    print("unsorted sparse rows refused")
