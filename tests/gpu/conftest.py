"""These tests need a GPU, real or simulated: `make test-gpu` runs them on the simulated ones."""

import sys
from collections import Counter

import pytest

from evergraph.runtime.hardware import accelerators


@pytest.fixture(autouse=True)
def gpus():
    return accelerators() or pytest.skip("no GPU")


@pytest.fixture
def two_gpus(gpus):
    return gpus[1:] or pytest.skip("only one GPU")


@pytest.fixture
def cuda(gpus):
    return gpus[0] if gpus[0].type == "cuda" else pytest.skip("not CUDA")


@pytest.fixture
def simulator():
    return sys.modules.get("simulated_gpu") or pytest.skip("the GPU is real")


@pytest.fixture
def counted(simulator):
    """`counted(work)` gives what the work asked of the GPU, by kind."""

    def count(work):
        before = simulator.counts.copy()
        work()
        total = Counter()
        for (kind, _), number in (simulator.counts - before).items():
            total[kind] += number
        return total

    return count
