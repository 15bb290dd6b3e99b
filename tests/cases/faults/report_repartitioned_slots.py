# reference: none
"""An optimizer built inside a partitioned scope saves each part's slot under its own garbled key.

The checkpoint then looks damaged to a program with another number of parts.
"""

import tensorflow as tf

for parts in (3, 2):
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope("rank", partitioner=tf.fixed_size_partitioner(parts)):
            tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(tf.get_variable("table", [7, 1])))
        if parts == 3:
            session.run(tf.global_variables_initializer())
            tf.train.Saver().save(session, "./model")
            continue
        try:
            tf.train.Saver().restore(session, "./model")
            print("runs or says why not:", True)
        except tf.errors.InvalidArgumentError as error:
            print("runs or says why not:", "scope" in error.message or "optimizer" in error.message)
