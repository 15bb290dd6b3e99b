"""Recorded steps, with a stand-in for CUDA that replays torch's calls on the same memory."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import evergraph.v1 as tf
from evergraph.runtime import cuda_graphs, engine


class Place:
    """Where a tensor is. Like a CUDA graph, it does not count as a user of that memory."""

    def __init__(self, tensor):
        self.dtype = tensor.dtype
        self.layout = (
            tensor.untyped_storage(),
            tensor.storage_offset(),
            tensor.shape,
            tensor.stride(),
        )

    def tensor(self):
        return torch.empty(0, dtype=self.dtype).set_(*self.layout)


class Capture(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, function, types, args=(), keywords=None):
        if function._schema.is_mutable:
            self.overwritten.append((Place(args[0]), args[0].clone()))
        result = function(*args, **keywords or {})
        self.calls.append(
            tree_map_only(torch.Tensor, Place, (function, args, keywords or {}, result))
        )
        return result

    def replay(self):
        for function, args, keywords, results in tree_map_only(Place, Place.tensor, self.calls):
            if function.is_view:
                continue
            for old, new in zip(tree_leaves(results), tree_leaves(function(*args, **keywords))):
                if isinstance(old, torch.Tensor):
                    old.copy_(new)


@pytest.fixture
def replays(monkeypatch):
    counted = []

    def record(work, device):
        with Capture() as capture:
            results = work()
        for place, before in reversed(capture.overwritten):  # Recording runs nothing.
            place.tensor().copy_(before)
        return lambda: counted.append(capture.replay()), results

    monkeypatch.setattr(cuda_graphs, "record", record)
    monkeypatch.setattr(cuda_graphs.RecordingLinker, "device", torch.device("cpu"))
    return counted


def training_run():
    rng = np.random.RandomState(0)
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 5])
        w, v = (tf.Variable(rng.randn(5, 5).astype(np.float32)) for _ in range(2))
        hidden = tf.tanh(tf.matmul(tf.nn.dropout(x, 0.8, seed=1), w))
        loss = tf.reduce_sum(tf.square(tf.matmul(hidden, v) - x))
        train = tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss)
        session.run(tf.global_variables_initializer())
        results = [session.run([loss, hidden, train], {x: rng.randn(n, 5)}) for n in [4, 3] * 8]
        return [result[:2] for result in results] + [session.run([w, v])]


def assert_same_when_recorded(monkeypatch):
    expected = training_run()
    monkeypatch.setattr(engine, "linker_for", cuda_graphs.RecordingLinker)
    for actual, wanted in zip(tree_leaves(training_run()), tree_leaves(expected), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)


def test_replayed_steps_give_the_same_numbers(replays, monkeypatch):
    assert_same_when_recorded(monkeypatch)
    assert len(replays) >= 10


def test_step_that_cannot_be_recorded_runs_as_before(replays, monkeypatch):
    def refuse(work, device):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(cuda_graphs, "record", refuse)
    assert_same_when_recorded(monkeypatch)
    assert not replays
