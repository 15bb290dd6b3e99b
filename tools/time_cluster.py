"""Measures what a parameter server's work costs, between two processes on loopback. Linux only.

    python tools/time_cluster.py

It reports CPU time, which other work on the machine changes less than it does the clock's.
"""

import math
import multiprocessing
import os
import time

import numpy as np

import evergraph.v1 as tf
from evergraph.cli.launch import on_free_ports

FORKS = multiprocessing.get_context("fork")  # This process never starts gRPC, so that is safe.
WARM_STEPS = 40
LINK_BYTES_A_SECOND = 10e9 / 8


def dense(batch, *widths):
    x = tf.random_normal([batch, widths[0]])
    for width in widths[1:]:
        x = tf.layers.dense(x, width, tf.tanh)
    return tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(x)))


def sparse(batch, rows, width):
    ids = tf.random_uniform([batch], 0, rows, tf.int32)
    found = tf.nn.embedding_lookup(tf.get_variable("table", [rows, width]), ids)
    return tf.train.AdagradOptimizer(0.1).minimize(tf.reduce_mean(tf.square(found)))


def convolutional(batch):
    x = tf.random_normal([batch, 32, 32, 3])
    for filters in (64, 64, 128):
        x = tf.layers.conv2d(x, filters, 5, padding="same", activation=tf.tanh)
        x = tf.layers.max_pooling2d(x, 2, 2)
    return tf.train.MomentumOptimizer(0.01, 0.9).minimize(tf.reduce_mean(tf.square(x)))


def echo(size):
    sent = tf.placeholder(tf.float32)
    with tf.device("/job:ps"):
        return tf.identity(sent), {sent: np.ones(size, "float32")}


MODELS = {
    "dense 8-32-10, batch 32": lambda: dense(32, 8, 32, 10),
    "dense 784-256-256-10, batch 100": lambda: dense(100, 784, 256, 256, 10),
    "2,048 rows of a 200,000 x 64 table": lambda: sparse(2048, 200000, 64),
    "three 5x5 convolutions, batch 128": lambda: convolutional(128),
}


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid gives.


def bytes_moved():
    from evergraph.cluster import transport

    return sum(stream.line.bytes_moved for stream in transport._streams)


def serve(jobs):
    tf.train.Server(jobs, "ps", 0).join()


def cost(build, steps):
    """The bytes, and the worker's and the server's CPU seconds, of one step."""
    jobs = on_free_ports(ps=1, worker=1)
    (server := FORKS.Process(target=serve, args=[jobs])).start()
    try:
        with tf.device(tf.train.replica_device_setter(cluster=jobs)):
            step, feeds = build()
        session = tf.Session(tf.train.Server(jobs, "worker", 0).target)
        session.run(tf.global_variables_initializer())
        readings = []
        for count in (min(steps, WARM_STEPS), steps):
            for _ in range(count):
                session.run(step, feeds)
            readings.append([bytes_moved(), cpu_seconds(os.getpid()), cpu_seconds(server.pid)])
        return np.diff(readings, axis=0)[0] / steps
    finally:
        server.kill()


def report_model(name):
    size, worker, server = cost(lambda: (MODELS[name](), {}), 100)
    # A worker waits for the server, and a link carries half of the bytes each way.
    transfer = size / 2 / LINK_BYTES_A_SECOND
    period = worker + server + 2 * transfer
    print(
        f"{name}: {size / 1e3:,.0f} kB,",
        f"worker {worker * 1e3:.2f} ms, server {server * 1e3:.2f} ms;",
        f"{period / server:.1f} workers a core, {period / transfer:.0f} a 10 Gbit/s link",
    )


def report_transport(way, values):
    from evergraph.cluster import wire

    os.environ["EVERGRAPH_CLUSTER_ONLY_GRPC"] = str(int(way == "gRPC"))
    if way == "TCP":
        wire.LARGE_BYTES = math.inf
    _, worker, server = cost(lambda: echo(values), 300 if values == 1 else 20)
    print(f"{4 * values:,} bytes there and back on {way}: {(worker + server) * 1e3:.2f} ms")


def in_new_process(function, *arguments):
    (process := FORKS.Process(target=function, args=arguments)).start()
    process.join()


def main():
    for name in MODELS:
        in_new_process(report_model, name)
    for values in (1, 250_000, 1_000_000, 16_000_000):
        for way in ("gRPC", "TCP", "gloo")[: 2 if values < 500_000 else 3]:
            in_new_process(report_transport, way, values)


if __name__ == "__main__":
    main()
