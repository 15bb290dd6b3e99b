"""The doctor, the choice of device, and what a program does on a GPU that fails its test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from evergraph.cli.main import main

SIMULATOR = str(Path(__file__).parents[2] / "tools" / "simulated_gpu.py")
PROGRAM = """
import simulated_gpu, tensorflow as tf
x = tf.placeholder(tf.float32, [4])
y = tf.reduce_sum(tf.nn.softmax(x) + abs(x))
with tf.Session() as session:
    print([round(float(session.run(y, {x: [1, 2, 3, n]}))) for n in range(25)][-1])
print(sorted({kind for kind, _ in simulated_gpu.counts} & {"launch", "generated kernel", "graph"}))
"""

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or torch.cuda.is_available(), reason="for the simulator"
)


def simulated(*arguments, **environment):
    command, environment = [sys.executable, SIMULATOR, *arguments], os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_machine_with_no_gpu(capsys):
    assert main(["doctor"]) == 0
    assert "Programs run on the CPU." in capsys.readouterr().out


def test_asking_for_a_device_that_is_missing(monkeypatch, capsys):
    from evergraph.session import Session

    monkeypatch.setenv("EVERGRAPH_DEVICE", "cuda")
    with pytest.raises(ValueError, match="cuda was asked for.*evergraph doctor"):
        Session()
    assert main(["doctor"]) == 1
    assert "Programs will not start" in capsys.readouterr().out


def test_a_mac_uses_its_cpu_unless_told_otherwise():
    done = simulated("run", "-c", PROGRAM, SIMULATED_GPU="mps")
    assert done.stdout == "31\n[]\n"
    assert done.stderr == "evergraph: running on the CPU; `--device mps` would use Apple's GPU\n"


@pytest.mark.parametrize(
    "fault, used, said",
    [
        ("kernels", ["launch"], "no generated ones (maps: its results differ"),
        ("crash", ["launch"], "no generated ones (maps: the test ended with status -6"),
        ("graphs", ["generated kernel", "launch"], "CUDA graphs are not used"),
    ],
)
def test_only_what_passed_is_used(fault, used, said, tmp_path):
    machine = {"SIMULATED_GPU": "cuda:1", "SIMULATED_GPU_FAULT": fault}
    done = simulated("run", "-c", PROGRAM, EVERGRAPH_CACHE=str(tmp_path), **machine)
    assert done.stdout == f"31\n{used}\n", done.stderr
    assert "testing generated code" in done.stderr and done.stderr.count(said) == 1
    if fault == "kernels":
        again = simulated("run", "-c", PROGRAM, EVERGRAPH_CACHE=str(tmp_path), **machine)
        assert "testing" not in again.stderr and said in again.stderr
        doctor = simulated("doctor", EVERGRAPH_CACHE=str(tmp_path), **machine)
        assert doctor.returncode == 1 and "generated kernels: not used" in doctor.stdout
