"""A function that runs once for a batch must give what it gives for each element."""

import numpy as np
import pytest
from pipelines import elements, example

import evergraph.v1 as tf
from evergraph.ops.datasets import vectorizing

FEATURES = {
    "ids": tf.FixedLenFeature([2, 2], tf.int64),
    "raw": tf.FixedLenFeature([], tf.string),
    "text": tf.FixedLenFeature([], tf.string),
    "absent": tf.FixedLenFeature([2], tf.float32, [1.0, 2.0]),
}
RECORDS = [
    example(ids=[n, -n, 2**40 + n, 300], raw=[bytes(range(n, n + 6))], text=[b"%d,x" % n])
    for n in range(7)
]
FUNCTIONS = {
    "parse": lambda e: e,
    "image": lambda e: (
        tf.cast(tf.transpose(tf.reshape(tf.decode_raw(e["raw"], tf.uint8), [2, -1])), tf.float32)
        / 4
        - 0.5
    ),
    "broadcast": lambda e: e["ids"][0, 0] * tf.constant([[1], [2]], tf.int64) + e["ids"][1],
    "csv": lambda e: tf.decode_csv(e["text"], [[0], [""]]),
    "join": lambda e: tf.concat([tf.stack(tf.unstack(e["ids"]), 1)[::-1], e["ids"]], 0),
    "choose": lambda e: tf.where(e["ids"][:, 0] > 2, e["ids"], -e["ids"]),
    "count": lambda e: (
        tf.reduce_sum(e["ids"]),
        tf.shape(e["ids"]),
        tf.one_hot(e["ids"][0], 3),
        "a",
    ),
    "look up": lambda e: tf.contrib.lookup.index_table_from_tensor(["2,x"]).lookup(e["text"]),
}


@pytest.fixture
def batches_run(monkeypatch):
    finished, run = [], vectorizing._Batchwise.__call__
    monkeypatch.setattr(
        vectorizing._Batchwise, "__call__", lambda *args: (run(*args), finished.append(1))[0]
    )
    return finished


@pytest.mark.parametrize("name", FUNCTIONS)
def test_same_results(name, batches_run):
    records = tf.data.Dataset.from_tensor_slices(RECORDS)
    mapped = records.map(lambda r: FUNCTIONS[name](tf.parse_single_example(r, FEATURES)), 2)
    one_by_one = elements(mapped.filter(lambda *_: True).shuffle(5, 1).batch(3))
    assert not batches_run
    assert elements(mapped.shuffle(5, 1).batch(3)) == one_by_one
    assert len(batches_run) == 3


def test_inputs_of_different_shapes_are_mapped_one_by_one():
    lengths = tf.data.Dataset.range(4).map(tf.range).map(tf.reduce_sum)
    assert elements(lengths.batch(2)) == [[0, 0], [1, 3]]


def test_a_bad_element_fails_only_its_batch():
    texts = tf.data.Dataset.from_tensor_slices(["1", "x", "3", "4"])
    found = elements(texts.map(tf.string_to_number).batch(2))
    assert found == [tf.errors.InvalidArgumentError, [3, 4]]


def test_random_ops_draw_for_each_element():
    (batch,) = elements(tf.data.Dataset.range(9).map(lambda _: tf.random_uniform([])).batch(9))
    assert len(np.unique(batch)) > 1
