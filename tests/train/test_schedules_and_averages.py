import math

import pytest
from checks import assert_close, run

import evergraph.v1 as tf

train = tf.train


@pytest.mark.parametrize(
    ("schedule", "arguments", "at_15"),
    [
        (train.exponential_decay, (10, 0.5), 0.5**1.5),
        (train.exponential_decay, (10, 0.5, True), 0.5),
        (train.natural_exp_decay, (10, 0.5), math.exp(-0.75)),
        (train.inverse_time_decay, (10, 0.5), 1 / 1.75),
        (train.polynomial_decay, (10, 0.2), 0.1),
        (train.polynomial_decay, (10, 0.2, 2.0, True), 0.15625),
        (train.cosine_decay, (30, 0.2), 0.6),
        (train.cosine_decay_restarts, (10, 1.0, 0.5), 0.25),
        (train.cosine_decay_restarts, (7.5, 2.0, 0.5), 0.25),
        (train.linear_cosine_decay, (30,), 0.251),
        (train.noisy_linear_cosine_decay, (30, 0.0), 0.251),
    ],
)
def test_schedules(schedule, arguments, at_15):
    assert_close(run(schedule(2.0, tf.Variable(15), *arguments)), 2 * at_15)


def test_piecewise_constant_includes_each_boundary_in_the_piece_before():
    step = tf.placeholder(tf.int64, [])
    rate = train.piecewise_constant(step, [10, 20], [3.0, 2.0, 1.0])
    assert [run(rate, {step: n}) for n in (10, 11, 20, 21)] == [3, 2, 2, 1]
    with pytest.raises(ValueError, match="1 less than"):
        train.piecewise_constant(step, [10], [1.0])


def test_averages_of_variables_and_tensors():
    w = tf.Variable(10.0, name="w")
    signal = w * 2
    plain = train.ExponentialMovingAverage(0.9)
    warm = train.ExponentialMovingAverage(0.9, num_updates=0, zero_debias=True, name="warm")
    updates = [each.apply([w, signal]) for each in (plain, warm)]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(w.assign(20))
        session.run(updates)
        averages = [each.average(x) for each in (plain, warm) for x in (w, signal)]
        assert_close(session.run(averages), [11, 4, 19, 40])
    assert plain.variables_to_restore()["w/ExponentialMovingAverage"] is w


def test_the_global_step_is_found_by_collection_or_by_name():
    assert train.get_global_step() is None
    step = train.get_or_create_global_step()
    assert train.get_or_create_global_step() is step and not step.trainable
    with tf.Graph().as_default():
        tf.Variable(0.0, name="global_step")
        with pytest.raises(TypeError, match="does not have integer type"):
            train.get_global_step()
