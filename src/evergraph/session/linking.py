"""Picks the back end that a session's steps are compiled for on each device."""

import torch

from evergraph.backends.cpu.backend import CpuBackend
from evergraph.backends.torch.backend import TorchBackend
from evergraph.base import settings
from evergraph.base.messages import notice
from evergraph.compiler.backend import Backend
from evergraph.compiler.linker import CompilingLinker
from evergraph.runtime.context import RunContext
from evergraph.runtime.executor import Linker


def linker_for(context: RunContext) -> Linker:
    mode, choice = settings.COMPILE.get(), settings.BACKEND.get()
    if mode == "never":
        return Linker(context)
    return CompilingLinker(context, lambda device: _backend(device, choice), mode == "always")


def _backend(device: torch.device, choice: str) -> Backend | None:
    if choice == "torch":
        return TorchBackend(device)
    if device.type == "cpu":
        return CpuBackend()
    # Metal lacks many kernels, and only an op's own can fall back to the host.
    return _for_cuda(device) if device.type == "cuda" else None


def _for_cuda(device: torch.device) -> Backend:
    from evergraph.backends.cuda.backend import CudaBackend  # Only a GPU's user pays for these.
    from evergraph.backends.cuda.verdicts import verdict_on

    verdict, wants_graphs = verdict_on(device), settings.CUDA_GRAPHS.is_on()
    if verdict.kernels:
        notice(
            f"the GPU runs PyTorch's kernels and no generated ones ({verdict.kernels}). "
            "`evergraph doctor` tests it again."
        )
        return TorchBackend(device)
    if verdict.graphs and wants_graphs:
        notice(f"CUDA graphs are not used ({verdict.graphs}). `evergraph doctor` tests again.")
    return CudaBackend(device, wants_graphs and not verdict.graphs)
