import numpy as np
import pytest

import evergraph.v1 as tf


@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        ("ROC", [[1, 1], [0.5, 1], [0, 0.5], [0, 0]]),
        ("PR", [[1, 0.5], [1, 2 / 3], [0.5, 1], [0, 1]]),
    ],
)
def test_curve_points(curve, expected):
    points, update = tf.contrib.metrics.streaming_curve_points(
        [True, False, True, False], [0.9, 0.6, 0.4, 0.1], num_thresholds=4, curve=curve
    )
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        session.run(update)
        np.testing.assert_allclose(points.eval(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("slope", "times", "problem"),
    [
        (lambda y, t: y, [1.0, 0.0], "monotonic"),
        (lambda y, t: y * np.nan, [0.0, 1.0], "underflow|non-finite"),
        (lambda y, t: -1e6 * y, [0.0, 1.0], "max_num_steps"),
    ],
)
def test_an_equation_that_cannot_be_solved_is_an_error(slope, times, problem):
    with pytest.raises(tf.errors.InvalidArgumentError, match=problem):
        path = tf.contrib.integrate.odeint(
            slope, 1.0, times, 1e-6, 1e-9, "dopri5", {"max_num_steps": 9}
        )
        tf.Session().run(path)
