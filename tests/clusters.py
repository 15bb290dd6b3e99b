"""Clusters of real processes on loopback."""

import json
import os
import socket
import subprocess
import sys
import time

import evergraph.v1 as tf

_SERVE = """
import json, sys, evergraph.v1 as tf
server = tf.train.Server(json.loads(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
print("serving", flush=True)
sys.stdin.read()
"""


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Cluster:
    """A server ends when its standard input closes, so none outlives the tests."""

    def __init__(self, **sizes):
        self.jobs = {job: [free_address() for _ in range(size)] for job, size in sizes.items()}
        self.processes = {}

    def start(self, *tasks, **settings):
        """Each task is a (job, index). Settings are EVERGRAPH_CLUSTER_ variables."""
        env = os.environ | {f"EVERGRAPH_CLUSTER_{k}": str(v) for k, v in settings.items()}
        for job, index in tasks:
            command = [sys.executable, "-c", _SERVE, json.dumps(self.jobs), job, str(index)]
            self.processes[job, index] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, text=True
            )
        for task in tasks:
            assert self.processes[task].stdout.readline() == "serving\n"

    def serve_here(self, job, index):
        return tf.train.Server(self.jobs, job, index).target

    def target(self, job, index):
        return f"grpc://{self.jobs[job][index]}"

    def kill(self, job, index):
        process = self.processes.pop((job, index))
        process.kill()
        process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for task in list(self.processes):
            self.kill(*task)
