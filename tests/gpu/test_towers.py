"""Towers on several GPUs give the CPU's results, and run at the same time."""

import threading

import numpy as np
import pytest
from both_ways import check_compiled, session_in

import evergraph.v1 as tf
from evergraph.compiler.specialization import Specialization

rng = np.random.RandomState(0)


def towers(variables_on, recurrent=False):
    x, labels = tf.placeholder(tf.float32, [20, 3]), tf.placeholder(tf.int32, [20])
    with tf.device(variables_on):
        w = tf.Variable(rng.randn(3, 3).astype("float32"))
    optimizer, losses, gradients = tf.train.AdamOptimizer(0.1), [], []
    shares = zip(tf.split(tf.tanh(x * 2 + 1), 2), tf.split(labels, 2))
    for index, (rows, wanted) in enumerate(shares):
        with tf.device(f"/gpu:{index}"):
            if recurrent:
                rows = tf.scan(lambda state, row: tf.tanh(row + state * w[0]), rows)
            losses.append(tf.losses.sparse_softmax_cross_entropy(wanted, rows @ w))
            gradients.append(optimizer.compute_gradients(losses[-1], [w])[0][0])
    with tf.device(variables_on):
        train = optimizer.apply_gradients([(tf.add_n(gradients) / 2, w)])
    return [losses, train], {x: rng.randn(20, 3), labels: rng.randint(3, size=20)}


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("variables_on", ["/cpu:0", "/gpu:0"])
def test_towers_train(variables_on, recurrent):
    fetches, feed = towers(variables_on, recurrent)
    check_compiled(fetches, [feed] * 6)


@pytest.mark.parametrize("variables_on", ["/cpu:0", "/gpu:0"])
def test_each_tower_starts_before_the_other_ends(variables_on, two_gpus, monkeypatch):
    fetches, feed = towers(variables_on)
    meeting, met, run = threading.Barrier(2, timeout=20), [], Specialization.run

    def run_after_meeting(self, *arguments):
        schedule = getattr(self.code, "_schedule", None)
        if schedule and schedule.has_checks:  # Only the towers have labels to check.
            met.append(meeting.wait())
        return run(self, *arguments)

    with session_in("always") as session:
        session.run(tf.global_variables_initializer())
        monkeypatch.setattr(Specialization, "run", run_after_meeting)
        session.run(fetches, feed)
    assert sorted(met) == [0, 1]


@pytest.mark.parametrize("tower", [0, 1])
def test_an_error_in_either_tower_reaches_the_caller_and_changes_nothing(tower):
    fetches, feed = towers("/cpu:0")
    list(feed.values())[1][10 * tower] = 7
    with session_in("always") as session:
        session.run(tf.global_variables_initializer())
        before = session.run(tf.trainable_variables()[0])
        with pytest.raises(tf.errors.InvalidArgumentError, match="label"):
            session.run(fetches, feed)
        assert (session.run(tf.trainable_variables()[0]) == before).all()


def test_a_variable_on_the_cpu_is_updated_by_compiled_code_and_sent_once(
    cuda, counted, monkeypatch
):
    fetches, feed = towers("/cpu:0")
    kinds, run = set(), Specialization.run

    def noting(self, *arguments):
        kinds.add(type(self.code).__module__.split(".")[2])
        return run(self, *arguments)

    monkeypatch.setattr(Specialization, "run", noting)
    with session_in("always") as session:
        session.run(tf.global_variables_initializer())
        session.run(fetches, feed)
        assert counted(lambda: session.run(fetches, feed))["upload"] == len(feed) + 2
    assert kinds == {"cpu", "cuda"}
