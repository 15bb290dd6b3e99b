"""What a run means: fetches, feeds, pruning, the order of reads and writes, and threads."""

import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evergraph.v1 as tf

Pair = collections.namedtuple("Pair", "left right")


def initialized(session, value):
    variable = tf.Variable(value)
    session.run(variable.initializer)
    return variable


def test_results_keep_the_form_of_the_fetches(session):
    one = tf.constant(1, name="one")
    found = session.run({"a": Pair(one, [tf.no_op(), "one:0"]), "b": ()}, [])
    assert found == {"a": Pair(1, [None, 1]), "b": ()}
    assert type(found["a"]) is Pair and type(found["a"].left) is np.int32


@pytest.mark.parametrize("fetch, error", [(None, TypeError), (3, TypeError), ("a:0", ValueError)])
def test_bad_fetches(session, fetch, error):
    with pytest.raises(error, match="Fetch argument"):
        session.run([tf.no_op(), fetch])


def test_any_tensor_can_be_fed_and_cuts_off_what_made_it(session):
    hidden = tf.placeholder(tf.float32) * 2
    count = tf.placeholder(tf.int32, name="count")
    assert session.run([hidden + 1, count + 0], {hidden: 5, "count:0": 1.9}) == [6, 1]


def test_feeds_and_results_are_the_callers(session):
    x = tf.placeholder(tf.float32, [2])
    v = initialized(session, [0.0, 0.0])
    fed = np.float32([1, 2])
    result = session.run(v.assign(x), {x: fed})
    session.run(v.assign_add([1, 1]))
    assert fed.tolist() == result.tolist() == [1, 2]
    fed[:] = result[:] = 9
    assert session.run(v).tolist() == [2, 3]


def test_only_what_is_needed_runs_and_only_once(session):
    v = initialized(session, 0)
    bump = v.assign_add(1)
    session.run(tf.cond(tf.constant(False), lambda: v.assign_add(10), lambda: 0))
    session.run([bump, bump + 1, tf.group(bump)])
    assert session.run(v) == 1


def test_an_op_sees_the_writes_that_it_depends_on_and_no_others(session):
    v = initialized(session, 1)
    write, snapshot = v.assign(5), tf.identity(v)
    with tf.control_dependencies([write]):
        after = v + 0
    assert session.run([write, snapshot, after, v]) == [5, 1, 5, 5]


def test_unordered_updates_all_land(session):
    v = initialized(session, 0)
    updates = tf.group(v.assign_add(1), v.assign_add(10))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(session.run, [updates] * 200))
    assert session.run(v) == 2200


def test_sessions_have_their_own_values(session):
    v = initialized(session, 1)
    with pytest.raises(tf.errors.FailedPreconditionError):
        tf.Session().run(v)


def test_initializing_again_starts_derived_variables_afresh(session):
    v = tf.Variable(1.0)
    doubled = tf.Variable(v.initialized_value() * 2)
    session.run(tf.global_variables_initializer())
    v.load(7)
    session.run(doubled.initializer)
    assert session.run(doubled) == 14
    session.run(tf.global_variables_initializer())
    assert session.run(doubled) == 2


def test_a_slice_of_a_variable_can_be_assigned_to(session):
    v = initialized(session, [1, 2])
    assert session.run(tf.assign(v[1], 7)).tolist() == [1, 7]


def test_a_large_first_value_is_shared_only_until_a_write(session, monkeypatch):
    monkeypatch.setattr("evergraph.ops.state.cell._ADOPTED_BYTES", 1)
    x = tf.placeholder(tf.float32, [2])
    value, fed = x + 1, np.float32([1, 2])
    variables = [tf.Variable(each) for each in (value, value, x)]
    session.run(tf.global_variables_initializer(), {x: fed})
    fed[:] = 0
    session.run(variables[0].assign_add([10, 10]))
    assert np.array(session.run(variables)).tolist() == [[12, 13], [2, 3], [1, 2]]


@pytest.mark.parametrize("blocked", ["queue", "loop"])
def test_a_timeout_ends_a_run(session, blocked):
    if blocked == "queue":
        fetch = tf.FIFOQueue(1, tf.int32).dequeue()
    else:
        fetch = tf.while_loop(lambda i: i >= 0, lambda i: i * 1, [0])
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(fetch, options=tf.RunOptions(timeout_in_ms=20))


def test_a_partial_run_computes_each_op_once(session):
    a, b = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    first = a + initialized(session, 0).assign_add(1)
    second = first * b
    handle = session.partial_run_setup([first, second], [a, b])
    assert session.partial_run(handle, first, {a: 1}) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match="can't be computed"):
        session.partial_run(handle, second)
    assert session.partial_run(handle, second, {b: 3}) == 6


def test_a_callable_binds_the_order_of_its_feeds(session):
    a, b = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    subtract = session.make_callable(a - b, [b, a])
    assert subtract(1, 5) == 4
    with pytest.raises(TypeError, match="feeds 2 values, not 1"):
        subtract(1)


def test_a_handle_carries_a_value_between_runs(session):
    handle = session.run(tf.get_session_handle(tf.constant([1.0, 2.0])))
    holder, value = tf.get_session_tensor(handle.handle, tf.float32)
    assert session.run(value * 2, {holder: handle.handle}).tolist() == [2, 4]
    assert session.run(value + 1, {value: handle}).tolist() == [2, 3]
    deleted, delete = tf.delete_session_tensor(handle.handle)
    session.run(delete, {deleted: handle.handle})
    with pytest.raises(tf.errors.InvalidArgumentError, match="not in the session store"):
        session.run(value, {holder: handle.handle})


def test_default_sessions():
    x = tf.constant(3)
    with pytest.raises(ValueError, match="No default session"):
        x.eval()
    interactive = tf.InteractiveSession()
    assert x.eval() == 3
    interactive.close()
    assert tf.get_default_session() is None
    with pytest.raises(RuntimeError, match="closed Session"):
        interactive.run(x)


def test_a_fed_list_may_mix_numbers_and_arrays_of_one():
    fed, one = tf.placeholder(tf.float32), np.array([2.0])
    with tf.Session() as session:
        assert session.run(fed, {fed: [[1.0, one], [one, 3.0]]}).tolist() == [[1, 2], [2, 3]]
        assert session.run(fed, {fed: np.array([one, 1.0], object)}).tolist() == [2, 1]
        with pytest.raises(ValueError, match="setting an array element with a sequence"):
            session.run(fed, {fed: [1.0, np.ones(2)]})
