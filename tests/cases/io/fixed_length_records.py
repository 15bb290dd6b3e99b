"""The CIFAR way: FixedLengthRecordReader, decode_raw and train.batch, for two epochs with a smaller
last batch.
"""

import tensorflow as tf

for name, labels in [("a.bin", [0, 1, 2]), ("b.bin", [3, 4])]:
    with open(name, "wb") as file:
        file.write(b"HD" + b"".join(bytes([n] + [50 * n + i for i in range(4)]) for n in labels))

files = tf.train.string_input_producer(["a.bin", "b.bin"], num_epochs=2, shuffle=False)
key, record = tf.FixedLengthRecordReader(record_bytes=5, header_bytes=2).read(files)
raw = tf.decode_raw(record, tf.uint8)
label = tf.cast(raw[0], tf.int32)
image = tf.transpose(tf.reshape(raw[1:], [2, 2]))
batch = tf.train.batch([key, label, image], 4, allow_smaller_final_batch=True)
print([t.shape.as_list() for t in batch], len(tf.get_collection(tf.GraphKeys.QUEUE_RUNNERS)))
with tf.Session() as sess:
    sess.run(tf.local_variables_initializer())
    coordinator = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(sess, coordinator)
    try:
        while True:
            keys, labels, images = sess.run(batch)
            print(keys.tolist(), labels.tolist(), images.dtype.name, images[-1].tolist())
    except tf.errors.OutOfRangeError:
        print("done")
    coordinator.request_stop()
    coordinator.join(threads)
