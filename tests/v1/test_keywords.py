"""Keywords and small names that differ between releases, or from the op behind them."""

import numpy as np
import pytest

import evergraph.v1 as tf


def test_a_scope_setting_is_given_by_its_own_name():
    with tf.variable_scope("a") as scope:
        scope.set_dtype(dtype=tf.float64)
        assert tf.get_variable("v", []).dtype.base_dtype == tf.float64


def test_two_names_for_one_argument_are_refused():
    with pytest.raises(TypeError, match="both 'x' and 'input_tensor'"):
        tf.keras.backend.sum(x=1, input_tensor=2)


def test_old_functions_and_keywords_compute():
    x, w = tf.ones([1, 2, 1]), tf.ones([2, 1, 1])
    spread = tf.contrib.nn.conv1d_transpose(value=x, filter=w, output_shape=[1, 4, 1], stride=2)
    summed = tf.nn.xw_plus_b_v1([[1.0, 2.0]], [[3.0], [4.0]], [5.0])
    drawn = tf.uniform_unit_scaling_initializer(full_shape=[300, 50])([3, 50])
    spread, summed, drawn = tf.Session().run([spread, summed, drawn])
    assert (spread.sum(), summed.item()) == (4, 16)
    assert 0.05 < np.abs(drawn).max() <= 0.1
    assert tf.make_ndarray(tensor=tf.make_tensor_proto(3)) == 3


def test_slices_know_their_consumers():
    slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([0]))
    negated = -slices
    assert slices.consumers() == [negated.op]


def test_a_benchmark_reports_its_runs(capsys):
    count, session = tf.Variable(0), tf.Session()
    session.run(count.initializer)
    report = tf.test.Benchmark().run_op_benchmark(
        session, count.assign_add(1), min_iters=3, name="a"
    )
    assert (report["iters"], session.run(count)) == (3, 5)
    assert "Benchmark.a" in capsys.readouterr().out
