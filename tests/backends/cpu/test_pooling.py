import numpy as np
import pytest
import torch
import torch.nn.functional as F
from native_memory import Memory

from evergraph.backends.cpu.kernels import pooling
from evergraph.backends.cpu.kernels.calls import thread_count


def padded(x, pads, value):
    return F.pad(x.permute(0, 3, 1, 2), [*pads[1], *pads[0]], value=value)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.usefixtures("any_thread_count")
def test_pooling_and_its_gradients(seed):
    rng = np.random.default_rng([seed, thread_count()])
    for _ in range(20):
        window, strides = rng.integers(1, 5, (2, 2)).tolist()
        pads = [rng.integers(0, size, 2).tolist() for size in window]
        shape = (rng.choice([0, 1, 1, 3]), *rng.integers(4, 15, 2), rng.choice([1, 3, 16, 64, 109]))
        # Few distinct values make ties.
        x = torch.tensor(rng.integers(-3, 3, shape).astype(float), requires_grad=True)
        largest = F.max_pool2d(padded(x, pads, -np.inf), window, strides)
        total, count = (F.avg_pool2d(padded(v, pads, 0), window, strides) for v in (x, x * 0 + 1))
        ys = [y.permute(0, 2, 3, 1) for y in (largest, total / count.detach())]
        dy, relu = rng.standard_normal(ys[0].shape), rng.random() < 0.5
        dxs = [torch.autograd.grad(y, x, torch.tensor(dy))[0] for y in ys]
        dxs[0] *= (x > 0) | (not relu)

        memory, geometry = Memory(), (window, strides, pads)
        x, dy = memory.put(x.detach()), memory.put(dy)
        outs = [memory.empty(*view.shape) for view in (dy, dy, x, x)]
        memory.run(
            pooling.max_pool(x, outs[0], *geometry)
            + pooling.average_pool(x, outs[1], *geometry)
            + pooling.max_pool_gradient(x, dy, outs[2], *geometry, relu=relu)
            + pooling.average_pool_gradient(dy, outs[3], *geometry)
        )
        for out, expected in zip(outs, ys + dxs):
            memory.check(out, expected.detach())


def test_nan_wins_and_minus_infinity_still_takes_a_gradient():
    memory, geometry = Memory(), ((1, 3), (1, 3), ((0, 0), (1, 0)))
    x = memory.put(np.reshape([-np.inf, -np.inf, 1, np.nan, 2], (1, 1, 5, 1)))
    y, dx, dy = (
        memory.empty(1, 1, 2, 1),
        memory.empty(1, 1, 5, 1),
        memory.put(np.ones((1, 1, 2, 1))),
    )
    memory.run(pooling.max_pool(x, y, *geometry) + pooling.max_pool_gradient(x, dy, dx, *geometry))
    np.testing.assert_array_equal(memory.get(y).ravel(), [-np.inf, np.nan])
    np.testing.assert_array_equal(memory.get(dx).ravel(), [1, 0, 0, 1, 0])
