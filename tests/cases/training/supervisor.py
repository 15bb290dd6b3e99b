"""A Supervisor initializes and calls init_fn on a fresh folder, and restores without either on a
used one.
"""

import os

import tensorflow as tf


def run(steps):
    with tf.Graph().as_default() as graph:
        global_step = tf.Variable(0, name="global_step", trainable=False)
        w = tf.Variable(1.0, name="w")
        seen = tf.Variable(
            0, name="seen", trainable=False, collections=[tf.GraphKeys.LOCAL_VARIABLES]
        )
        step = [
            tf.train.GradientDescentOptimizer(0.1).minimize(w * w, global_step),
            seen.assign_add(1),
        ]
        warm_start = w.assign(8.0)

        def init_fn(sess):
            print("init_fn", float(sess.run(warm_start)))

        supervisor = tf.train.Supervisor(
            logdir="logs", init_fn=init_fn, save_model_secs=0, summary_op=None
        )
        print(
            graph.finalized, supervisor.is_chief, supervisor.global_step.name, supervisor.save_path
        )
        with supervisor.managed_session() as sess:
            for _ in range(steps):
                sess.run(step)
            print(supervisor.should_stop(), [v.tolist() for v in sess.run([global_step, seen, w])])
            print(supervisor.saver.save(sess, supervisor.save_path, global_step))
        print(supervisor.should_stop())


run(3)
run(2)
print(os.path.exists("logs/graph.pbtxt"))
