"""Clusters of real processes on loopback.

Each is forked from one process that has done the imports, so it starts in milliseconds.
"""

import importlib.util
import multiprocessing
import os
import sys
import tempfile
import threading
import time
import traceback
import types
from pathlib import Path
from typing import NamedTuple

import pytest

import evergraph.v1 as tf
from evergraph.cli.launch import on_free_ports

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["pytest", "evergraph.v1", "evergraph.cluster.client", "evergraph.cluster.service"]
)
_PATIENCE_SECONDS = 120


def wait_until(condition):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Place(NamedTuple):
    """What a task's program is told."""

    jobs: dict
    job: str
    index: int
    target: str

    @property
    def device(self):
        return f"/job:{self.job}/task:{self.index}"

    def setter(self):
        setter = tf.train.replica_device_setter(cluster=self.jobs, worker_device=self.device)
        return tf.device(setter)


def _load(path, name):
    spec = importlib.util.spec_from_file_location("program", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return getattr(module, name)


def _die_with_the_tests():
    multiprocessing.parent_process().join()
    os._exit(1)


def _live(pipe, environment, log, place, serves, program, arguments):
    threading.Thread(target=_die_with_the_tests).start()
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(log, os.O_WRONLY), 2)
    try:
        target = tf.train.Server(*place).target if serves else ""
        pipe.send((True, None))
        if program:
            steps = _load(*program)(Place(*place, target), *arguments)
            while pipe.recv():
                pipe.send((True, next(steps, None)))
    except Exception:
        pipe.send((False, traceback.format_exc()))


class Process:
    """Runs a generator, as far as its next `yield` each time that it is resumed."""

    def __init__(self, place, serves, program, arguments, environment):
        self._pipe, theirs = _FORKS.Pipe()
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        source = program and (program.__code__.co_filename, program.__name__)
        details = theirs, environment, self._log.name, place, serves, source, arguments
        self._process = _FORKS.Process(target=_live, args=details, daemon=True)
        with pytest.MonkeyPatch.context() as patch:  # Or the child imports the tests' runner.
            patch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))
            self._process.start()
        theirs.close()
        self.pid = self._process.pid
        self.hear()

    def resume(self):
        self._pipe.send(True)

    def hear(self):
        assert self._pipe.poll(_PATIENCE_SECONDS), f"no answer:\n{self.stderr}"
        succeeded, value = self._pipe.recv()
        assert succeeded, value
        return value

    def __next__(self):
        self.resume()
        return self.hear()

    @property
    def stderr(self):
        return Path(self._log.name).read_text()

    def kill(self):
        self._process.kill()
        self._process.join()
        self._pipe.close()
        self._log.close()


def together(processes):
    for process in processes:
        process.resume()
    return [process.hear() for process in processes]


class Cluster:
    def __init__(self, **sizes):
        self.jobs = on_free_ports(**sizes)
        self.processes = {}

    def start(self, job, index, program=None, *arguments, serves=True, **settings):
        """`program(place, *arguments)` is a generator. Settings go into its environment."""
        environment = os.environ | {f"EVERGRAPH_CLUSTER_{k}": str(v) for k, v in settings.items()}
        process = Process((self.jobs, job, index), serves, program, arguments, environment)
        self.processes[job, index] = process
        return process

    def start_all(self, job, *program, **settings):
        return [self.start(job, i, *program, **settings) for i in range(len(self.jobs[job]))]

    def serve_here(self, job, index):
        return tf.train.Server(self.jobs, job, index).target

    def target(self, job, index):
        return f"grpc://{self.jobs[job][index]}"

    def kill(self, job, index):
        self.processes.pop((job, index)).kill()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for task in list(self.processes):
            self.kill(*task)
