"""MonitoredTrainingSession calls its hooks in order, stops at the last step, saves, and resumes."""

import os

import tensorflow as tf


class Watch(tf.train.SessionRunHook):
    def begin(self):
        self.w = tf.trainable_variables()[0]
        print("begin")

    def after_create_session(self, session, coord):
        print("created", float(session.run(self.w)))

    def before_run(self, context):
        return tf.train.SessionRunArgs({"loss": tf.get_collection("loss")[0]})

    def after_run(self, context, values):
        print("  loss", float(values.results["loss"]))

    def end(self, session):
        print("end", int(session.run(tf.train.get_global_step())))


for last_step in [3, 5]:
    with tf.Graph().as_default():
        global_step = tf.train.get_or_create_global_step()
        loss = tf.square(tf.get_variable("w", initializer=4.0))
        tf.add_to_collection("loss", loss)
        with tf.control_dependencies([loss]):
            step = tf.train.GradientDescentOptimizer(0.25).minimize(loss, global_step)
        hooks = [tf.train.StopAtStepHook(last_step=last_step), Watch()]
        with tf.train.MonitoredTrainingSession(checkpoint_dir="run", hooks=hooks) as sess:
            try:
                tf.constant(0)
            except RuntimeError:
                print("graph is finalized")
            while not sess.should_stop():
                sess.run(step)
    print(
        [
            os.path.basename(p)
            for p in tf.train.get_checkpoint_state("run").all_model_checkpoint_paths
        ]
    )
