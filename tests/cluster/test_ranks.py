"""Horovod and mirrored workers, as real processes."""

import json
import os
import signal
import threading
import time

import numpy as np
import pytest
from checks import assert_close
from clusters import Process, together

import evergraph.v1 as tf
from evergraph.cli.launch import on_free_ports
from evergraph.cluster import ranks
from evergraph.contrib.horovod import keras as hvd_keras, tensorflow as hvd

X, Y = np.split(np.random.RandomState(0).randn(11, 4).astype("f"), [3], 1)


@pytest.fixture
def start():
    started = []

    def starting(size, program, *arguments, tf_config=False, only=None, **settings):
        workers = on_free_ports(worker=size)["worker"]
        host, port = workers[0].split(":")
        for rank in only or range(size):
            place = {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": host, "MASTER_PORT": port}
            if tf_config:
                task = {"type": "worker", "index": rank}
                place = {"TF_CONFIG": json.dumps({"cluster": {"worker": workers}, "task": task})}
            environment = os.environ | {key: str(x) for key, x in (place | settings).items()}
            started.append(Process(({}, "", rank), False, program, arguments, environment))
        return started

    yield starting
    for process in started:
        process.kill()


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except tf.errors.OpError as error:
        return f"{type(error).__name__}: {error.message}"


def collectives(place):
    hvd.init()
    rank, session = hvd.rank(), tf.Session()
    x, rows = tf.constant([1.0, 2.0]) * (rank + 1), tf.fill([rank, 2], float(rank))
    gathered, sent = hvd.allgather(rows), hvd.broadcast(x, 1)
    yield session.run({
        "place": tf.constant([rank, hvd.size(), hvd.local_rank(), hvd.cross_size()]),
        "mean": hvd.allreduce(x, compression=hvd.Compression.fp16),
        "group": hvd.grouped_allreduce([rank, x, np.zeros(0), np.int64([rank])], op=hvd.Sum),
        "most": hvd.allreduce(x, op=hvd.Max, prescale_factor=2),
        "gathered": gathered,
        "sent": [sent, hvd.broadcast(rank == 2, 2), hvd.broadcast(np.int16([rank]), 2)],
        "grads": tf.gradients([hvd.allreduce(x), sent], x) + tf.gradients(gathered**2, rows),
    }), hvd.broadcast_object({"from": rank}, 2)  # fmt: skip
    odd, fine = hvd.allreduce(tf.zeros([1 + (rank == 2)])), hvd.allreduce(1.0, average=False)
    yield outcome(session.run, odd), session.run(fine)
    # Threads ask in whichever order they come.
    both, found = [hvd.allreduce(float(each * rank)) for each in (1, 10)], {}
    threads = [threading.Thread(target=lambda t=t: found.update({t: session.run(t)})) for t in both]
    for thread in threads[:: -1 if rank else 1]:
        thread.start()
        time.sleep(0.05)
    for thread in threads:
        thread.join()
    yield [found[each] for each in both]
    yield outcome(session.run, fine), outcome(session.run, fine)


@pytest.mark.parametrize("dead", [0, 2])
def test_collectives_and_a_rank_that_dies(start, dead):
    processes = start(3, collectives)
    for rank, (found, sent) in enumerate(together(processes)):
        assert tf.nest.map_structure(lambda x: x.tolist(), found) == {
            "place": [rank, 3, rank, 1],
            "mean": [2, 4],
            "group": [3, [6, 12], [], [3]],
            "most": [6, 12],
            "gathered": [[1, 1], [2, 2], [2, 2]],
            "sent": [[2, 4], True, [2]],
            "grads": [[4, 4] if rank == 1 else [1, 1], [[6 * rank] * 2] * rank],
        }
        assert sent == {"from": 2}
    for message, total in together(processes):
        assert "FailedPreconditionError: Mismatched" in message and "rank 2 gives" in message
        assert total == 3
    assert together(processes) == [[1, 10]] * 3
    others = [each for rank, each in enumerate(processes) if rank != dead]
    for each in others:
        each.resume()
    os.kill(processes[dead].pid, signal.SIGKILL)
    for message in (message for each in others for message in each.hear()):
        assert message.startswith("UnknownError") and f"rank {dead} has exited, died" in message


def joining(place):
    yield outcome(hvd.init)


def test_a_rank_that_never_starts_is_named(start):
    (first,) = start(2, joining, only=[0], EVERGRAPH_CLUSTER_TIMEOUT=1)
    assert "rank 1 did not start in time" in next(first)


def test_a_token_rules_out_gloo(start):
    (first,) = start(2, joining, only=[0], EVERGRAPH_CLUSTER_TOKEN="sesame")
    assert "Unset EVERGRAPH_CLUSTER_TOKEN" in next(first)


def test_mpi_ranks_find_each_other_on_one_machine_only(monkeypatch):
    for name, value in {"RANK": 1, "SIZE": 2, "LOCAL_SIZE": 2}.items():
        monkeypatch.setenv(f"OMPI_COMM_WORLD_{name}", str(value))
    assert ranks.place_from_environment()[:3] == (1, 2, "127.0.0.1")
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "1")
    with pytest.raises(ValueError, match="Set MASTER_ADDR"):
        ranks.place_from_environment()


def network(seed, optimizer):
    start = tf.keras.initializers.RandomNormal(seed=seed)
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer=start, input_dim=3)])
    model.compile(optimizer, "mse")
    return model


def horovod_keras(place, folder):
    hvd_keras.init()
    rank, callbacks = hvd_keras.rank(), hvd_keras.callbacks
    model = network(rank, hvd_keras.DistributedOptimizer(tf.keras.optimizers.SGD(0.1, 0.5)))
    data = X[rank:10:2], Y[rank:10:2]
    both = [callbacks.BroadcastGlobalVariablesCallback(0), callbacks.MetricAverageCallback()]
    model.fit(*data, verbose=0, callbacks=both)
    model.save(path := f"{folder}/{rank}.h5")
    model = hvd_keras.load_model(path)
    yield model.fit(*data, verbose=0, callbacks=both[1:]).history, model.get_weights()
    warming = [callbacks.LearningRateWarmupCallback(2)]
    yield model.fit(*data, epochs=3, verbose=0, callbacks=warming).history["lr"]


def test_horovod_trains_a_keras_model_as_one_process_would(start, tmp_path):
    processes, alone = (
        start(2, horovod_keras, tmp_path),
        network(0, tf.keras.optimizers.SGD(0.1, 0.5)),
    )
    losses = alone.fit(X[:10], Y[:10], epochs=2, verbose=0).history["loss"]
    for history, weights in together(processes):
        assert_close(history["loss"], losses[1:])
        assert_close(weights[0], alone.get_weights()[0])
    assert_close(together(processes), [[0.075, 0.1, 0.1]] * 2)


def fitted(model, *callbacks):
    history = model.fit(X, Y, 5, epochs=2, shuffle=False, verbose=0, callbacks=callbacks).history
    return history["loss"], model.get_weights()[0]


def estimated(folder, strategy=None, seed=0):
    def model_fn(features, labels, mode):
        start = tf.random_normal_initializer(seed=seed)
        guess = tf.layers.dense(features, 1, kernel_initializer=start)
        loss = tf.losses.mean_squared_error(labels, guess)
        train = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)

    def input_fn(input_context):
        rows = tf.data.Dataset.from_tensor_slices((X, Y)).repeat()
        rows = rows.shard(input_context.num_input_pipelines, input_context.input_pipeline_id)
        return rows.batch(input_context.get_per_replica_batch_size(4))

    config = tf.estimator.RunConfig(str(folder), train_distribute=strategy)
    model = tf.estimator.Estimator(model_fn, config=config)
    for steps in (2, 4):
        spec = tf.estimator.TrainSpec(input_fn, steps)
        tf.estimator.train_and_evaluate(model, spec, tf.estimator.EvalSpec(input_fn, 1))
    return model.get_variable_value("dense/kernel") if model.latest_checkpoint() else None


def mirrored(place, folder):
    strategy = tf.distribute.experimental.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model = network(place.index, tf.keras.optimizers.SGD(0.1, clipnorm=1))
    saving = tf.keras.callbacks.ModelCheckpoint(f"{folder}/{place.index}.h5")
    yield fitted(model, saving), estimated(folder / str(place.index), strategy, place.index)


@pytest.mark.parametrize("tf_config", [True, False])
def test_mirrored_workers_train_as_one_process_would(start, tmp_path, tf_config):
    chief, other = together(start(2, mirrored, tmp_path, tf_config=tf_config))
    losses, weights = fitted(network(0, tf.keras.optimizers.SGD(0.1, clipnorm=1)))
    for found, _ in (chief, other):
        assert_close(found[0], losses)
        assert_close(found[1], weights)
    assert_close(chief[1], estimated(tmp_path / "alone"))
    assert other[1] is None and [each.name for each in tmp_path.glob("*.h5")] == ["0.h5"]
