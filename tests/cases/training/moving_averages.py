"""A variable's average starts at its value, a tensor's at zero unless debiased; num_updates lowers
the decay.
"""

import tensorflow as tf

w = tf.Variable(10.0, name="w")
updates = tf.Variable(0, trainable=False, name="updates")
signal = tf.multiply(w, 2.0, name="signal")
plain = tf.train.ExponentialMovingAverage(0.9)
warm = tf.train.ExponentialMovingAverage(0.9, num_updates=updates, name="warm")
debiased = tf.train.ExponentialMovingAverage(0.9, zero_debias=True, name="debiased")
apply = [plain.apply([w, signal]), warm.apply([w]), debiased.apply([w, signal])]
averages = [
    plain.average(w),
    plain.average(signal),
    warm.average(w),
    debiased.average(w),
    debiased.average(signal),
]
print([v.op.name for v in averages])
print(plain.average_name(w), plain.average(updates))
print([v.op.name for v in tf.trainable_variables()])
advance = [w.assign_add(5.0), updates.assign_add(1)]
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(4):
        print([float(v) for v in sess.run(averages)])
        sess.run(advance)
        sess.run(apply)
