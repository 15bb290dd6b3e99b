"""Kills a training loop at random moments of its saves, and checks that nothing was lost.

    python tools/kill_saves.py [--kills 200] [--folder DIR]

After each SIGKILL the latest checkpoint must restore whole, and be no older than the last save
that had returned. Half the rounds save to one prefix over and over; the rest number their
checkpoints and keep only one.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import time

import numpy as np
import torch

import evergraph.v1 as tf


def save_for_ever(saver, step, advance, folder, numbered, report):
    with tf.Session() as session:
        if latest := tf.train.latest_checkpoint(folder):
            saver.restore(session, latest)
            saver.recover_last_checkpoints([latest])
        else:
            session.run(tf.global_variables_initializer())
        while True:
            session.run(advance)
            number = int(session.run(step))
            saver.save(session, f"{folder}/model", number if numbered else None)
            os.write(report, b"%d\n" % number)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--folder", help="where to make the scratch folder")
    options = parser.parse_args()
    # Forking spares each round the imports, and is safe only with no threads.
    torch.set_num_threads(1)
    step = tf.Variable(0.0, name="step")
    variables = [step, *(tf.Variable(np.zeros(50_000, np.float32)) for _ in range(4))]
    advance = [tf.assign_add(each, tf.ones_like(each)) for each in variables]
    saver = tf.train.Saver(max_to_keep=1)
    chance, lost, mid_write = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        for kill in range(options.kills):
            numbered = kill % 2
            folder = f"{scratch}/{numbered}"
            reading, writing = os.pipe()
            if (child := os.fork()) == 0:
                try:
                    save_for_ever(saver, step, advance, folder, numbered, writing)
                except BaseException as error:
                    sys.excepthook(type(error), error, error.__traceback__)
                os._exit(1)
            os.close(writing)
            with open(reading, "rb") as reports:
                done = [reports.readline()]
                start = time.monotonic()
                done.append(reports.readline())
                time.sleep(chance.uniform(0, 2 * (time.monotonic() - start)))
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                acknowledged = int([*done, *reports][-1])
            mid_write += any(name.endswith(".tmp") for name in os.listdir(folder))
            latest = tf.train.latest_checkpoint(folder)
            with tf.Session() as session:
                saver.restore(session, latest)
                values = np.unique(np.hstack(session.run(variables)))
            has_graph = tf.MetaGraphDef.FromString(tf.gfile.GFile(f"{latest}.meta", "rb").read())
            if len(values) != 1 or values[0] < acknowledged or not has_graph.graph_def.node:
                lost += 1
                print(f"kill {kill}: step {acknowledged} was saved, but {latest} holds {values}")
    print(f"{options.kills} kills, {mid_write} with a file half written, {lost} lost")
    return bool(lost)


if __name__ == "__main__":
    sys.exit(main())
