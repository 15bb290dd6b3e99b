"""Simplifying a program, running steps on arrays, and unrolling change no result or error."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph.runtime.planner import plan
from evergraph.runtime.program import Kind
from evergraph.runtime.simplifying import simplified


def kernels_left(fetches, feeds):
    steps = simplified(plan(fetches, [], feeds)).steps
    return sorted(step.op.type for step in steps if step.kind is Kind.KERNEL)


def test_equal_work_is_done_once():
    words = tf.placeholder(tf.string, [None])
    distinct = [tf.unique(tf.strings.to_hash_bucket_fast(tf.identity(words), 9)) for _ in "ab"]
    fetches = [distinct[0].y + 1, distinct[1].y + 1, distinct[1].idx]
    assert kernels_left(fetches, [words]) == ["AddV2", "StringToHashBucketFast", "Unique"]
    first, second, places = run(fetches, {words: ["a", "b", "a"]})
    assert first.tolist() == second.tolist() and places.tolist() == [0, 1, 0]


def test_work_that_only_looks_alike_is_kept_apart():
    x = tf.placeholder(tf.float32, [])
    draws = [tf.random_uniform([]) for _ in "ab"]
    values = run([x / 0.0, x / -0.0, tf.as_string(x, 1), tf.as_string(x, 2), *draws], {x: 1})
    assert values[:4] == [np.inf, -np.inf, b"1.0", b"1.00"] and values[4] != values[5]


def test_a_write_still_waits_for_the_check_before_a_dropped_identity():
    x, total = tf.placeholder(tf.float32, []), tf.Variable(0.0)
    with tf.control_dependencies([tf.assert_positive(x)]):
        checked = tf.identity(x)
    with tf.Session() as session:
        session.run(total.initializer)
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run([x * 2 + 1, total.assign_add(checked * 2 + 1)], {x: -1})
        assert session.run(total) == 0


def test_a_program_run_often_gives_the_same_results_and_errors():
    places = tf.placeholder(tf.int32, [None])
    with tf.control_dependencies([tf.assert_less(places, 2)]):
        words = tf.gather([b"a", b"b"], places, name="words")
    fetches = [words, tf.unique(places).y, tf.constant(3), places]
    with tf.Session() as session:
        for _ in range(150):
            found = [each.tolist() for each in session.run(fetches, {places: [1, 1, 0]})]
            assert found == [[b"b", b"b", b"a"], [1, 0], 3, [1, 1, 0]]
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"indices\[0\] = -1") as caught:
            session.run(fetches, {places: [-1]})
    assert caught.value.op is words.op


def test_sparse_columns_train_as_their_dense_sums_do():
    words = tf.placeholder(tf.string, [None, 2])
    column = tf.feature_column.categorical_column_with_hash_bucket("words", 7)
    total = tf.feature_column.linear_model({"words": words}, [column])
    train = tf.train.AdagradOptimizer(0.5, 1).minimize(tf.reduce_sum(total))
    fed = np.array([[b"a", b"b"], [b"", b""], [b"a", b""]], object)
    counts = np.bincount(run(tf.strings.to_hash_bucket_fast([b"a", b"b", b"a"], 7)), minlength=7)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(120):
            session.run(train, {words: fed})
        wanted = sum(-0.5 * counts / np.sqrt(1 + n * counts**2) for n in range(1, 121))
        assert_close(session.run(tf.trainable_variables()[0])[:, 0], wanted)
