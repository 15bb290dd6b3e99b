"""Examples written to a TFRecord file come back as protos and through parse_example, dense, sparse
and defaulted.
"""

import os

import tensorflow as tf


def example(label, tokens, weight=None):
    feature = {
        "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
        "tokens": tf.train.Feature(bytes_list=tf.train.BytesList(value=tokens)),
    }
    if weight:
        feature["weight"] = tf.train.Feature(float_list=tf.train.FloatList(value=weight))
    return tf.train.Example(features=tf.train.Features(feature=feature))


with tf.python_io.TFRecordWriter("data.tfrecord") as writer:
    for item in [example(-3, [b"a", b"\x00b"], [0.5, 2]), example(2**40, []), example(1, [b"c"])]:
        writer.write(item.SerializeToString())
records = list(tf.python_io.tf_record_iterator("data.tfrecord"))
print(os.path.getsize("data.tfrecord"), [len(record) for record in records])
first = tf.train.Example.FromString(records[0]).features.feature
print(sorted(first), list(first["weight"].float_list.value), first["label"].WhichOneof("kind"))

parsed = tf.parse_example(
    records,
    {
        "label": tf.FixedLenFeature([], tf.int64),
        "weight": tf.FixedLenFeature([2], tf.float32, default_value=[1.0, 1.0]),
        "tokens": tf.VarLenFeature(tf.string),
    },
)
with tf.Session() as sess:
    found = sess.run(parsed)
    print(found["label"].tolist(), found["weight"].tolist())
    print([part.tolist() for part in found["tokens"]])
    for name, shape, dtype in [
        ("absent", [], tf.int64),
        ("weight", [3], tf.float32),
        ("label", [], tf.float32),
    ]:
        try:
            sess.run(tf.parse_single_example(records[0], {name: tf.FixedLenFeature(shape, dtype)}))
        except tf.errors.InvalidArgumentError:
            print(name, "InvalidArgumentError")
