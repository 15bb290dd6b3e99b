"""Whether generated kernels and CUDA graphs have passed their self-test on a GPU.

The test runs in a child process, so that a crash or a hang costs the program nothing.
"""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import llvmlite
import torch

from evergraph.backends.cuda import driver
from evergraph.base import settings
from evergraph.base.messages import notice
from evergraph.runtime import hardware

_SECONDS = 300
PARTS = ("kernels", "graphs")


class Verdict(NamedTuple):
    """For each part, why it must not be used; empty if it has passed."""

    kernels: str = ""
    graphs: str = ""


known: dict[torch.device, Verdict] = {}
_lock = threading.Lock()


def verdict_on(device: torch.device) -> Verdict:
    with _lock:
        if device not in known:
            try:
                known[device] = _stored(device) or _first_test(device)
            except driver.DriverError as error:
                known[device] = Verdict(str(error), str(error))
        return known[device]


def _first_test(device: torch.device) -> Verdict:
    notice(f"testing generated code on {hardware.name_of(device)}, once for this driver")
    return tested(device)[0]


def _path(device: torch.device) -> Path:
    """Its name covers all that could change the verdict."""
    release = Path("/proc/driver/nvidia/version")
    facts = [driver.version(), release.read_text() if release.exists() else ""]
    facts += [hardware.name_of(device), torch.__version__, llvmlite.__version__]
    facts += [each.read_text("utf-8") for each in sorted(Path(__file__).parent.glob("*.py"))]
    return settings.cache_folder("gpus") / hashlib.sha256("".join(facts).encode()).hexdigest()[:32]


def _stored(device: torch.device) -> Verdict | None:
    path = _path(device)
    try:
        return Verdict(**json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return None


def tested(device: torch.device) -> tuple[Verdict, list[str]]:
    """Runs the test now. Also gives the names of the checks that passed."""
    path = _path(device)
    command = [sys.executable, "-m", "evergraph", "doctor", "--self-test", str(device.index)]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("EVERGRAPH_")}
    environment[settings.CACHE.name] = str(path.parents[1].resolve())
    try:
        child = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
            env=environment,
            cwd=Path(__file__).parents[3],  # The program's own files could hide Python's modules.
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Verdict(*[f"the test did not finish: {error}"] * 2), []
    # The child names each check before it runs it, and each part that is whole.
    lines = child.stdout.splitlines()
    started = [line.removeprefix("checking ") for line in lines if line.startswith("checking ")]
    last_words = child.stderr.strip().rpartition("\n")[2] if child.returncode > 0 else ""
    cause = last_words or f"the test ended with status {child.returncode}"
    fault = f"{started[-1] if started else 'the test could not start'}: {cause}"
    verdict = Verdict(*["" if f"passed {part}" in lines else fault for part in PARTS])
    # A GPU that was busy or full may do better next time.
    if started and "ResourceExhausted" not in cause:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(verdict._asdict()))
    return verdict, started[:-1] if any(verdict) else started
