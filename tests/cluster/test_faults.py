import os
import signal
import threading
import time

import psutil
import pytest
from clusters import Cluster, wait_until

import evergraph.v1 as tf
from evergraph.cluster import links
from evergraph.cluster.threads import in_background

PS = "/job:ps/replica:0/task:0"


@pytest.fixture
def pair():
    """A worker in this process, and a server that has yet to be started."""
    with Cluster(ps=1, worker=1) as cluster:
        yield cluster


def test_a_late_server_is_waited_for_by_name(pair, capfd):
    session, counter = tf.Session(pair.serve_here("worker", 0)), tf.Variable(0)
    with pytest.raises(tf.errors.DeadlineExceededError, match=PS):
        session.run(counter.initializer, options=tf.RunOptions(timeout_in_ms=100))
    initializing = in_background(session.run, counter.initializer)
    wait_until(lambda: f"waiting for {PS}" in capfd.readouterr().err)
    pair.start("ps", 0)
    initializing.result()
    assert session.run(counter) == 0


@pytest.mark.parametrize("steps", [1, 12], ids=["on gRPC", "on faster connections"])
def test_a_silent_server_is_reported_and_can_go_on(pair, monkeypatch, steps):
    monkeypatch.setenv("EVERGRAPH_CLUSTER_TIMEOUT", "3")
    server, counts = pair.start("ps", 0, TIMEOUT=30), tf.Variable(tf.zeros([600000]))
    session, step = tf.Session(pair.serve_here("worker", 0)), counts.assign_add(counts * 0 + 1)
    session.run(counts.initializer)
    for _ in range(steps):
        session.run(step)
    os.kill(server.pid, signal.SIGSTOP)
    # Until the signal lands, the server can still answer.
    wait_until(lambda: psutil.Process(server.pid).status() == psutil.STATUS_STOPPED)
    with pytest.raises(tf.errors.UnavailableError, match=PS):
        session.run(counts)
    os.kill(server.pid, signal.SIGCONT)
    assert (session.run(step) == steps + 1).all()


def test_a_dead_server_is_reported_and_then_awaited(pair, monkeypatch):
    monkeypatch.setattr(links, "_RETURN_SECONDS", 0)
    target, counter = pair.serve_here("worker", 0), tf.Variable(0)
    take = tf.FIFOQueue(1, tf.int32, shared_name="q").dequeue()
    pair.start("ps", 0)
    (session := tf.Session(target)).run(counter.initializer)
    waiting = in_background(session.run, take)
    pair.kill("ps", 0)
    for run in (waiting.result, lambda: session.run(counter)):
        with pytest.raises(tf.errors.UnavailableError, match=PS):
            run()
    initializing = in_background(tf.Session(target).run, counter.initializer)
    pair.start("ps", 0)
    initializing.result()
    with pytest.raises(tf.errors.AbortedError, match="has restarted"):
        session.run(counter)
    pair.kill("ps", 0)
    with pytest.raises(tf.errors.UnavailableError, match=PS):
        tf.Session(target).run(counter)


def test_a_wait_on_one_server_ends_when_another_with_the_runs_variables_dies():
    with Cluster(ps=2, worker=1) as cluster:
        cluster.start_all("ps")
        with tf.device("/job:ps/task:1"):
            counter = tf.Variable(0)
            step = counter.assign_add(1)
        with tf.device(PS):
            tokens = tf.FIFOQueue(1, tf.int32)
            with tf.control_dependencies([step]):
                token = tokens.dequeue()
        session = tf.Session(cluster.serve_here("worker", 0))
        session.run(counter.initializer)
        waiting = in_background(session.run, token)
        wait_until(lambda: session.run(counter))
        cluster.kill("ps", 1)
        with pytest.raises(tf.errors.UnavailableError, match="task:1"):
            waiting.result(60)


def test_a_wait_ends_when_the_server_of_its_accumulator_dies():
    with Cluster(ps=2, worker=1) as cluster:
        cluster.start_all("ps")
        with tf.device("/job:ps/task:1"):
            gradients = tf.ConditionalAccumulator(tf.float32, [], shared_name="gradients")
            offered, count = gradients.apply_grad(1.0), gradients.num_accumulated()
        with tf.device(PS):
            tokens = tf.FIFOQueue(1, tf.int32)
            with tf.control_dependencies([offered]):
                token = tokens.dequeue()
        session = tf.Session(cluster.serve_here("worker", 0))
        waiting = in_background(session.run, token)
        wait_until(lambda: session.run(count))
        cluster.kill("ps", 1)
        with pytest.raises(tf.errors.UnavailableError, match="task:1"):
            waiting.result(60)


def busy_then_waiting(place):
    with tf.device(PS):
        wide, queue = tf.Variable(tf.zeros([600000])), tf.FIFOQueue(1, tf.int32, shared_name="q")
    session = tf.Session(place.target)
    session.run(wide.initializer)
    for _ in range(12):
        session.run(wide)
    yield
    yield session.run(queue.dequeue())


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs /proc")
def test_a_killed_worker_leaves_nothing_behind_and_takes_nothing(pair):
    files = f"/proc/{pair.start('ps', 0).pid}/fd"
    before = len(os.listdir(files))
    for _ in range(3):
        next(worker := pair.start("worker", 0, busy_then_waiting))
        worker.resume()
        time.sleep(0.2)
        pair.kill("worker", 0)
    wait_until(lambda: len(os.listdir(files)) <= before + 2)
    queue = tf.FIFOQueue(1, tf.int32, shared_name="q")
    with tf.Session(pair.target("ps", 0)) as session:
        session.run(queue.enqueue(7))
        assert session.run(queue.dequeue()) == 7


def forking(place):
    counter = tf.Variable(0)
    session, step = tf.Session(place.target), counter.assign_add(1)
    session.run(counter.initializer)
    for _ in range(12):
        session.run(step)
    if not (child := os.fork()):
        session.close()
        os._exit(0)
    os.waitpid(child, 0)
    yield session.run(step)


def test_a_forked_child_leaves_its_parents_connections_open(pair):
    pair.start("ps", 0)
    assert next(pair.start("worker", 0, forking)) == 13


def test_concurrent_locked_updates_all_arrive(cluster):
    with tf.device(tf.train.replica_device_setter(2)):
        counter, table = tf.Variable(0), tf.Variable(tf.zeros([3, 40000]))
        step = [
            counter.assign_add(1, use_locking=True).op,
            tf.scatter_add(table, [2, 2], tf.ones([2, 40000]) + 0 * table[0], use_locking=True).op,
        ]
    sessions = [tf.Session(target) for target in (*cluster.workers, cluster.target("ps", 1))]
    sessions[0].run(tf.global_variables_initializer())
    threads = [
        threading.Thread(target=lambda s=session: [s.run(step) for _ in range(25)])
        for session in sessions * 2
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sessions[0].run(counter) == 150 and (sessions[0].run(table)[2] == 300).all()


def test_a_servers_config_fills_in_for_its_sessions():
    defaults = tf.ConfigProto(operation_timeout_in_ms=100, allow_soft_placement=True)
    server = tf.train.Server.create_local_server(config=defaults)
    with tf.device("/job:elsewhere"):
        take = tf.FIFOQueue(1, tf.int32).dequeue()
    with tf.Session(server.target) as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(take)


def test_a_worker_whose_gradient_was_dropped_before_the_chief_came_back_tries_again(session):
    step, weight = tf.train.get_or_create_global_step(), tf.Variable(1.0)
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(0.1), 3, 3)
    optimizer.minimize(tf.square(weight), step)
    tokens, (store, _) = optimizer._sync_token_queue.size(), optimizer._accumulator_list[0]
    session.run(tf.global_variables_initializer())
    session.run(optimizer.chief_init_op)
    assert session.run(tokens) == 0
    session.run(store.set_global_step(7))  # As on a server that has outlived the checkpoint.
    session.run(optimizer.chief_init_op)
    assert session.run([tokens, store._step()]) == [2, 0]
