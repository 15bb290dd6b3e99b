"""Measures how the cost of a graph grows with its size, and whether memory stays flat.

evergraph run tools/bench_scale.py
"""

import gc
import resource
import time

import numpy as np
import tensorflow as tf


def resident_mb():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize() / 1e6


def unrolled(op_count):
    """Seconds to build an unrolled recurrence with its gradient, and to plan a training step."""
    gc.collect()
    with tf.Graph().as_default() as graph, tf.Session() as session:
        started = time.process_time()
        x = state = tf.placeholder(tf.float32, [4, 8])
        w = tf.Variable(tf.eye(8))
        for _ in range(op_count // 9):
            state = tf.tanh(tf.matmul(state, w) + x)
        train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(state))
        session.make_callable(train, [x])
        return graph.version, time.process_time() - started


def growth(batch_sizes, warm_up):
    """Resident megabytes after the first steps and after the rest."""
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 16])
        loss = tf.reduce_mean(tf.square(tf.layers.dense(tf.layers.dense(x, 64, tf.tanh), 1)))
        train = tf.train.AdamOptimizer().minimize(loss)
        session.run(tf.global_variables_initializer())
        for step, size in enumerate(batch_sizes):
            if step == warm_up:
                before = resident_mb()
            session.run([train, loss], {x: np.ones([size, 16], np.float32)})
        return before, resident_mb()


def main():
    print("100,000 steps: {:.0f} MB, then {:.0f} MB".format(*growth([32] * 101_000, 1000)))
    sizes = np.random.RandomState(0).permutation(11_000) + 1
    print("10,000 batch shapes: {:.0f} MB, then {:.0f} MB".format(*growth(sizes, 1000)))
    unrolled(1000)
    small, large = (min(unrolled(count) for _ in range(2)) for count in (10_000, 100_000))
    print(f"{small[0]} ops: {small[1]:.2f} s; {large[0]} ops: {large[1]:.2f} s")
    print(f"ten times the ops cost {large[1] / small[1]:.1f} times as much")


if __name__ == "__main__":
    main()
