"""A checkpoint is matched by name: a dictionary renames, and a missing name or another shape is
refused.
"""

import numpy as np
import tensorflow as tf

with tf.Graph().as_default(), tf.Session() as sess:
    with tf.variable_scope("old"):
        tf.get_variable("w", initializer=[[1.0, 2.0], [3.0, 4.0]])
        tf.get_variable("count", initializer=np.int64(7))
    sess.run(tf.global_variables_initializer())
    path = tf.train.Saver().save(sess, "./model")

reader = tf.train.NewCheckpointReader(path)
print(sorted(reader.get_variable_to_shape_map().items()), reader.has_tensor("w"))
print(reader.get_tensor("old/w").tolist(), reader.get_tensor("old/count").dtype.name)
print(tf.train.list_variables(path))

with tf.Graph().as_default(), tf.Session() as sess:
    w = tf.get_variable("new/w", [2, 2])
    flat = tf.get_variable("new/flat", [4])
    tf.train.Saver({"old/w": w}).restore(sess, path)
    print(sess.run(w).tolist(), sess.run(tf.report_uninitialized_variables()).tolist())
    for name, saver in [
        ("missing name", tf.train.Saver([w])),
        ("other shape", tf.train.Saver({"old/w": flat})),
    ]:
        try:
            saver.restore(sess, path)
        except tf.errors.OpError as error:
            print(name, type(error).__name__)
    tf.train.Saver({"old/w": flat}, reshape=True).restore(sess, path)
    print(sess.run(flat).tolist())

with tf.Graph().as_default():
    try:
        tf.train.Saver()
    except ValueError:
        print("nothing to save: ValueError")
