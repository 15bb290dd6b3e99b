"""Workers and servers in processes of their own. Literal results are TensorFlow 1.15's."""

import json
import os

import numpy as np
import pytest
from clusters import Cluster, together, wait_until
from numpy.testing import assert_allclose

import evergraph.v1 as tf

SGD = tf.train.GradientDescentOptimizer


def supervised(place, folder):
    is_chief = place.index == 0
    with place.setter():
        step, w = tf.train.create_global_step(), tf.Variable([1.0, 2.0])
        optimizer = tf.train.SyncReplicasOptimizer(SGD(0.1), 2, 2)
        train = optimizer.minimize(tf.reduce_sum(tf.square(w - place.index)), step)
        tokens = optimizer.get_init_tokens_op(0)
    supervisor = tf.train.Supervisor(
        is_chief=is_chief,
        logdir=folder,
        local_init_op=optimizer.chief_init_op if is_chief else optimizer.local_step_init_op,
        ready_for_local_init_op=optimizer.ready_for_local_init_op,
    )
    session = supervisor.prepare_or_wait_for_session(place.target)
    if is_chief:
        session.run(tokens)
        supervisor.start_queue_runners(session, [optimizer.get_chief_queue_runner()])
    while True:
        session.run(train)
        yield session.run([step, w])
        if session.run(step) == 5:
            yield supervisor.stop()


def test_synchronous_steps_under_a_supervisor(tmp_path):
    with Cluster(ps=1, worker=2) as cluster:
        cluster.start_all("ps")
        workers = cluster.start_all("worker", supervised, tmp_path)
        for count in range(1, 6):
            for step, w in together(workers):
                assert step == count
                assert_allclose(w, 0.5 + np.array([0.5, 1.5]) * 0.8**count, 1e-6)
        together(workers)


def backed_up(place):
    with place.setter():
        step = tf.train.create_global_step()
        table, bias = tf.Variable(tf.ones([4, 1])), tf.Variable(0.0)
        loss = (tf.reduce_sum(tf.gather(table, [place.index, 3])) + bias) * (place.index + 1)
        optimizer = tf.train.SyncReplicasOptimizer(SGD(1.0), 2, total_num_replicas=3)
        train = optimizer.minimize(loss, step)
    hook = optimizer.make_session_run_hook(place.index == 0, num_tokens=0)
    session = tf.train.MonitoredTrainingSession(place.target, place.index == 0, hooks=[hook])
    while True:
        count, rows, value = session.run([step, table, bias])
        yield count, rows.ravel().tolist(), value
        session.run(train)


def test_a_backup_worker_stands_in_and_its_stale_gradient_is_dropped():
    with Cluster(ps=2, worker=3) as cluster:
        cluster.start_all("ps")
        chief, second, backup = workers = cluster.start_all("worker", backed_up)
        together(workers)
        first = (1, [0, -1, 1, -0.5], -1.5)
        assert together([chief, second]) == [first, first]
        assert next(backup) == first
        cluster.kill("worker", 1)
        assert together([chief, backup])[0] == (2, [-1, -1, -2, -2.5], -3.5)
        second = cluster.start("worker", 1, backed_up)
        next(second)
        assert together([second, backup])[0] == (3, [-1, -3, -5, -5], -6)


def periodic(place, kind):
    getter = getattr(tf.contrib.opt, f"{kind}CustomGetter")(place.device)
    with place.setter():
        step = tf.train.create_global_step()
        with tf.variable_scope("model", custom_getter=getter):
            w, v = tf.get_variable("w", initializer=[1.0, 2]), tf.get_variable("v", initializer=3.0)
        optimizer = getattr(tf.contrib.opt, f"{kind}Optimizer")(SGD(0.1), 1, getter, 3)
        train = optimizer.minimize(tf.reduce_sum(w * w) * v, step)
    hook = optimizer.make_session_run_hook(True, place.index)
    with tf.train.MonitoredTrainingSession(place.target, hooks=[hook]) as session:
        for _ in range(7):
            session.run(train)
        yield np.hstack(session.run([w, *tf.global_variables()]))
    yield {variable.device for variable in tf.local_variables()}


@pytest.mark.parametrize(
    "kind, expected",
    [
        ("ElasticAverage", [0.3159, 0.6318, 2, 0.6756, 1.3512, 2.8362]),
        ("AGN", [0.2267, 0.4534, 2, 0.4925, 0.9849, 2.6984]),
    ],
)
def test_a_local_copy_meets_the_centre(kind, expected):
    with Cluster(ps=1, worker=1) as cluster:
        cluster.start_all("ps")
        worker = cluster.start("worker", 0, periodic, kind)
        assert_allclose(next(worker), expected, atol=1e-4)
        assert next(worker) == {"/job:worker/task:0"}


def averaged(place):
    getter, is_chief = tf.contrib.opt.ModelAverageCustomGetter(place.device), place.index == 0
    with place.setter():
        step = tf.train.create_global_step()
        with tf.variable_scope("model", custom_getter=getter):
            w = tf.get_variable("w", initializer=1.0)
        optimizer = tf.contrib.opt.ModelAverageOptimizer(SGD(0.25), 2, is_chief, getter, 2)
        train = optimizer.minimize(tf.square(w - 8.0 * place.index), step)
    hooks = [optimizer.make_session_run_hook()]
    session = tf.train.MonitoredTrainingSession(place.target, is_chief, hooks=hooks)
    while True:
        session.run(train)
        yield session.run(w)


def test_model_averaging_waits_for_a_worker_to_rejoin():
    with Cluster(ps=1, worker=2) as cluster:
        cluster.start_all("ps")
        workers = cluster.start_all("worker", averaged)
        assert [together(workers) for _ in range(2)] == [[0.5, 4.5], [3.25, 3.25]]
        cluster.kill("worker", 1)
        workers[1] = cluster.start("worker", 1, averaged)
        assert [together(workers) for _ in range(2)] == [[1.625, 5.625], [3.8125, 3.8125]]


@pytest.mark.parametrize("suspends_the_setter", [False, True])
def test_model_averaging_over_time(cluster, graph, tmp_path, suspends_the_setter):
    with tf.device(tf.train.replica_device_setter(2, worker_device="/job:worker/task:1")):
        w, setter = tf.Variable(1.0, name="w"), graph._device_function
        graph._device_function = None if suspends_the_setter else setter
        optimizer = tf.contrib.opt.ModelAverageOptimizer(SGD(0.25), average_decay=0.5)
        graph._device_function = setter
        train = optimizer.minimize(tf.square(w), tf.train.create_global_step())
    (local_step,) = tf.local_variables()
    assert (w.device, local_step.device) == ("/job:ps/task:0", "/job:worker/task:1")
    with tf.Session(cluster.workers[1]) as session:
        session.run([tf.global_variables_initializer(), local_step.initializer])
        for _ in range(2):
            session.run(train)
        assert session.run([w, local_step]) == [0.25, 2]
        path = optimizer.swapping_saver().save(session, str(tmp_path / "model"))
    assert tf.train.load_variable(path, "w") == 0.5


def estimating(place, folder):
    task = {"type": place.job, "index": place.index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": place.jobs, "task": task})

    def model(features, labels, mode):
        loss = tf.losses.mean_squared_error(labels, tf.layers.dense(features, 1))
        train = SGD(0.05).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)

    def inputs():
        return tf.data.Dataset.from_tensors(([[-1.0], [1.0]], [[-1.0], [3.0]])).repeat()

    config = tf.estimator.RunConfig(folder, experimental_max_worker_delay_secs=0)
    estimator = tf.estimator.Estimator(model, config=config)
    evaluation = tf.estimator.EvalSpec(inputs, 1, start_delay_secs=0, throttle_secs=0)
    yield tf.estimator.train_and_evaluate(
        estimator, tf.estimator.TrainSpec(inputs, 150), evaluation
    )


def test_an_estimator_takes_its_part_from_tf_config(tmp_path):
    with Cluster(chief=1, ps=2, worker=1) as cluster:
        for server in cluster.start_all("ps", estimating, tmp_path, serves=False):
            server.resume()
        jobs = "worker", "evaluator", "chief"
        together([cluster.start(job, 0, estimating, tmp_path, serves=False) for job in jobs])
    assert_allclose(tf.train.load_variable(str(tmp_path), "dense/kernel"), [[2]], 1e-3)
    events = (e for path in (tmp_path / "eval").iterdir() for e in tf.train.summary_iterator(path))
    assert max(event.step for event in events) >= 150


def monitored(place, folder, synchronous):
    is_chief, hooks = place.index == 0, []
    with place.setter():
        step, w = tf.train.create_global_step(), tf.Variable(0.0)
        optimizer = SGD(1.0, use_locking=True)
        if synchronous:
            optimizer = tf.train.SyncReplicasOptimizer(optimizer, 2)
            hooks.append(optimizer.make_session_run_hook(is_chief))
        train = optimizer.minimize(-w, step)
    options = {"save_checkpoint_steps": 10, "save_summaries_steps": None, "hooks": hooks}
    with tf.train.MonitoredTrainingSession(place.target, is_chief, folder, **options) as session:
        while not session.should_stop():
            session.run(train)
    yield


@pytest.mark.parametrize("synchronous", [False, True])
@pytest.mark.parametrize("victim", [("ps", 0), ("ps", 1), ("worker", 0), ("worker", 1)], ids=str)
def test_monitored_training_outlives_any_task(tmp_path, victim, synchronous):
    def saved_step():
        path = tf.train.latest_checkpoint(str(tmp_path))
        return int(path.rpartition("-")[2]) if path else 0

    def start(job, index):
        if job == "ps":
            cluster.start(job, index)
        else:
            cluster.start(job, index, monitored, str(tmp_path), synchronous).resume()

    with Cluster(ps=2, worker=2) as cluster:
        for task in [(job, index) for job in cluster.jobs for index in range(2)]:
            start(*task)
        wait_until(lambda: saved_step() >= 20)
        cluster.kill(*victim)
        before = saved_step()
        start(*victim)
        wait_until(lambda: saved_step() >= before + 40)
    assert tf.train.load_variable(str(tmp_path), "Variable") > 0
