"""What most op tests need: run, compare with an oracle, check gradients."""

import numpy as np

import evergraph.v1 as tf
from evergraph.base import nest


def run(fetches, feed=None):
    """The fetches' values, in a new session with all variables initialized."""
    with tf.Session() as session:
        keys = tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES
        session.run([v.initializer for key in keys for v in tf.get_collection(key)])
        return session.run(fetches, feed)


def assert_close(actual, expected, rtol=1e-5, atol=1e-6):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)
    else:
        assert actual.tolist() == expected.tolist()


def check_value(function, inputs, expected, **tolerances):
    """`function(*inputs)` gives `expected`, with the inputs' shapes known and with sizes open."""
    inputs = [np.asarray(each) for each in inputs]
    for known in (True, False):
        holders = [tf.placeholder(x.dtype, x.shape if known else [None] * x.ndim) for x in inputs]
        outputs = function(*holders)
        values = run(outputs, dict(zip(holders, inputs)))
        wanted = nest.flatten_up_to(outputs, expected, check_types=False)
        for output, value, want in zip(nest.flatten(outputs), nest.flatten(values), wanted):
            assert_close(value, want, **tolerances)
            assert output.shape.is_compatible_with(np.shape(value))
            if output.dtype != tf.string:
                assert value.dtype == output.dtype.as_numpy_dtype


def check_gradients(function, *inputs, order=2, step=1e-6, tolerance=1e-5):
    """Gradients up to `order` match central differences along random directions, in float64."""
    rng = np.random.RandomState(0)
    inputs = [np.asarray(each, np.float64) for each in inputs]
    holders = [tf.placeholder(tf.float64, each.shape) for each in inputs]
    feed = dict(zip(holders, inputs))
    outputs = nest.flatten(function(*holders))
    for _ in range(order):
        weights = [rng.randn(*np.shape(value)) for value in run(outputs, feed)]
        # Squaring makes the incoming gradient depend on the inputs, which exercises the next order.
        total = tf.add_n([tf.reduce_sum((y + y * y) * w) for y, w in zip(outputs, weights)])
        found = tf.gradients(total, holders, unconnected_gradients="zero")
        outputs = [tf.convert_to_tensor(each) for each in found]
        for holder, x, gradient in zip(holders, inputs, run(outputs, feed)):
            direction = rng.randn(*x.shape)
            up, down = (run(total, feed | {holder: x + s * direction}) for s in (step, -step))
            assert gradient.shape == x.shape
            assert_close(
                (gradient * direction).sum(), (up - down) / (2 * step), tolerance, tolerance
            )
