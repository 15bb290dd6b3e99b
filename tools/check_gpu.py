"""Checks Evergraph on this machine's GPU in under nine minutes, and writes one report.

    python tools/check_gpu.py [--device mps] [--report FILE]

It runs the doctor, the benchmarks beside hand-written PyTorch, the tests of GPUs, ops and the
compiler, and the recorded cases. A part that runs out of its time has failed, and the report keeps
what it had printed.
"""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 520
# Each process that uses a GPU takes some 500 MB of it.
PROCESSES = min(8, os.cpu_count() or 1)
GPU_CASES = ("devices", "seeds", "replicas", "gradients", "training", "layers", "session", "models")


def parts(device, simulated):
    """Each has a name, a command, and the time by which it must end, as a share of the whole."""
    python = [sys.executable]
    evergraph = python + (
        [str(ROOT / "tools/simulated_gpu.py")] if simulated else ["-m", "evergraph"]
    )
    yield "doctor", [*evergraph, "doctor"], 0.15
    if not simulated:
        yield (
            "benchmarks",
            [*python, "benchmarks/compare.py", "--gpu", device, "--rounds", "1"],
            0.4,
        )
    tests = ["tests/gpu", "tests/ops", "tests/compiler/test_random_graphs.py"]
    pytest = [*python, "-m", "pytest", "-q", "--tb=short", "-n", str(PROCESSES)]
    pytest += ["-p", "simulated_gpu"] * simulated
    yield "tests", pytest + tests, 0.65
    cases = " or ".join(f"{name}/" for name in GPU_CASES)
    yield "cases", pytest + ["tests/cases", "-k", cases], 1


def run(command, seconds, environment):
    """Its verdict and its output."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        process = psutil.Popen(
            command, cwd=ROOT, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
        try:
            verdict = "FAILED" if process.wait(max(seconds, 1)) else "passed"
        except psutil.TimeoutExpired:
            verdict = "FAILED: out of time"
            for each in [*process.children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
        output.seek(0)
        return verdict, output.read()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=("cuda", "mps"), default="cuda")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--simulated", action="store_true", help="try it out, with no benchmarks")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the time for all of it")
    options = parser.parse_args()
    environment = os.environ | {"EVERGRAPH_DEVICE": options.device, "OMP_WAIT_POLICY": "passive"}
    if options.simulated:
        kind = "mps" if options.device == "mps" else "cuda:2"
        environment |= {"SIMULATED_GPU": kind, "PYTHONPATH": str(ROOT / "tools")}
    report = f"# Evergraph on {'a SIMULATED' if options.simulated else 'a'} {options.device} GPU\n"
    start, verdicts = time.monotonic(), []
    for name, command, share in parts(options.device, options.simulated):
        began = time.monotonic()
        verdict, output = run(command, start + share * options.seconds - began, environment)
        verdicts.append(verdict)
        print(line := f"{name}: {verdict}, {time.monotonic() - began:.0f} s", flush=True)
        report += f"\n## {line}\n\n````\n$ {shlex.join(command)}\n{output.strip()}\n````\n"
        options.report.write_text(report, "utf-8")
        if "Programs will not start" in output:
            break
    print(f"The report is in {options.report}.")
    return int(set(verdicts) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
