import random
import threading

import numpy as np
import pytest
from clusters import wait_until

import evergraph.v1 as tf
from evergraph.cluster import links, wire

PS0, PS1, WORKER0, WORKER1 = (f"/job:{job}/task:{i}" for job in ("ps", "worker") for i in (0, 1))


@pytest.fixture
def traffic(monkeypatch):
    """The bytes of each reply's round trip, and whether gloo was there to carry it."""
    seen, reply = [], links.PendingReply.reply
    totals = {}

    def recording(call):
        result, line = reply(call), call.lane.line
        seen.append((line.bytes_moved - totals.get(line, 0), line.pair is not None))
        totals[line] = line.bytes_moved
        return result

    monkeypatch.setattr(links.PendingReply, "reply", recording)
    return seen


def train(target, steps=3):
    """Builds a model with loops, branches, a table and averages, and gives its variables."""
    rng = np.random.RandomState(0)
    table = tf.Variable(rng.randn(9, 4))
    kernel, bias, count = tf.Variable(rng.randn(4, 4)), tf.Variable(rng.randn(4)), tf.Variable(0)
    ids = tf.placeholder(tf.int32, [None, 2])

    def step(state, x):
        with tf.control_dependencies([count.assign_add(1)]):
            return tf.tanh(state @ kernel + x + tf.gather(table, [1, 2]))

    states = tf.scan(step, tf.nn.embedding_lookup(table, ids), tf.zeros([2, 4], tf.float64))
    loss = tf.reduce_sum(tf.cond(tf.reduce_sum(states) > 0, lambda: states + bias, lambda: -states))
    update = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())
    with tf.control_dependencies([update]):
        update = tf.train.ExponentialMovingAverage(0.5).apply([kernel])
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        feeds = [{ids: rng.randint(0, 9, [3, 2])} for _ in range(steps)]
        losses = [session.run([update, loss, count], feed)[1:] for feed in feeds]
        return [losses, *session.run(tf.global_variables())]


@pytest.mark.parametrize("seed", range(3))
def test_any_placement_gives_the_local_result(target, seed):
    with tf.Graph().as_default():
        expected = train("")
    chance = random.Random(seed)
    with tf.device(lambda op: chance.choice([PS0, PS1, WORKER0, WORKER1, ""])):
        found = train(target)
    for ours, local in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, local, rtol=1e-9)


def test_a_step_is_two_requests_a_server_and_moves_only_its_rows(cluster, traffic):
    with tf.device(tf.train.replica_device_setter(2)):
        tables = [tf.Variable(tf.ones([50000, 8])) for _ in range(2)]
        kernel, ids = tf.Variable(tf.eye(8)), tf.placeholder(tf.int32, [2, None])
        rows = tf.gather(tables[0], ids[0]) * tf.gather(tables[1], ids[1])
        loop = tf.while_loop(lambda i, x: i < 30, lambda i, x: (i + 1, x @ kernel), (0, rows))[1]
        update = tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_sum(loop))
    with tf.Session(cluster.workers[0]) as session:
        session.run(tf.global_variables_initializer())
        for _ in range(2):
            traffic.clear()
            session.run(update, {ids: [[1, 2], [3, 3]]})
    assert len(traffic) == 4 and max(size for size, _ in traffic) < 2000


def test_values_of_every_kind_travel(target, traffic):
    rng = np.random.RandomState(0)
    arrays = [
        rng.rand(3 * wire.FRAME_BYTES // 8 + 1),
        rng.rand(300, 200).astype("float32").T,
        rng.rand(70000) > 0.5,
        np.array([[b"", b"a\0b"]], object),
        np.zeros([0, 3], "int16"),
        np.array(1 + 2j),
        np.arange(5, dtype="float16"),
    ]
    fed = [tf.placeholder(tf.as_dtype(array.dtype)) for array in arrays]
    with tf.device(PS1):
        echoes = [tf.identity(each) for each in fed]
    with tf.Session(target) as session:
        for _ in range(10):
            for found, array in zip(session.run(echoes, dict(zip(fed, arrays))), arrays):
                np.testing.assert_array_equal(found, array, strict=True)
    assert [paired for _, paired in (traffic[0], traffic[-1])] == [False, True]


def test_queues_live_in_the_server(target):
    with tf.device(PS1):
        shared, private = (
            tf.FIFOQueue(9, tf.int32, [[]], shared_name="q"),
            tf.FIFOQueue(9, tf.int32),
        )
    total = tf.while_loop(lambda n: n < 5, lambda n: n + shared.dequeue(), [0])
    with tf.Session(target) as first, tf.Session(target) as second:
        first.run([shared.enqueue_many([[2, 3, 4]]), private.enqueue(1)])
        assert second.run([total, private.size()]) == [5, 0]
        late = tf.py_func(lambda x: x, [shared.dequeue()], tf.int32)
        assert first.run([private.enqueue(late), private.dequeue()])[1] == 1
        assert first.run(private.dequeue()) == 4


def test_a_timeout_or_a_closed_session_ends_a_remote_wait_and_takes_nothing(target):
    with tf.device(PS1):
        queue = tf.FIFOQueue(9, tf.int32, shared_name="q")
    take, failures = queue.dequeue(), []
    session = tf.Session(target)
    session.run(queue.size())
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(take, options=tf.RunOptions(timeout_in_ms=100))

    def wait():
        with pytest.raises(tf.errors.CancelledError) as failure:
            session.run(take)
        failures.append(failure)

    (thread := threading.Thread(target=wait)).start()
    thread.join(0.3)
    session.close()
    wait_until(lambda: failures)
    with tf.Session(target) as session:
        session.run(queue.enqueue(7))
        assert session.run(take, options=tf.RunOptions(timeout_in_ms=30000)) == 7


def test_a_remote_error_names_the_op_and_the_line(target):
    with tf.device(PS1):
        rows = tf.gather(tf.Variable([1.0], name="v"), [3], name="rows")
    with tf.Session(target) as session:
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized value v"):
            session.run(rows)
        session.run(tf.global_variables_initializer())
        with pytest.raises(tf.errors.InvalidArgumentError, match="test_sessions.py") as failure:
            session.run(rows)
    assert failure.value.op is rows.op


def test_partitioned_variables_are_saved_with_no_folder_opened(target, tmp_path):
    with tf.device(tf.train.replica_device_setter(2)):
        table = tf.get_variable("table", [5, 2], partitioner=tf.fixed_size_partitioner(2))
    assert [part.device for part in table] == [PS0, PS1]
    whole, saver = tf.convert_to_tensor(table), tf.train.Saver()
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        before, path = session.run(whole), saver.save(session, str(tmp_path / "model"))
        session.run(tf.global_variables_initializer())
        saver.restore(session, path)
        np.testing.assert_array_equal(session.run(whole), before)


def test_reset_clears_the_named_containers_and_ends_sessions(target):
    with tf.container("kept"):
        kept = tf.Variable(1)
    dropped = tf.Variable(2)
    old = tf.Session(target)
    old.run(tf.global_variables_initializer())
    tf.Session.reset(target)
    with pytest.raises(tf.errors.AbortedError):
        old.run(kept)
    assert tf.Session(target).run(tf.report_uninitialized_variables()) == [dropped.op.name.encode()]
    isolated = tf.Session(target, config=tf.ConfigProto(isolate_session_state=True))
    assert not isolated.run(tf.is_variable_initialized(kept))
    tf.Session.reset(target, ["kept"])
    assert not tf.Session(target).run(tf.is_variable_initialized(kept))


def test_a_variable_with_no_device_goes_where_its_slots_are(target):
    variable = tf.Variable(1.0, name="w")
    with tf.device(WORKER1):
        step = tf.train.MomentumOptimizer(0.25, 0.5).minimize(variable * variable)
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        session.run(step)
    with tf.Graph().as_default(), tf.device(WORKER1):
        assert tf.Session(target).run(tf.Variable(1.0, name="w")) == 0.5


def test_device_filters(cluster):
    session = tf.Session(cluster.workers[0], config=tf.ConfigProto(device_filters=[PS1]))
    tasks = {each.name.partition("/device")[0] for each in session.list_devices()}
    assert tasks == {"/job:worker/replica:0/task:0", "/job:ps/replica:0/task:1"}
    with tf.device(PS0), pytest.raises(tf.errors.InvalidArgumentError, match="Cannot assign a dev"):
        session.run(tf.constant(1))


def test_a_trace_covers_every_task(target):
    with tf.device(PS1):
        noise = tf.random_uniform([2])
    with tf.device(WORKER1):
        total = tf.reduce_sum(noise)
    trace, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    assert 0 <= tf.Session(target).run(total, options=options, run_metadata=trace) < 2
    last_ops = {each.device: each.node_stats[-1].node_name for each in trace.step_stats.dev_stats}
    assert last_ops == {
        "/job:ps/replica:0/task:1/device:CPU:0": noise.op.name,
        "/job:worker/replica:0/task:1/device:CPU:0": total.op.name,
    }


def test_a_variable_initialized_on_another_device_is_pointed_out(target, capfd):
    name = f"w{target[-5:]}"
    with tf.Graph().as_default(), tf.device(PS1):
        tf.Session(target).run(tf.Variable(1.0, name=name).initializer)
    with tf.device(PS0):
        variable = tf.Variable(1.0, name=name)
    session, missing = tf.Session(target), tf.report_uninitialized_variables
    said = "initialized on a different device, /job:ps/replica:0/task:1"
    wait_until(lambda: session.run(missing()).size and said in capfd.readouterr().err)
    with pytest.raises(tf.errors.FailedPreconditionError, match=said):
        session.run(variable)


@pytest.mark.parametrize("value, what", [([1.0, 2.0], "shapes"), (1, "types")])
def test_conflicting_declarations_are_pointed_out(cluster, value, what):
    with tf.Graph().as_default():
        tf.Session(cluster.workers[1]).run(tf.Variable(1.0, name="w").initializer)
    variable = tf.Variable(value, name="w")
    said = f"different {what}: /job:worker/replica:0/task:1 initialized it as float32 with shape"
    for fetch in (variable, variable.initializer):
        with pytest.raises(tf.errors.InvalidArgumentError, match=said):
            tf.Session(cluster.workers[0]).run(fetch)


def test_a_partial_run_spans_tasks(target):
    a, b = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    with tf.device(PS1):
        first = a + 1
    second, session = first * b, tf.Session(target)
    handle = session.partial_run_setup([first, second], [a, b])
    assert session.partial_run(handle, first, {a: 1}) == 2
    assert session.partial_run(handle, second, {b: 5}) == 10


def test_a_local_server():
    server, variable = tf.train.Server.create_local_server(), tf.Variable(3)
    tf.Session(server.target).run(variable.initializer)
    assert tf.Session(server.target).run(variable) == 3
    with pytest.raises(tf.errors.UnknownError, match="Could not start gRPC server"):
        tf.train.Server({"again": [server.target.removeprefix("grpc://")]})


def test_a_server_can_isolate_every_session():
    config, variable = tf.ConfigProto(isolate_session_state=True), tf.Variable(3)
    target = tf.train.Server.create_local_server(config).target
    tf.Session(target).run(variable.initializer)
    assert not tf.Session(target).run(tf.is_variable_initialized(variable))
