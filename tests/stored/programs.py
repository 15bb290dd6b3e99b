"""The programs behind the files in `format_1/`, which commit 4d8e8a3 wrote by running this file.

Those files never change. A new format gets a folder of its own beside them.
"""

import glob
import os

import numpy as np
import torch

import evergraph
import evergraph.v1 as tf

X = np.float32([[1, 2, 3], [-1, 0, 2]])


def network():
    x = tf.placeholder(tf.float32, [None, 3], "x")
    hidden = tf.layers.batch_normalization(tf.layers.dense(x, 4, tf.tanh))
    sequence = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), hidden[..., None], dtype=tf.float32)[1]
    y = tf.identity(tf.cond(x[0, 0] > 0, lambda: sequence, lambda: -sequence), "y")
    tf.train.AdamOptimizer(0.1).minimize(tf.nn.l2_loss(y - 1), name="train")
    return x, y


def other_state():
    parts = tf.get_variable("parts", [5, 2], partitioner=tf.fixed_size_partitioner(2))
    table = tf.contrib.lookup.MutableHashTable(tf.string, tf.int64, -1, name="table")
    return parts, tf.Variable(["é", ""], name="words"), table


def pipeline():
    numbers = tf.data.Dataset.range(40).shuffle(10).map(lambda x: 2 * x).batch(4).prefetch(1)
    iterator = numbers.make_initializable_iterator()
    saveable = tf.data.experimental.make_saveable_from_iterator(iterator)
    return iterator, iterator.get_next(), tf.train.Saver([saveable])


def keras_model():
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [layers.Dense(4, "tanh", input_dim=3), layers.BatchNormalization(), layers.Dense(1)]
    )
    model.compile("adam", "mse")
    return model


def write():
    found = {}
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x, y = network()
        session.run(tf.global_variables_initializer())
        session.run("train", {x: X})
        found["y"] = session.run(y, {x: X})
        tf.train.Saver(save_relative_paths=True).save(session, "v2/model", 1)
        tf.train.Saver(write_version=1).save(session, "v1/model", None, None, "meta", False, False)
        frozen = tf.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        tf.train.write_graph(frozen, ".", "frozen.pb", as_text=False)
        tf.train.write_graph(frozen, ".", "frozen.pbtxt")
        torch.save(evergraph.to_torch(x, y, session).state_dict(), "state_dict.pt")
        session.run("train", {x: X})
        found["trained y"] = session.run(y, {x: X})
        tf.saved_model.simple_save(session, "saved_model", {"x": x}, {"y": y})
    with tf.Graph().as_default(), tf.Session() as session:
        parts, _, table = other_state()
        session.run([tf.global_variables_initializer(), table.insert(["a"], np.int64([7]))])
        found["parts"] = session.run(tf.convert_to_tensor(parts))
        tf.train.Saver(sharded=True).save(session, "other/model", None, None, "meta", False, False)
    with tf.Graph().as_default(), tf.Session() as session:
        iterator, batch, saver = pipeline()
        session.run(iterator.initializer)
        [session.run(batch) for _ in range(3)]
        saver.save(session, "iterator/model", None, None, "meta", False, False)
        found["batches"] = [session.run(batch) for _ in range(7)]
        with tf.summary.FileWriter("events") as writer:
            merged = tf.summary.merge(
                [tf.summary.scalar("loss", 0.5), tf.summary.histogram("x", X)]
            )
            writer.add_summary(session.run(merged), 3)
        os.renames(glob.glob("events/*")[0], "events.out.tfevents.0")
    for compression in ("", "GZIP"):
        with tf.io.TFRecordWriter(f"examples{compression}.tfrecord", compression) as writer:
            features = {"feature": {"n": {"int64_list": {"value": [1, -2]}}}}
            writer.write(tf.train.Example(features=features).SerializeToString())
    with tf.Graph().as_default():
        (model := keras_model()).train_on_batch(X, X[:, :1])
        model.save("keras.h5")
        model.save_weights("keras_weights.h5")
        model.save_weights("keras/weights")
        found["keras y"] = model.predict(X)
        model.train_on_batch(X, X[:, :1])
        found["trained keras y"] = model.predict(X)
    np.savez("expected.npz", **found)


if __name__ == "__main__":
    write()
