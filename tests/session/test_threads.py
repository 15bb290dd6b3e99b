"""Ctrl-C, exit, and how many threads work."""

import multiprocessing
import sys
import threading
import time

import pytest
import torch
from both_ways import session_in
from projects import Project

import evergraph.v1 as tf
from evergraph.legacy import forking

DAEMONS = """
    import threading, time
    import numpy as np
    import tensorflow as tf

    x = tf.placeholder(tf.float32, [200, 200])
    session, begun = tf.Session(), threading.Semaphore(0)
    endless = tf.while_loop(lambda y: y[0, 0] > -1, lambda y: tf.cumsum(y) * 0, [x])
    blocked = tf.FIFOQueue(1, tf.int32).dequeue(), tf.py_func(lambda: time.sleep(999), [], [])

    def repeat(fetch):
        begun.release()
        while True:
            session.run(fetch, {x: np.ones([200, 200])})

    for fetch in [tf.cumsum(x), tf.svd(x), tf.matmul(x, x), endless, *blocked]:
        threading.Thread(target=repeat, args=[fetch], daemon=True).start()
        begun.acquire()
    time.sleep(0.5)
"""


def test_a_program_may_end_while_its_daemon_threads_run(tmp_path):
    (project := Project(tmp_path)).write("main.py", DAEMONS)
    done = project.evergraph("run", "main.py")
    assert (done.returncode, done.stderr) == (0, "")


def updates(folder):
    variables = [tf.Variable([1.0, 2.0]) for _ in range(4)]
    return tf.train.AdamOptimizer().minimize(tf.add_n(list(map(tf.nn.l2_loss, variables))))


def accumulating(folder):
    return tf.ConditionalAccumulator(tf.float32).apply_grad(1.0)


def reading(folder):
    (folder / "lines").write_text("line\n" * 1000)
    names = tf.FIFOQueue(-1, tf.string)
    with tf.control_dependencies([names.enqueue(str(folder / "lines"))]):
        return tf.TextLineReader().read(names)


def iterating(folder):
    numbers = tf.data.Dataset.range(10**9).prefetch(2)
    return numbers.make_one_shot_iterator().get_next()


def slowly():
    return tf.py_func(lambda: time.sleep(0.002) or 1.0, [], tf.float64)


def waiting_for_a_pipeline(folder):
    numbers = tf.data.Dataset.range(10**9).map(lambda _: slowly()).prefetch(1)
    return numbers.make_one_shot_iterator().get_next()


def starting_a_pipeline(folder):
    iterator = tf.data.Dataset.range(10).prefetch(1).make_initializable_iterator()
    with tf.control_dependencies([iterator.initializer]):
        return iterator.get_next()


def waiting_for_a_queue(folder):
    queue = tf.FIFOQueue(1, tf.float64)
    tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue(slowly())]))
    return queue.dequeue()


def freeing_a_full_queue(folder):
    queue = tf.FIFOQueue(1, tf.int32)
    tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue(1)]))
    with tf.control_dependencies([slowly()]):  # Meanwhile the runner comes to wait for room.
        return queue.dequeue()


def waiting_for_two_queues(folder):
    return [waiting_for_a_queue(folder), waiting_for_a_queue(folder)]


def sharing_cores(folder):
    return tf.nn.top_k(tf.Variable(tf.ones([600, 1000])))


def interrupt_at(place, work):
    """Whether `work` got that far. Python heeds a signal as a function starts or a builtin ends."""
    left = place + 1

    def count(frame, event, _):
        nonlocal left
        left -= event in ("call", "c_return") and frame.f_code is not interrupt_at.__code__
        if not left:
            raise KeyboardInterrupt  # Which also ends the counting.

    sys.setprofile(count)
    try:
        work()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return not left


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # In a finalizer.
@pytest.mark.parametrize(
    "build",
    [
        updates,
        accumulating,
        reading,
        iterating,
        waiting_for_a_pipeline,
        starting_a_pipeline,
        waiting_for_a_queue,
        freeing_a_full_queue,
        waiting_for_two_queues,
        sharing_cores,
    ],
)
def test_after_ctrl_c_anywhere_another_thread_can_go_on(tmp_path, build):
    step, session, results = build(tmp_path), session_in("never"), []
    session.run(tf.global_variables_initializer())
    tf.train.start_queue_runners(session, coordinator := tf.train.Coordinator())
    session.run(step)
    while interrupt_at(place := len(results), lambda: session.run(step)):
        other = threading.Thread(target=lambda: results.append(session.run(step)), daemon=True)
        other.start()
        other.join(60)
        assert len(results) == place + 1
    assert len(results) > 10
    coordinator.request_stop()
    coordinator.join()


def test_ctrl_c_inside_a_pipeline_does_not_end_its_data(session):
    interrupts = [KeyboardInterrupt]

    def numbers():
        for number in range(4):
            if number == 2 and interrupts:
                raise interrupts.pop()
            yield number

    dataset = tf.data.Dataset.from_generator(numbers, tf.int64)
    element = dataset.make_one_shot_iterator().get_next()
    assert [session.run(element), session.run(element)] == [0, 1]
    with pytest.raises(KeyboardInterrupt):
        session.run(element)
    assert [session.run(element), session.run(element)] == [2, 3]


def test_a_config_sets_the_number_of_threads():
    before = torch.get_num_threads()
    try:
        tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1))
        tf.Session()
        assert torch.get_num_threads() == 1
    finally:
        torch.set_num_threads(before)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forked by default")
def test_workers_fork_where_python_would_start_a_server(monkeypatch):
    chooser = multiprocessing.context.DefaultContext(multiprocessing.get_context("forkserver"))
    monkeypatch.setattr(multiprocessing.context, "_default_context", chooser)
    forking.keep_fork_as_default((3, 14))
    assert chooser.get_start_method(allow_none=True) is None  # So that a program may still choose.
    assert chooser.get_start_method() == "fork"
