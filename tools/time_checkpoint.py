"""Times saving and restoring a 2 GiB checkpoint. An ordinary TensorFlow 1 program.

    evergraph run tools/time_checkpoint.py FOLDER
    /path/to/tensorflow-1.15/python tools/time_checkpoint.py FOLDER

Evergraph's save waits for the disk and TensorFlow's does not, so `save + sync` is shown too.
"""

import os
import resource
import statistics
import sys
import tempfile
import time

import tensorflow as tf

COUNT, VALUES, TURNS = 32, 16 << 20, 3


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def main(parent):
    variables = [tf.Variable(tf.zeros([VALUES])) for _ in range(COUNT)]
    level = tf.placeholder(tf.float32, [])
    fills = [tf.assign(each, tf.fill([VALUES], level)).op for each in variables]
    saver = tf.train.Saver(max_to_keep=None)
    times = {"save": [], "save + sync": [], "restore": []}
    with tf.Session() as session:
        for number, fill in enumerate(fills):
            session.run(fill, {level: number})
        for _ in range(TURNS):
            os.sync()
            with tempfile.TemporaryDirectory(dir=parent) as folder:
                prefix = os.path.join(folder, "model")
                saving = seconds(lambda prefix=prefix: saver.save(session, prefix))
                times["save"].append(saving)
                times["save + sync"].append(saving + seconds(os.sync))
                session.run(fills[-1], {level: -1})
                times["restore"].append(seconds(lambda p=prefix: saver.restore(session, p)))
        assert session.run(variables[-1])[-1] == COUNT - 1
    for name, each in times.items():
        print(f"{name}: median {statistics.median(each):.2f} s of", *(f"{t:.2f}" for t in each))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"peak memory: {peak / (COUNT * VALUES * 4):.2f} times the checkpoint")


if __name__ == "__main__":
    main(sys.argv[1])
