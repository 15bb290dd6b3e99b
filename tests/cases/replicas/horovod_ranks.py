# reference: none
"""A Horovod script on two ranks, started with the variables that torchrun sets."""

import os
import socket
import subprocess
import sys

if "RANK" not in os.environ:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    common = dict(os.environ, WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__],
            env=dict(common, RANK=rank, LOCAL_RANK=rank),
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    for process in ranks:
        print(process.communicate(timeout=100)[0], end="")
    sys.exit(any(process.returncode for process in ranks))

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
rank = hvd.rank()
weight = tf.Variable(10.0 * rank)
table = tf.Variable(tf.zeros([3]))
loss = tf.square(weight - (1.0 + 2 * rank)) - tf.gather(table, [rank])[0]
optimizer = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(0.25))
train = optimizer.minimize(loss, tf.train.get_or_create_global_step())
gathered = hvd.allgather(tf.fill([rank + 1], rank))
with tf.train.MonitoredTrainingSession(hooks=[hvd.BroadcastGlobalVariablesHook(0)]) as session:
    for _ in range(2):
        session.run(train)
    values = session.run([weight, table, gathered])
print(rank, "of", hvd.size(), *(value.tolist() for value in values))
