"""With bf16, products and convolutions round their inputs, compiled or not, and nothing else."""

import numpy as np
import pytest
import torch
from both_ways import check_compiled, session_in

import evergraph.v1 as tf

rng = np.random.RandomState(0)


@pytest.fixture(autouse=True)
def bfloat16(monkeypatch):
    monkeypatch.setenv("EVERGRAPH_PRECISION", "bf16")


def rounded(x):
    return torch.tensor(x, dtype=torch.float32).bfloat16().double().numpy()


@pytest.mark.parametrize("mode", ["never", "always"])
@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("sizes", [(40, 70, 33), (5, 7, 3), (9, 2, 1), (400, 600, 70)])
def test_product(mode, flips, sizes):
    a, b = rng.randn(*sizes[:2]), rng.randn(*sizes[1:])
    a[0, 0], b[-1, -1] = np.nan, np.inf
    feed = {tf.placeholder(tf.float32): x.T if flip else x for x, flip in zip((a, b), flips)}
    with session_in(mode) as session, np.errstate(invalid="ignore"):
        actual = session.run(tf.matmul(*feed, *flips) + 0.1, feed)
        np.testing.assert_allclose(actual, rounded(a) @ rounded(b) + 0.1, atol=1e-4)


def test_convolution_and_its_gradients():
    x, w = tf.placeholder(tf.float32, [2, 6, 6, 3]), tf.placeholder(tf.float32, [3, 3, 3, 4])
    y = tf.nn.conv2d(x, w, [1] * 4, "SAME")
    feed = {each: rng.randn(*each.shape.as_list()) for each in (x, w)}
    check_compiled([y, tf.gradients(y, [x, w])], [feed], 1)
    with session_in("always") as session:
        exact = session.run(y, {each: rounded(value) for each, value in feed.items()})
        assert (session.run(y, feed) == exact).all()


def test_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv("EVERGRAPH_PRECISION", "half")
    with pytest.raises(ValueError, match="float32, bf16"):
        tf.Session()


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh"])
def test_exponentials_of_doubles_are_right_to_the_last_bits(name):
    sizes = np.concatenate([np.geomspace(1e-300, 700, 3000), np.linspace(0, 45, 3000)])
    values = np.concatenate([sizes, -sizes, [709.7, 710, 1e300, np.inf, -800, -np.inf, np.nan]])
    x = tf.placeholder(tf.float64, values.shape)
    with session_in("always") as session, np.errstate(over="ignore"):
        found = session.run(getattr(tf, name)(x), {x: values})
        np.testing.assert_allclose(found, getattr(np, name)(values), rtol=9e-16)
