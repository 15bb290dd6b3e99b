import time

import numpy as np
import pytest

import evergraph.v1 as tf


def drain(fetches):
    found = []
    with tf.train.MonitoredSession() as session:
        while not session.should_stop():
            found.append(session.run(fetches))
    return found


def listed(fetch):
    return [np.asarray(each).tolist() for each in drain(fetch)]


def counter(limit):
    return tf.train.range_input_producer(limit, num_epochs=1, shuffle=False).dequeue()


@pytest.mark.parametrize("smaller", [False, True])
def test_the_last_batch(smaller):
    batch = tf.train.batch([counter(5)], 2, allow_smaller_final_batch=smaller)
    assert batch.shape.as_list() == [None if smaller else 2]
    assert listed(batch) == [[0, 1], [2, 3], [4]][: 2 + smaller]


def test_dictionaries_padding_and_sparse_tensors():
    n = counter(3)
    sparse = tf.SparseTensor([[tf.to_int64(n)]], [n], [3])
    batch = tf.train.batch({"range": tf.range(n), "sparse": sparse}, 3, dynamic_pad=True)
    (found,) = drain(batch)
    assert found["range"].tolist() == [[0, 0], [0, 0], [0, 1]]
    assert found["sparse"].indices.tolist() == [[0, 0], [1, 1], [2, 2]]
    assert found["sparse"].dense_shape.tolist() == [3, 3]


def test_shapes_must_be_known():
    with pytest.raises(ValueError, match="All shapes must be fully defined"):
        tf.train.batch([tf.range(counter(3))], 2)


def test_shuffled_batches_hold_each_example_once_an_epoch():
    x, y = tf.train.slice_input_producer([np.arange(20), np.arange(20) * 2], num_epochs=2)
    batches = drain(tf.train.shuffle_batch([x, y], 5, 30, 10, num_threads=3))
    xs, ys = np.concatenate(batches, axis=1)
    assert (ys == 2 * xs).all()
    assert xs.tolist() != sorted(xs) == sorted(list(range(20)) * 2)


def test_joining_and_filtering():
    n = counter(6)
    kept = tf.train.maybe_batch([n], tf.equal(n % 2, 0), 3)
    joined = tf.train.batch_join([[counter(2)], [counter(2) + 10]], 4)
    rows = tf.train.limit_epochs(tf.range(4), 1)
    many = tf.train.maybe_batch([rows], rows > 1, 2, enqueue_many=True)
    (found,) = drain([kept, joined, many])
    assert [sorted(each) for each in found] == [[0, 2, 4], [0, 1, 10, 11], [2, 3]]


def test_names_of_queues_and_summaries():
    names = tf.train.string_input_producer(["a"], num_epochs=1)
    batch = tf.train.shuffle_batch([names.dequeue()], 2, 10, 4)
    assert (names.name, batch.name) == ("input_producer", "shuffle_batch:0")
    assert [v.name for v in tf.local_variables()] == ["input_producer/limit_epochs/epochs:0"]
    assert [each.op.name for each in tf.get_collection("summaries")] == [
        "input_producer/fraction_of_32_full",
        "shuffle_batch/fraction_over_4_of_6_full",
    ]
    with pytest.raises(ValueError, match="non-null input tensor"):
        tf.train.string_input_producer([])


def test_buckets_by_length():
    n = counter(8)
    _, (rows,) = tf.contrib.training.bucket_by_sequence_length(
        n, [tf.range(n)], 2, [4], dynamic_pad=True
    )
    assert sorted(each.shape for each in drain(rows)) == [(2, 1), (2, 3), (2, 5), (2, 7)]


def test_a_runner_that_fails_stops_the_others_and_is_reported():
    batch = tf.train.batch([tf.check_numerics(tf.log(tf.random_uniform([]) - 2), "bad")], 2)
    coord = tf.train.Coordinator()
    with tf.Session() as session:
        threads = tf.train.start_queue_runners(session, coord)
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(batch)
        with pytest.raises(tf.errors.InvalidArgumentError, match="bad"):
            coord.join(threads)


def test_a_coordinator_keeps_the_first_failure_and_forgives_the_end_of_input():
    coord = tf.train.Coordinator()
    with coord.stop_on_exception():
        raise tf.errors.OutOfRangeError(None, None, "done")
    assert coord.should_stop()
    coord.join()
    coord.clear_stop()
    assert not coord.wait_for_stop(0.001)
    coord.request_stop(KeyError("first"))
    coord.request_stop(ValueError("second"))
    with pytest.raises(KeyError):
        coord.join()


def test_a_thread_that_will_not_stop_is_named():
    coord, entered, release = (tf.train.Coordinator() for _ in range(3))
    tf.train.LooperThread.loop(
        coord, None, lambda: (entered.request_stop(), release.wait_for_stop())
    )
    entered.wait_for_stop()
    coord.request_stop()
    with pytest.raises(RuntimeError, match="threads still running"):
        coord.join(stop_grace_period_secs=0.01)
    release.request_stop()


def test_a_looper_calls_until_stopped():
    coord, calls = tf.train.Coordinator(), []

    def call(label):
        calls.append(label)
        time.sleep(0)
        if len(calls) == 3:
            coord.request_stop()

    tf.train.LooperThread.loop(coord, 0.001, call, ["x"])
    coord.join()
    assert calls == ["x"] * 3
