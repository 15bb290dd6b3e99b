"""With num_epochs and no local initializer the pipeline looks empty at once; join then tells the
real cause.
"""

import tensorflow as tf

for name in ["a.txt", "b.txt"]:
    with tf.gfile.Open(name, "w") as file:
        file.write("text of " + name)

for initializer in [tf.global_variables_initializer, tf.local_variables_initializer]:
    with tf.Graph().as_default(), tf.Session() as sess:
        files = tf.train.string_input_producer(
            sorted(tf.gfile.Glob("./*.txt")), num_epochs=2, shuffle=False
        )
        batch = tf.train.batch([tf.WholeFileReader().read(files)[1]], 3)
        print(len(tf.global_variables()), len(tf.local_variables()))
        sess.run(initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(coord=coordinator)
        try:
            while True:
                print(sess.run(batch).tolist())
        except tf.errors.OutOfRangeError:
            print("OutOfRangeError")
        coordinator.request_stop()
        try:
            coordinator.join(threads)
            print("joined")
        except tf.errors.FailedPreconditionError:
            print("FailedPreconditionError")
