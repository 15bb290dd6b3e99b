import pytest

import evergraph.v1 as tf


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    tf.summary.FileWriterCache.clear()
