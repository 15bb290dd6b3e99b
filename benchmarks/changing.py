"""Times models that get a new batch, often of a new shape, each step."""

import json
import sys
import time

import numpy as np
import tensorflow.compat.v1 as tf

CHECK_STEPS = 3
TIMED_SECONDS = 4.0


def load_reproducible_weights(session):
    """Initializers draw differently from one implementation to the next; these values do not."""
    rng = np.random.RandomState(1)
    for variable in sorted(tf.trainable_variables(), key=lambda v: v.name):
        shape = variable.shape.as_list()
        if len(shape) > 1:
            variable.load(rng.randn(*shape) / np.sqrt(max(shape[-1], np.prod(shape[:-1]))), session)
        elif shape and np.ptp(session.run(variable)) > 0:
            variable.load(0.1 * rng.randn(*shape), session)


def measure(workload):
    """`workload(rng)` returns (the step's op, a scalar to check, a function that makes one feed).

    The figure is the mean, so that compiling again for a new shape is paid for.
    """
    with tf.Graph().as_default():
        started = time.perf_counter()
        step, loss, make_feed = workload(np.random.RandomState(0))
        with tf.Session() as session:
            session.run([tf.global_variables_initializer(), tf.tables_initializer()])
            building = time.perf_counter() - started
            load_reproducible_weights(session)

            def timed_step():
                feed = make_feed()
                before = time.perf_counter()
                value = session.run([step, loss], feed)[1]
                return time.perf_counter() - before, float(value)

            first = [timed_step() for _ in range(CHECK_STEPS)]
            times = []
            while sum(times) < TIMED_SECONDS or len(times) < 5:
                times.append(timed_step()[0])
    return {
        "name": workload.__name__,
        "step_ms": float(np.mean(times)) * 1e3,
        "first_step_s": building + first[0][0],
        "losses": [value for _, value in first],
    }


def main(workloads):
    """Prints one JSON line for each workload named on the command line, or for all."""
    tf.disable_v2_behavior()
    for workload in workloads:
        if workload.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            try:
                print(json.dumps(measure(workload)), flush=True)
            except (AttributeError, ImportError):
                if tf.__version__.startswith("1."):  # TensorFlow 2 lacks contrib and tf.layers.
                    raise
