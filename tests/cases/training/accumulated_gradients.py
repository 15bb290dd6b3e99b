"""Gradients summed over small batches and applied once; two optimizers each train only their own
scope.
"""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(1)
x = tf.placeholder(tf.float32, [None, 2])
with tf.variable_scope("body"):
    hidden = tf.tanh(tf.matmul(x, tf.get_variable("w", initializer=[[0.5, -0.3], [0.2, 0.8]])))
with tf.variable_scope("head"):
    output = tf.matmul(hidden, tf.get_variable("w", initializer=[[1.0], [-1.0]]))
loss = tf.reduce_mean(tf.square(output - 1))
body, head = [
    tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, scope) for scope in ["body", "head"]
]

rate = tf.placeholder(tf.float32, [])
totals = [tf.Variable(tf.zeros_like(v.initialized_value()), trainable=False) for v in body]
gather = [total.assign_add(g) for total, g in zip(totals, tf.gradients(loss, body))]
clear = [total.assign(tf.zeros_like(total)) for total in totals]
train_body = tf.train.MomentumOptimizer(rate, 0.5).apply_gradients(zip(totals, body))
train_head = tf.train.AdamOptimizer(0.05).minimize(loss, var_list=head)
print(sorted(v.op.name for v in tf.global_variables()))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for value in [0.1, 0.05, 0.01]:
        sess.run(clear)
        for _ in range(3):
            sess.run(gather, {x: rng.normal(size=(2, 2))})
        sess.run(train_body, {rate: value})
        sess.run(train_head, {x: rng.normal(size=(4, 2))})
        print([v.ravel().tolist() for v in sess.run(body + head)])
