import pytest
from clusters import Cluster

import evergraph.v1 as tf


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    """Two parameter servers in processes of their own, of which the second opens a folder."""
    with Cluster(ps=2, worker=2) as cluster:
        cluster.folder = tmp_path_factory.mktemp("opened")
        cluster.start("ps", 0)
        cluster.start("ps", 1, FOLDERS=cluster.folder)
        cluster.workers = [cluster.serve_here("worker", index) for index in range(2)]
        yield cluster


@pytest.fixture
def cluster(running):
    tf.Session.reset(running.workers[0])
    return running


@pytest.fixture(params=["from a task", "from a bare client"])
def target(request, cluster):
    return cluster.workers[0] if request.param == "from a task" else cluster.target("ps", 0)
