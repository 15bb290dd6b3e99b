"""tf.gradients itself: its arguments, sparse gradients, and overriding. Values are TensorFlow's."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf


def test_paths_add_up_unless_stopped():
    x = tf.constant(3.0)
    doubled = 2 * x
    y = doubled * x
    assert run(tf.gradients([y, x], [doubled, x])) == [3, 13]
    assert run(tf.gradients(y, [doubled, x], stop_gradients=doubled)) == [3, 6]
    assert run(tf.gradients(y, x, grad_ys=0.5, gate_gradients=True)) == [6]


@pytest.mark.parametrize("cut", [tf.stop_gradient, tf.floor, tf.zeros_like, tf.to_int32])
def test_unconnected_gradients(cut):
    x = tf.constant([1.5, 2.5])
    y = tf.to_float(cut(x))
    assert tf.gradients(y, x) == [None]
    assert_close(run(tf.gradients(y, x, unconnected_gradients="zero")[0]), [0, 0])


@pytest.mark.parametrize(
    "before, is_sparse",
    [
        (tf.identity, True),
        (tf.negative, True),
        (lambda t: tf.cast(t, tf.float64), True),
        (lambda t: tf.concat([tf.zeros([1, 2]), t], 0), True),
        (lambda t: tf.concat([t, t], 1), True),
        (lambda t: 2 * t, False),
    ],
)
def test_a_gathers_gradient_stays_sparse_through_some_ops(before, is_sparse):
    table = tf.constant(np.arange(6).reshape(3, 2), tf.float32)
    rows = before(table)
    (found,) = tf.gradients(tf.gather(rows, [2, 0, 2]) ** 2, table)
    (dense,) = tf.gradients(tf.stack([rows[2], rows[0], rows[2]]) ** 2, table)
    assert isinstance(found, tf.IndexedSlices) == is_sparse
    assert_close(*run([tf.convert_to_tensor(found), dense]))


def test_a_registered_gradient_overrides_within_its_block(graph):
    tf.RegisterGradient("TestReversal")(lambda op, grad: -grad)
    x = tf.constant(1.0)
    with graph.gradient_override_map({"Identity": "TestReversal", "Square": "Absent"}):
        flipped, broken = tf.identity(x), tf.square(x)
    assert run(tf.gradients(flipped, x) + tf.gradients(tf.identity(x), x)) == [-1, 1]
    with pytest.raises(LookupError, match="No gradient defined"):
        tf.gradients(broken, x)


def test_a_custom_gradient_can_be_differentiated_again():
    @tf.custom_gradient
    def square(x):
        return x * x, lambda grad: grad * x**3

    x = tf.constant(2.0)
    first = tf.gradients(square(x), x)
    assert run(first + tf.gradients(first, x)) == [8, 12]


def test_gradients_can_follow_their_ops_devices():
    x = tf.constant(1.0)
    with tf.device("/gpu:1"):
        y = tf.square(x)
    assert tf.gradients(y, x)[0].device == ""
    assert tf.gradients(y, x, colocate_gradients_with_ops=True)[0].device == y.device


def test_hessians():
    x = tf.constant([1.0, 2.0])
    assert_close(run(tf.hessians(x[0] * x[1] ** 2, x))[0], [[0, 4], [4, 2]])


def test_a_long_chain_needs_no_recursion():
    y = x = tf.constant(1.0)
    for _ in range(1500):
        y = -y
    assert run(tf.gradients(y, x)) == [1]


def test_a_tape_sees_only_what_it_watched_and_recorded():
    x, unwatched, v = tf.constant(2.0), tf.constant(5.0), tf.Variable(3.0)
    earlier = x * x
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * v * unwatched + earlier
    found = tape.gradient(y, {"x": x, "v": v, "unwatched": unwatched})
    assert found.pop("unwatched") is None and tape.watched_variables() == (v,)
    assert run(found) == {"x": 15, "v": 10}
    with pytest.raises(RuntimeError, match="only be called once"):
        tape.gradient(y, x)


def test_tapes_nest():
    x = tf.constant(2.0)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = x**3
        slope = inner.gradient(y, x)
    assert run([slope, outer.gradient(slope, x)]) == [12, 12]


def test_a_vectorized_map_gives_one_gradient_an_example():
    w = tf.constant(3.0)
    found = tf.vectorized_map(lambda x: (tf.gradients(w * w * x, w)[0], x > 1), tf.range(1.0, 3.0))
    assert [each.tolist() for each in run(found)] == [[6, 12], [False, True]]


def test_a_tapes_jacobians_stop_where_its_record_does():
    x, unwatched = tf.constant([[1.0, 2.0]]), tf.constant([[1.0, 1.0]])
    earlier = x * x
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = earlier * x * unwatched
    assert_close(run(tape.jacobian(y, x)), [[[[1, 0]], [[0, 4]]]])
    assert_close(run(tape.batch_jacobian(y, x)), [[[1, 0], [0, 4]]])
    assert tape.jacobian(y, unwatched) is None
    assert_close(run(tape.jacobian(y, unwatched, "zero")), np.zeros([1, 2, 1, 2]))
    assert_close(run(tape.batch_jacobian(y, unwatched)), np.zeros([1, 2, 2]))
