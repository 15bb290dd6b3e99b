"""Scalar, histogram and hand-made summaries go to an event file and are read back with their tags
and steps.
"""

import os

import tensorflow as tf

x = tf.placeholder(tf.float32, [None])
print(tf.summary.merge_all())
with tf.name_scope("train"):
    tf.summary.scalar("mean value", tf.reduce_mean(x))
    tf.summary.scalar("peak", tf.reduce_max(x))
    tf.summary.scalar("peak", tf.reduce_min(x))
tf.summary.histogram("x", x)
tf.summary.scalar("apart", 1.0, collections=["other"])
merged = tf.summary.merge_all()
with tf.Session() as sess:
    writer = tf.summary.FileWriter("logs", sess.graph)
    for step, values in [(0, [1, 2, 6]), (10, [-1, 0.5])]:
        writer.add_summary(sess.run(merged, {x: values}), step)
    writer.add_summary(tf.Summary(value=[tf.Summary.Value(tag="by hand", simple_value=0.25)]), 11)
    writer.close()

(name,) = os.listdir("logs")
print(name.startswith("events.out.tfevents."))
events = list(tf.train.summary_iterator(os.path.join("logs", name)))
print(events[0].file_version, any(event.graph_def for event in events))
for event in events:
    for value in event.summary.value:
        if value.HasField("histo"):
            h = value.histo
            print(event.step, value.tag, h.min, h.max, h.num, h.sum, h.sum_squares, sum(h.bucket))
        else:
            print(event.step, value.tag, value.simple_value)
