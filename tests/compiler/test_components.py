"""Tables of short vectors are reduced by component."""

import numpy as np
import pytest
from both_ways import check_compiled

import evergraph.v1 as tf
from evergraph.compiler.lowering import components

rng = np.random.RandomState(0)


@pytest.mark.parametrize("reduce", [tf.reduce_sum, tf.reduce_mean, tf.reduce_max])
@pytest.mark.parametrize("axes", [[-1], [1], [2], [0, 3], None])
def test_offsets_between_all_pairs(reduce, axes, monkeypatch):
    taken, split = [], components._component
    monkeypatch.setattr(components, "_component", lambda *x: taken.append(1) or split(*x))
    p, q = (tf.placeholder(tf.float32, [2, None, 3]) for _ in range(2))
    y = reduce(tf.square(p[:, :, None] - q[:, None]) * [1, 2, 3], axes, keepdims=axes == [2])
    feeds = [{p: rng.randn(2, n, 3), q: rng.randn(2, n + 9, 3)} for n in (30, 33, 41, 35)]
    check_compiled([y, tf.gradients(y * y / 1e3, [p, q])], feeds, 1, rtol=1e-3, atol=1e-3)
    assert taken or tf.test.is_gpu_available()
