"""Saver numbers its checkpoints by step, deletes all but max_to_keep, and records them in the state
file.
"""

import os

import tensorflow as tf

os.mkdir("run")
w = tf.Variable([0.0, 1.0], name="w")
step = tf.Variable(0, name="step", trainable=False)
advance = [w.assign_add([1.0, 1.0]), step.assign_add(10)]
saver = tf.train.Saver(max_to_keep=2)
print(tf.train.latest_checkpoint("run"), tf.train.get_checkpoint_state("run"))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(4):
        sess.run(advance)
        print(saver.save(sess, "run/model.ckpt", global_step=step))
print(sorted(os.listdir("run")))
print(saver.last_checkpoints)
state = tf.train.get_checkpoint_state("run")
print(state.model_checkpoint_path, list(state.all_model_checkpoint_paths))
print([tf.train.checkpoint_exists("run/model.ckpt-%d" % n) for n in [20, 30]])
for path in [tf.train.latest_checkpoint("run"), "run/model.ckpt-30"]:
    with tf.Session() as sess:
        saver.restore(sess, path)
        print(path, sess.run(w).tolist(), int(sess.run(step)))
