import signal

import pytest

from evergraph.base import releases
from evergraph.graph import Graph
from evergraph.runtime import Session

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def graph():
    """Each test builds in a graph of its own, with no release pinned or inferred."""
    with Graph().as_default() as fresh:
        yield fresh
    releases.pin(None)
    releases.infer(None)


@pytest.fixture
def session():
    with Session() as opened:
        yield opened
