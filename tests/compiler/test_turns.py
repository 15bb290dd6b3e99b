"""Loops that are compiled one turn at a time match the ordinary kernels."""

import threading

import numpy as np
import pytest
from both_ways import check_compiled, native_runs, session_in

import evergraph.v1 as tf
from evergraph.compiler import region
from evergraph.compiler.turns import turn_by_turn

rng = np.random.RandomState(0)


@pytest.fixture(autouse=True)
def no_unrolling(monkeypatch):
    class Impatient(region.Tracer):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._steps_left = 0

    monkeypatch.setattr(region, "Tracer", Impatient)


@pytest.fixture
def loops(monkeypatch):
    """Every loop that has been run turn by turn."""
    seen, original = set(), turn_by_turn.TurnByTurn.__call__

    def watched(self, *inputs):
        seen.add(self)
        return original(self, *inputs)

    monkeypatch.setattr(turn_by_turn.TurnByTurn, "__call__", watched)
    return seen


def assert_mostly_native(loops):
    assert loops
    for each in loops:
        assert each._replacement is None
        assert each._native_turns > each._plain_turns


def sequences(x, lengths):
    return [
        {x: rng.randn(batch, steps, 4), lengths: [steps, *rng.randint(steps + 1, size=batch - 1)]}
        for batch, steps in [(3, 9), (3, 70), (2, 1), (2, 12)]
    ]


def cell(kind=tf.nn.rnn_cell.GRUCell):
    tf.set_random_seed(1)
    return kind(5)


@pytest.mark.parametrize("kind", [tf.nn.rnn_cell.GRUCell, tf.nn.rnn_cell.LSTMCell])
def test_recurrent_network_of_any_length(loops, kind):
    x, lengths = tf.placeholder(tf.float32, [None, None, 4]), tf.placeholder(tf.int32, [None])
    dropped = tf.nn.rnn_cell.DropoutWrapper(cell(kind), output_keep_prob=0.7)
    outputs, _ = tf.nn.dynamic_rnn(dropped, x, lengths, dtype=tf.float32)
    loss = tf.reduce_mean(tf.square(outputs - 1))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    check_compiled([loss, train, tf.gradients(loss, x)], sequences(x, lengths))
    assert_mostly_native(loops)


def test_decoder_whose_last_turn_takes_another_branch(loops):
    x, lengths = tf.placeholder(tf.float32, [None, None, 4]), tf.placeholder(tf.int32, [None])
    seq2seq = tf.contrib.seq2seq
    attending = seq2seq.AttentionWrapper(cell(), seq2seq.LuongAttention(5, x))
    start = attending.zero_state(tf.shape(x)[0], tf.float32)
    decoder = seq2seq.BasicDecoder(attending, seq2seq.TrainingHelper(x, lengths), start)
    loss = tf.reduce_mean(tf.square(seq2seq.dynamic_decode(decoder)[0].rnn_output - 1))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    check_compiled([loss, train, tf.gradients(loss, x)], sequences(x, lengths))
    assert_mostly_native(loops)


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, t: x[:, t],
        lambda x, t: x[:, -1 - t],
        lambda x, t: x[t % 2, t],
        lambda x, t: x[:, t : t + 1][:, 0],
        lambda x, t: x[..., t, :],
        lambda x, t: x[None, :, t, ..., None][0, :, :, 0],
        lambda x, t: tf.tile(x[:, t, 1:-1], [1, 2]),
        lambda x, t: tf.tile(x[:, t, -2:9], [1, 2]),
        lambda x, t: tf.reduce_sum(tf.concat([x, x], 1)[:, t : t + 2], 1),
    ],
)
def test_gradient_of_a_loop_that_indexes_by_its_turn(loops, pick):
    x, lengths = tf.placeholder(tf.float32, [None, None, 4]), tf.placeholder(tf.int32, [None])
    _, last = tf.while_loop(
        lambda t, _: t < tf.shape(x)[1],
        lambda t, h: (t + 1, tf.tanh(h + pick(x, t))),
        [0, tf.zeros_like(x[:, 0])],
    )
    check_compiled(tf.gradients(last, x), sequences(x, lengths))
    assert_mostly_native(loops)


def test_loops_too_long_to_unroll_are_all_given_up_at_once(monkeypatch):
    failures, original = [], region.Region._learn_from

    def counted(self, failure, *others):
        failures.append(failure)
        original(self, failure, *others)

    monkeypatch.setattr(region.Region, "_learn_from", counted)
    x = y = tf.placeholder(tf.float32, [3])
    for _ in range(3):
        y = tf.while_loop(lambda t, _: t < 5, lambda t, h: (t + 1, tf.tanh(h)), [0, y])[1]
    check_compiled(y, [{x: rng.randn(3)} for _ in range(4)])
    assert {each.step.op.name for each in failures} == {"while/While"}


def test_array_that_reads_its_own_writes(loops):
    count = tf.placeholder(tf.int32, [])

    def body(i, terms):
        return i + 1, terms.write(i, (terms.read(i - 1) + terms.read(i - 2)) % 1000)

    terms = tf.TensorArray(tf.int64, 0, dynamic_size=True, clear_after_read=False)
    _, terms = tf.while_loop(lambda i, _: i < count, body, [2, terms.unstack(np.ones(2, np.int64))])
    check_compiled(terms.stack(), [{count: n} for n in (150, 2, 40)])
    assert_mostly_native(loops)


def test_swapped_values_and_a_written_variable(loops):
    x, total = tf.placeholder(tf.float32, [3]), tf.Variable(tf.zeros([3]))

    def body(a, b):
        with tf.control_dependencies([total.assign_add(a)]):
            return b + 0.5, tf.identity(a)

    ends = tf.while_loop(lambda a, _: tf.reduce_sum(a) < 90, body, [x, -x])
    fed = np.array([1, 2, 3], np.float32)
    check_compiled([ends, x * 1], [{x: fed}] * 2)
    assert fed.tolist() == [1, 2, 3]
    assert_mostly_native(loops)


@pytest.mark.parametrize(
    "body",
    [
        lambda i, y: (i + 1, tf.concat([y, tf.sin(y[-1:])], 0)),
        lambda i, y: (i + 1, tf.cond(tf.equal(i % 2, 0), lambda: tf.sin(y), lambda: y * 1.5)),
        lambda i, y: (i + 1, y * tf.reduce_mean(tf.ones([i + 1]) * 1.01)),
    ],
)
def test_turns_that_differ(body):
    x, count = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int32, [])
    _, y = tf.while_loop(lambda i, _: i < count, body, [0, x])
    check_compiled([y, tf.gradients(y, x)], [{x: [0.3, 0.7], count: n} for n in (30, 5, 30)])


def test_bad_index_raises_the_usual_error(loops):
    x, count = tf.placeholder(tf.float32, [None]), tf.placeholder(tf.int32, [])
    terms = tf.TensorArray(tf.float32, tf.size(x)).unstack(x)
    _, total = tf.while_loop(
        lambda i, _: i < count, lambda i, y: (i + 1, y + terms.read(i)), [0, 0.0]
    )
    with session_in("always") as session:
        assert session.run(total, {x: range(50), count: 50}) == sum(range(50))
        with pytest.raises(tf.errors.InvalidArgumentError, match="index 50 but array size is: 50"):
            session.run(total, {x: range(50), count: 51})
    assert_mostly_native(loops)


def test_endless_loop_stops_when_its_session_closes():
    x = tf.placeholder(tf.float32, [])
    y = tf.while_loop(lambda y: y < 2, tf.sin, [x])
    with session_in("auto") as session, native_runs() as runs:
        threading.Timer(0.01, lambda: _close_once(session, runs)).start()
        with pytest.raises(tf.errors.CancelledError):
            session.run(y, {x: 1})
    assert runs


def _close_once(session, runs):
    for _ in range(3000):
        if runs or threading.Event().wait(0.01):
            break
    session.close()
