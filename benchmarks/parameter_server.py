"""Three of the workloads with their variables in another process: `compare --program` this file."""

import os
import socket
import subprocess
import sys

import tensorflow.compat.v1 as tf
from harness import main
from workloads import embedding, mlp, tiny


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def start(job, addresses):
    cluster = tf.train.ClusterSpec({"ps": addresses[:1], "worker": addresses[1:]})
    return cluster, tf.train.Server(cluster, job_name=job, task_index=0)


if "PS_OF" in os.environ:
    start("ps", os.environ["PS_OF"].split())[1].join()

addresses = [free_address(), free_address()]
ps = subprocess.Popen([sys.executable, __file__], env=dict(os.environ, PS_OF=" ".join(addresses)))
try:
    cluster, server = start("worker", addresses)
    main([tiny, mlp, embedding], server.target, tf.train.replica_device_setter(cluster=cluster))
finally:
    ps.kill()
