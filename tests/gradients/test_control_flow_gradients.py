import numpy as np
import pytest
from checks import assert_close, check_gradients, run

import evergraph.v1 as tf
from evergraph.gradients import batch_jacobian, compute_gradient_error, jacobian
from evergraph.variables.functions import Defun

RNG = np.random.RandomState(0)
X, W = 0.5 * RNG.randn(3, 2), 0.5 * RNG.randn(2, 2)


def repeat(count, step, start, **options):
    return tf.while_loop(
        lambda i, _: i < count, lambda i, x: (i + 1, step(i, x)), [0, start], **options
    )[1]


def branch(x, w):
    first = tf.cond(x[0, 0] > 0, lambda: tf.tanh(x @ w), lambda: x * x)
    return first + tf.cond(x[0, 0] < 0, lambda: tf.exp(x), lambda: tf.sin(first))


def loop(x, w):
    return repeat(3, lambda i, state: tf.tanh(state @ tf.transpose(w) + x), x)


def no_iterations(x, w):
    return repeat(0, lambda i, state: state @ w, x * x)


def branch_in_loop(x, w):
    return repeat(3, lambda i, s: tf.cond(i > 0, lambda: tf.tanh(s @ w), lambda: s * x), x)


def loop_in_branch(x, w):
    return tf.cond(x[0, 0] > 0, lambda: loop(x, w), lambda: x)


def loop_in_loop(x, w):
    return repeat(3, lambda i, outer: repeat(i, lambda j, s: tf.sin(s @ w) * outer, outer), x)


def growing(x, w):
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 2])]
    return repeat(2, lambda i, s: tf.concat([s, tf.sin(s @ w)], 0), x, shape_invariants=shapes)


def scanned(x, w):
    return tf.scan(lambda total, row: tf.tanh(total * w[0] + row), x, reverse=True)


def mapped_twice(x, w):
    return tf.map_fn(lambda row: tf.map_fn(lambda item: item * item * w[0, 1], row), x)


def reading_back(x, w):
    array = tf.TensorArray(x.dtype, 0, dynamic_size=True, clear_after_read=False).write(0, x)
    return repeat(2, lambda i, a: a.write(i + 1, a.read(i) @ w * a.read(0)), array).concat()


def rearranged(x, w):
    rows = tf.TensorArray(x.dtype, 4).scatter([2, 0, 3], x).gather([0, 2, 2, 1])
    return tf.TensorArray(x.dtype, 2).split(rows, [1, 3]).read(1) @ w


def looked_up(x, w):
    return repeat(3, lambda i, s: tf.sin(s) * tf.gather(x, [i, 0]), w)


@pytest.mark.parametrize(
    "function",
    [
        branch, loop, no_iterations, branch_in_loop, loop_in_branch, loop_in_loop, growing,
        scanned, mapped_twice, reading_back, rearranged, looked_up,
    ],
)  # fmt: skip
def test_to_second_order(function):
    check_gradients(function, X, W)


def test_third_order():
    check_gradients(branch_in_loop, X, W, order=3)


def test_lookups_in_a_loop_and_a_branch_stay_sparse():
    table, count = tf.Variable(X), tf.placeholder(tf.int32, [])
    zero = tf.zeros([], tf.float64)

    def step(i, total):
        return total + tf.cond(i > 0, lambda: tf.reduce_sum(tf.gather(table, [i])), lambda: zero)

    (grad,) = tf.gradients(repeat(count, step, zero), table)
    assert sorted(run(grad, {count: 3}).indices) == [1, 2]
    assert run(grad, {count: 0}).values.shape == (0, 2)


def test_a_loop_keeps_only_what_varies_and_only_shapes_where_those_do():
    x, w = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.float32, [2])
    tf.gradients(repeat(3, lambda i, s: tf.reshape(s, [-1, 2]) * tf.exp(2 * w), x), x)
    pushes = [op for op in x.graph.get_operations() if op.type == "TensorListPushBack"]
    assert pushes and {op.inputs[1].op.type for op in pushes} == {"Shape"}


def test_unconnected_and_stopped():
    a, b, c = (tf.constant(1.0) for _ in range(3))
    ys = tf.while_loop(
        lambda p, q: p < 9, lambda p, q: (p * 2 + tf.stop_gradient(c), q * 2), [a, b]
    )
    assert [grad is None for grad in tf.gradients(ys[0], [a, b, c])] == [False, True, True]
    assert tf.gradients(repeat(2, lambda i, s: s * a, b, back_prop=False), [a, b]) == [None, None]


def test_the_gradient_sees_the_same_random_numbers():
    x = tf.constant(1.0)
    y = repeat(4, lambda i, s: s * tf.random_uniform([], 1, 2), x)
    assert_close(*run([y, tf.gradients(y, x)[0]]))


def test_custom_gradient_in_a_loop_and_with_variables():
    v = tf.Variable(3.0, use_resource=True)

    @tf.custom_gradient
    def scaled(x):
        return x * v, lambda dy, variables: (dy * x, [7 * dy])

    x = tf.constant(2.0)
    assert run(tf.gradients(repeat(2, lambda i, s: scaled(s), x), [x, v])) == [12, 49]


def test_defun():
    @Defun(tf.float32, python_grad_func=lambda op, grad: grad * op.outputs[0])
    def shifted(x):
        return x + tf.get_variable("shift", initializer=1.0)

    x = tf.constant(2.0)
    assert run(tf.gradients(shifted(shifted(x)), x)) == [12]
    assert len(tf.global_variables()) == 1


def test_matrices_of_derivatives():
    x = tf.constant(X)
    (hessian,) = tf.hessians(tf.reduce_sum(repeat(2, lambda i, s: s * x, x)), x)
    assert_close(run(hessian).reshape(6, 6), np.diag(6 * X.ravel()))
    assert_close(run(batch_jacobian(x @ W, x)), [W.T] * 3)
    assert jacobian(x, [tf.constant(1.0)]) == [None]


def test_the_gradient_checker_tells_right_from_wrong():
    x = tf.placeholder(tf.float64, [2])
    with tf.Session():
        assert compute_gradient_error(x, [2], tf.sin(x), [2]) < 1e-6
        assert compute_gradient_error(x, [2], x + tf.stop_gradient(x), [2]) == pytest.approx(1)


@pytest.mark.parametrize("taken", [True, False])
def test_branches_of_different_shapes(taken):
    flag = tf.placeholder_with_default(taken, ())
    check_gradients(lambda x: tf.cond(flag, lambda: x * x, lambda: tf.transpose(x)), np.eye(2, 3))


@pytest.mark.parametrize("taken", [(True, True), (True, False), (False, True)])
def test_a_custom_second_gradient_uses_its_branchs_tensors(taken):
    @tf.custom_gradient
    def leaky(x):
        y = tf.maximum(x, x / 5)

        def scaled(grad):
            return tf.where(y >= 0, grad, grad / 5)

        return y, tf.custom_gradient(lambda grad: (scaled(grad), scaled))

    outer, inner = (tf.placeholder_with_default(each, ()) for each in taken)

    def nested(x):
        return tf.cond(outer, lambda: tf.cond(inner, lambda: leaky(x) * x, lambda: x), lambda: -x)

    check_gradients(nested, [1.0, -2.0])


def test_a_value_of_open_shape_that_every_turn_makes_afresh():
    def attend(memory, kernel):
        memory = tf.placeholder_with_default(memory, [None, None, 3])

        def body(turn, total):
            return turn + 1, tf.tanh(total + tf.reduce_sum(tf.tensordot(memory, kernel, 1)))

        return tf.while_loop(lambda turn, _: turn < 3, body, [0, np.float64(0)])[1]

    check_gradients(attend, np.linspace(-1, 1, 12).reshape(2, 2, 3), np.eye(3, 2) / 4)
