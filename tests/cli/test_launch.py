import json
import os
import signal
import time

import pytest
from projects import EVERGRAPH, Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


# Each task leaves a file named for its process and for its child's; the workers wait for all.
TASK = """
    import glob, json, os, subprocess, sys, time
    config = json.loads(os.environ["TF_CONFIG"])
    print(json.dumps([sys.argv[1:], config]))
    for pid in (os.getpid(), subprocess.Popen(["sleep", "100"]).pid):
        open("%d.pid" % pid, "w").close()
    while len(glob.glob("*.pid")) < 6:
        time.sleep(0.02)
    print("ready", end="", file=sys.stderr)
    job, index = config["task"]["type"], config["task"]["index"]
    if os.environ.get("FAIL") == "%s%d" % (job, index):
        sys.exit(3)
    time.sleep(100 if job == "ps" or "FAIL" in os.environ else 0)
"""


def survivors(project):
    def is_running(pid):
        with os.popen(f"ps -o stat= -p {pid}") as ps:
            return ps.read().strip()[:1] not in ("", "Z")

    left, deadline = [path.stem for path in project.folder.glob("*.pid")], time.monotonic() + 20
    while (left := list(filter(is_running, left))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left


def test_tasks_are_told_their_places_and_servers_are_stopped(project):
    project.write("task.py", TASK)
    result = project.evergraph("launch", "--workers", "2", "--index-flag=task_id", "task.py", "-v")
    assert result.returncode == 0
    told = dict(line[1:].split("] ", 1) for line in result.stdout.splitlines())
    assert sorted(told) == ["ps 0", "worker 0", "worker 1"]
    flags, config = json.loads(told["worker 1"])
    ps, workers = config["cluster"]["ps"], config["cluster"]["worker"]
    assert len({*ps, *workers}) == 3 and config["task"] == {"type": "worker", "index": 1}
    hosts = [f"--ps_hosts={ps[0]}", f"--worker_hosts={','.join(workers)}"]
    assert flags == ["-v", "--job_name=worker", "--task_id=1", *hosts]
    assert "[worker 1] ready\n" in result.stderr
    assert not survivors(project)


@pytest.mark.parametrize("failing, name", [("worker0", "worker 0"), ("ps0", "ps 0")])
def test_one_failure_stops_the_cluster(project, failing, name):
    project.write("task.py", TASK)
    result = project.evergraph("launch", "--chief", "--no-flags", "task.py", FAIL=failing)
    assert result.returncode == 3 and f"{name} exited with status 3" in result.stderr
    assert "[chief 0] [[], " in result.stdout
    assert not survivors(project)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process(project, number):
    project.write("task.py", TASK)
    with project.start(*EVERGRAPH, "launch", "--workers=2", "task.py", FAIL="none") as process:
        while len(list(project.folder.glob("*.pid"))) < 6:
            time.sleep(0.05)
        process.send_signal(number)
        process.communicate()
    assert process.returncode == 128 + number
    assert not survivors(project)


RANKS = """
    import horovod.tensorflow as hvd
    import horovod.tensorflow.keras.callbacks
    import tensorflow as tf

    hvd.init()
    print(hvd.local_rank(), tf.Session().run(hvd.allreduce(hvd.rank() + 1.0)))
"""


def test_ranks_find_each_other(project):
    project.write("ranks.py", RANKS)
    result = project.evergraph("launch", "--ranks", "2", "ranks.py")
    assert result.returncode == 0, result.stderr
    assert sorted(result.stdout.splitlines()) == ["[rank 0] 0 1.5", "[rank 1] 1 1.5"]
    project.write("ranks.py", RANKS + "    hvd.alltoall")
    assert "horovod.tensorflow.alltoall is not" in (
        listed := project.evergraph("check", ".").stdout
    )
    assert "1 problem" in listed
    assert "other options" in project.evergraph("launch", "--ranks=2", "--ps=2", "ranks.py").stderr
