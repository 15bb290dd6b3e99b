import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from clusters import Cluster

import evergraph.v1 as tf

PS = "/job:ps/replica:0/task:0"


def test_a_server_that_is_late_silent_dead_and_back(monkeypatch, capfd):
    monkeypatch.setenv("EVERGRAPH_CLUSTER_TIMEOUT", "3")
    with Cluster(ps=1, worker=1) as cluster, ThreadPoolExecutor() as pool:
        target, counter = cluster.serve_here("worker", 0), tf.Variable(0)
        step, take = counter.assign_add(1), tf.FIFOQueue(1, tf.int32, shared_name="q").dequeue()
        with tf.Session(target) as session:
            with pytest.raises(tf.errors.DeadlineExceededError, match=PS):
                session.run(counter.initializer, options=tf.RunOptions(timeout_in_ms=2500))
            assert f"waiting for {PS}" in capfd.readouterr().err
            initializing = pool.submit(session.run, counter.initializer)
            cluster.start("ps", 0)
            initializing.result()
            assert [session.run(step) for _ in range(10)][-1] == 10

            os.kill(cluster.processes["ps", 0].pid, signal.SIGSTOP)
            with pytest.raises(tf.errors.UnavailableError, match=PS):
                session.run(counter)
            os.kill(cluster.processes["ps", 0].pid, signal.SIGCONT)
            assert [session.run(step) for _ in range(10)][-1] == 20

            waiting = pool.submit(session.run, take)
            time.sleep(0.2)
            cluster.kill("ps", 0)
            with pytest.raises(tf.errors.UnavailableError, match=PS):
                waiting.result()
            cluster.start("ps", 0)
            with pytest.raises(tf.errors.AbortedError, match="has restarted"):
                session.run(step)
        with tf.Session(target) as session:
            session.run(counter.initializer)
            assert session.run(step) == 1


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
