# reference: none
"""One of two servers restarts. A worker that is back before the chief must not stall training."""

import os
import socket
import subprocess
import sys
import threading
import time

import tensorflow as tf


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return "127.0.0.1:%d" % probe.getsockname()[1]


cluster = {job: [free_address(), free_address()] for job in ("ps", "worker")}
SERVE = "import tensorflow as tf; tf.train.Server(%r, 'ps', 1).join()" % cluster
second_server = subprocess.Popen([sys.executable, "-c", SERVE])
first_server = tf.train.Server(cluster, "ps", 0)
steps = []
chief_is_back = threading.Event()


class SlowToComeBack(tf.train.SessionRunHook):
    """Stands for whatever the chief does between its restore and the optimizer's hook."""

    def after_create_session(self, session, coord):
        if steps:
            time.sleep(5)
            del steps[:]
            chief_is_back.set()


def work(index):
    server = tf.train.Server(cluster, "worker", index)
    setter = tf.train.replica_device_setter(
        cluster=cluster, worker_device="/job:worker/task:%d" % index
    )
    with tf.Graph().as_default(), tf.device(setter):
        step = tf.train.get_or_create_global_step()
        loss = tf.square(tf.Variable(1.0)) + tf.square(tf.Variable(2.0))
        optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(0.01), 2, 2)
        train = optimizer.minimize(loss, step)
        hooks = [] if index else [SlowToComeBack()]
        hooks.append(optimizer.make_session_run_hook(index == 0, num_tokens=0))
        session = tf.train.MonitoredTrainingSession(server.target, index == 0, "model", hooks=hooks)
        while True:
            steps.append(session.run(train))
            time.sleep(0.02)


def advances(seconds):
    deadline = time.time() + seconds
    while len(steps) < 20 and time.time() < deadline:
        time.sleep(0.1)
    return len(steps) >= 20


try:
    for index in range(2):
        threading.Thread(target=work, args=(index,), daemon=True).start()
    print("trains at first:", advances(40))
    second_server.kill()
    second_server.wait()
    second_server = subprocess.Popen([sys.executable, "-c", SERVE])
    print("the chief has restored:", chief_is_back.wait(45))
    print("trains again:", advances(15), flush=True)
finally:
    second_server.kill()
    os._exit(0)
