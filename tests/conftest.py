import random
import secrets
import signal

import hypothesis
import numpy as np
import pytest
import torch

from evergraph.base import releases
from evergraph.compiler import explanations
from evergraph.graph import Graph
from evergraph.session import Session

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile("seeded", derandomize=True, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """Even ops and shuffles with no seed draw the same numbers each time that a test runs."""
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)
    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(0)


@pytest.fixture(autouse=True)
def graph():
    """Each test builds in a graph of its own, with no release pinned or inferred."""
    with Graph().as_default() as fresh:
        yield fresh
    releases.pin(None)
    releases.infer(None)
    faults, explanations.faults[:] = list(explanations.faults), []
    if faults:  # Users get a notice and the plain kernels, but here a compiler's bug must show.
        raise faults[-1]


@pytest.fixture
def session():
    with Session() as opened:
        yield opened
