"""Times saving and restoring a 2 GiB checkpoint. An ordinary TensorFlow 1 program.

    evergraph run tools/time_checkpoint.py FOLDER [NUMBER_OF_VARIABLES]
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

COUNT = int(sys.argv[2]) if sys.argv[2:] else 32
VALUES, TURNS = (512 << 20) // COUNT, 3


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def main(parent):
    variables = [tf.Variable(tf.zeros([VALUES])) for _ in range(COUNT)]
    level = tf.placeholder(tf.float32, [])
    marks = [tf.scatter_update(each, VALUES - 1, level).op for each in variables]
    last = tf.gather(variables[-1], VALUES - 1)
    saver = tf.train.Saver(max_to_keep=None)
    times = {"save": [], "save + sync": [], "restore": []}
    with tf.Session() as session:
        for number, (variable, mark) in enumerate(zip(variables, marks)):
            session.run(variable.initializer)
            session.run(mark, {level: number})
        for _ in range(TURNS):
            os.sync()
            with tempfile.TemporaryDirectory(dir=parent) as folder:
                prefix = os.path.join(folder, "model")
                saving = seconds(lambda prefix=prefix: saver.save(session, prefix))
                times["save"].append(saving)
                times["save + sync"].append(saving + seconds(os.sync))
                session.run(marks[-1], {level: -1})
                times["restore"].append(seconds(lambda p=prefix: saver.restore(session, p)))
        assert session.run(last) == COUNT - 1
    for name, each in times.items():
        print(f"{name}: median {statistics.median(each):.2f} s of", *(f"{t:.2f}" for t in each))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"peak memory: {peak / (COUNT * VALUES * 4):.2f} times the checkpoint")


if __name__ == "__main__":
    main(sys.argv[1])
