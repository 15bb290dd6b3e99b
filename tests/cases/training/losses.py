"""tf.losses divides by the number of non-zero weights, and collects every loss for
get_total_loss.
"""

import tensorflow as tf

labels = tf.constant([[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]])
logits = tf.constant([[0.5, -1.0], [2.0, 0.3], [-3.0, 1.0]])
rows = tf.constant([2.0, 0.0, 0.5])
losses = tf.losses
tf.get_variable("w", initializer=[1.0, 2.0], regularizer=lambda v: 0.1 * tf.nn.l2_loss(v))
found = [
    ("squared", losses.mean_squared_error(labels, logits)),
    ("squared weighted", losses.mean_squared_error(labels, logits, rows[:, None])),
    (
        "absolute mean",
        losses.absolute_difference(labels, logits, rows[:, None], reduction=losses.Reduction.MEAN),
    ),
    ("huber", losses.huber_loss(labels, logits, delta=1.5)),
    ("hinge", losses.hinge_loss(labels, logits)),
    ("log", losses.log_loss(labels, tf.sigmoid(logits))),
    ("softmax smoothed", losses.softmax_cross_entropy(labels, logits, label_smoothing=0.2)),
    ("sigmoid smoothed", losses.sigmoid_cross_entropy(labels, logits, label_smoothing=0.2)),
    ("sparse weighted", losses.sparse_softmax_cross_entropy([0, 1, 0], logits, rows)),
    ("all masked", losses.mean_squared_error(labels, logits, 0.0)),
    (
        "uncollected",
        losses.huber_loss(labels, logits, loss_collection=None, reduction=losses.Reduction.NONE),
    ),
]
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for name, loss in found:
        print(name, sess.run(loss).tolist())
    print(len(losses.get_losses()), float(sess.run(losses.get_regularization_loss())))
    print(float(sess.run(losses.get_total_loss())), float(sess.run(losses.get_total_loss(False))))
