"""Trains on 2 servers and 4 workers through random kills and cut links, and audits the servers.

    python tools/soak_cluster.py [--kills 50] [--loopback]

Each task gets a network namespace of its own, which takes `unshare`, `nsenter` and `ip`. With
--loopback they share 127.0.0.1, and a stopped process stands in for a cut link.

Every step has a number. Besides training, it adds one on each server to its own entry of a ledger,
and to counters that all the workers fight over. At the end each step that returned must be in both
ledgers, none may be there twice, and the counters must equal the ledgers' sums. Worker 0 is never
killed, so that a worker's memory is followed as well as the servers'.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import namespaces
import numpy as np

import evergraph.v1 as tf
from evergraph.cli.launch import on_free_ports

SERVERS, WORKERS = 2, 4
STEPS_A_WORKER = 250_000
WIDE = 600_000  # Enough float32 values to go by gloo.
TIMEOUT_SECONDS = 5
PATIENCE_SECONDS = 120
ALLOWED_GROWTH = 0.1
FAILED, ACKNOWLEDGED = 1, 2

FORKS = multiprocessing.get_context("fork")  # This process never starts gRPC, so that is safe.


class Model:
    def __init__(self, jobs, device):
        self.number = tf.placeholder(tf.int32, [])
        with tf.device(tf.train.replica_device_setter(cluster=jobs, worker_device=device)):
            table = tf.get_variable("table", [20000, 32], partitioner=tf.fixed_size_partitioner(2))
            rows = tf.nn.embedding_lookup(table, tf.random_uniform([64], 0, 20000, tf.int32))
            loss = tf.reduce_mean(tf.square(tf.layers.dense(rows, 8) - 1))
            updates = [tf.train.AdamOptimizer(use_locking=True).minimize(loss)]
        with tf.device(device):
            ones = tf.fill([WIDE], tf.cast(tf.is_finite(loss), tf.float32))
        self.books = []
        for index in range(SERVERS):
            with tf.device(f"/job:ps/task:{index}"):
                ledger = tf.Variable(tf.zeros([WORKERS * STEPS_A_WORKER], tf.int32), False)
                counters = tf.Variable(tf.zeros([WIDE]), False)
            with tf.control_dependencies([ones]):  # So that both go in one request.
                updates.append(tf.scatter_add(ledger, self.number, 1, use_locking=True))
                updates.append(counters.assign_add(ones, use_locking=True))
            self.books.append((ledger, counters))
        self.step = tf.group(updates)


class Soak:
    def __init__(self, loopback):
        self.tasks = [("ps", i) for i in range(SERVERS)] + [("worker", i) for i in range(WORKERS)]
        if loopback:
            self.hosts, self.jobs = {}, on_free_ports(ps=SERVERS, worker=WORKERS)
        else:
            self.hosts = {task: namespaces.Host(n) for n, task in enumerate(self.tasks, 1)}
            addresses = [f"{host.address}:2222" for host in self.hosts.values()]
            self.jobs = {"ps": addresses[:SERVERS], "worker": addresses[SERVERS:]}
        self.outcomes = shared_array("b", WORKERS * STEPS_A_WORKER).reshape(WORKERS, -1)
        self.begun = shared_array("q", WORKERS)
        self.initialized, self.ending, self.idle = (shared_array("b", n) for n in (1, 1, WORKERS))
        self.processes = {}

    def start(self, task):
        self.processes[task] = FORKS.Process(target=self.live, args=task, daemon=True)
        self.processes[task].start()

    def live(self, job, index):
        if self.hosts:
            namespaces.enter(self.hosts[job, index].namespace)
        server = tf.train.Server(self.jobs, job, index)
        if job == "ps":
            server.join()
        model = Model(self.jobs, f"/job:worker/task:{index}")
        if index == 0:
            tf.Session(server.target).run(tf.global_variables_initializer())
            self.initialized[0] = True
        while not self.ending[0]:
            with contextlib.suppress(tf.errors.UnavailableError), tf.Session(server.target) as s:
                self.train(s, model, index)
        self.idle[index] = True
        if index == 0:
            self.wait_until(self.idle.all, "the workers to finish")
            sys.exit(not self.audit(tf.Session(server.target).run(model.books)))

    def train(self, session, model, index):
        while not self.ending[0]:
            number = self.begun[index]
            self.begun[index] += 1
            try:
                session.run(model.step, {model.number: index * STEPS_A_WORKER + number})
            except tf.errors.UnavailableError:
                self.outcomes[index, number] = FAILED
                raise
            self.outcomes[index, number] = ACKNOWLEDGED

    def audit(self, books):
        acknowledged, sound = self.outcomes.ravel() == ACKNOWLEDGED, True
        print(f"{acknowledged.sum()} steps acknowledged, of {self.begun.sum()} begun")
        for index, (ledger, counters) in enumerate(books):
            faults = {
                "lost": (ledger[acknowledged] == 0).sum(),
                "applied twice": (ledger > 1).sum(),
                "counters wrong": (counters != ledger.sum()).sum(),
            }
            print(f"ps {index}: {ledger.sum()} applied,", *(f"{n} {k};" for k, n in faults.items()))
            sound &= not any(faults.values())
        return sound

    def count(self, outcome):
        return (self.outcomes == outcome).sum(1)

    def wait_until(self, condition, what):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                sys.exit(f"gave up waiting for {what}")
            time.sleep(0.05)

    def wait_for_steps(self, workers, steps):
        goal = self.count(ACKNOWLEDGED)[workers] + steps
        self.wait_until(
            lambda: (self.count(ACKNOWLEDGED)[workers] >= goal).all(), f"steps of workers {workers}"
        )

    def kill_a_worker(self):
        """The victim may be starting, connecting or training."""
        time.sleep(random.uniform(0, 2))
        victim = "worker", random.randrange(1, WORKERS)
        if not (process := self.processes[victim]).is_alive():
            sys.exit(f"{victim} ended by itself, with status {process.exitcode}")
        process.kill()
        process.join()
        self.wait_for_steps([0], 3)
        self.start(victim)

    def cut_and_mend(self, task):
        everyone, pid = list(range(WORKERS)), self.processes[task].pid
        self.wait_for_steps(everyone, 10)
        cut_off = everyone if task[0] == "ps" else [task[1]]
        failures, started = self.count(FAILED), time.monotonic()
        self.hosts[task].cut_off() if self.hosts else os.kill(pid, signal.SIGSTOP)
        if self.hosts or task[0] == "ps":  # A stopped worker notices nothing.
            self.wait_until(lambda: (self.count(FAILED) > failures)[cut_off].all(), "errors")
            print(f"{task} cut off: UnavailableError within {time.monotonic() - started:.1f} s")
        time.sleep(TIMEOUT_SECONDS)
        self.wait_for_steps([each for each in everyone if each not in cut_off], 10)
        self.hosts[task].plug_in() if self.hosts else os.kill(pid, signal.SIGCONT)
        self.wait_for_steps(everyone, 10)

    def usage(self):
        """A row of megabytes, threads and open files for each server, and for worker 0."""
        rows = []
        for task in self.tasks[: SERVERS + 1]:
            folder = Path(f"/proc/{self.processes[task].pid}")
            pages = int((folder / "statm").read_text().split()[1])
            threads, files = (len(os.listdir(folder / each)) for each in ("task", "fd"))
            rows.append([pages * os.sysconf("SC_PAGE_SIZE") >> 20, threads, files])
        return rows

    def run(self, kills):
        for task in self.tasks:
            self.start(task)
            if task == ("worker", 0):
                self.wait_until(self.initialized.all, "the variables")
        cuts = {kills // 3: ("worker", 1), 2 * kills // 3: ("ps", 1)}
        self.wait_for_steps(list(range(WORKERS)), 30)
        usages, medians = [], []
        for done in range(1, kills + 1):
            self.kill_a_worker()
            if done in cuts:
                self.cut_and_mend(cuts[done])
            usages.append(self.usage())
            if done % 10 == 0 or done == kills:
                self.wait_for_steps(list(range(WORKERS)), 30)
                medians.append(np.median(usages[-10:], axis=0).astype(int))
                print(f"after {done} kills, median [MB, threads, files]:", *medians[-1].tolist())
        self.ending[0] = True
        chief = self.processes["worker", 0]
        chief.join(PATIENCE_SECONDS)
        growth = (medians[-1] / medians[0])[:, 0].max() - 1
        print(f"memory grew by at most {growth:.1%}")
        return chief.exitcode == 0 and growth < ALLOWED_GROWTH


def shared_array(code, size):
    return np.ctypeslib.as_array(FORKS.RawArray(code, size))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--loopback", action="store_true", help="make no namespaces")
    options = parser.parse_args()
    if options.kills < 20:
        parser.error("it takes 20 kills to compare memory")
    if not options.loopback:
        namespaces.restart_in_private_network()
    sys.stdout.reconfigure(line_buffering=True)
    os.environ["EVERGRAPH_CLUSTER_TIMEOUT"] = str(TIMEOUT_SECONDS)
    soak = Soak(options.loopback)
    try:
        passed = soak.run(options.kills)
    finally:
        for process in soak.processes.values():
            process.kill()
    print("passed" if passed else "FAILED")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
