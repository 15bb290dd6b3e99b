"""`evergraph doctor`: names this machine's devices and versions, and tests generated GPU code."""

import argparse
import platform
import shutil
from importlib.metadata import version

import torch

from evergraph.backends.cuda import driver, verdicts
from evergraph.base import settings
from evergraph.base.threads import CORES
from evergraph.runtime import hardware

_PARTS = ("generated kernels", "CUDA graphs")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="evergraph doctor",
        description="Names the devices and versions, and tests generated code on each CUDA device. "
        "The status is 1 if a test fails.",
    )
    parser.add_argument("--self-test", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.self_test is not None:
        from evergraph.cli import self_test

        return self_test.run(torch.device("cuda", options.self_test))
    packages = (f"{name} {version(name)}" for name in ("evergraph", "torch", "llvmlite", "numpy"))
    print(f"{', '.join(packages)}, Python {platform.python_version()}")
    print(f"cpu: {platform.machine()}, {CORES} cores, {platform.platform()}")
    passed = [_examine(torch.device("cuda", index)) for index in range(torch.cuda.device_count())]
    if not passed:
        print(f"cuda: {_why_no_cuda()}")
    if torch.backends.mps.is_available():
        print("mps: Apple's GPU, which `evergraph run --device mps` uses")
    try:
        chosen = ", ".join(map(str, hardware.accelerators())) or "the CPU"
    except ValueError as error:
        print(f"Programs will not start, since {settings.DEVICE.name} is wrong: {error}")
        return 1
    print(f"Programs run on {chosen}.")
    return int(not all(passed))


def _why_no_cuda() -> str:
    if torch.version.cuda:
        return f"none that PyTorch's build for CUDA {torch.version.cuda} can use; try `nvidia-smi`"
    if shutil.which("nvidia-smi"):
        return "none, since this build of PyTorch lacks CUDA; https://pytorch.org has one with it"
    return "none"


def _examine(device: torch.device) -> bool:
    memory = torch.cuda.get_device_properties(device).total_memory / 2**30
    capability = ".".join(map(str, torch.cuda.get_device_capability(device)))
    print(f"{device}: {hardware.name_of(device)}, {memory:.0f} GiB, capability {capability}")
    try:
        print(f"  driver for CUDA {driver.version()}, PyTorch {torch.__version__}", flush=True)
        verdict, checks = verdicts.tested(device)
    except driver.DriverError as error:
        verdict, checks = verdicts.Verdict(str(error), str(error)), []
    if checks:
        print(f"  agrees with the CPU on: {', '.join(checks)}")
    for part, fault in zip(_PARTS, verdict):
        print(f"  {part}: {f'not used ({fault})' if fault else 'used'}")
    return not any(verdict)
