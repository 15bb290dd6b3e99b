import numpy as np
import pytest
import torch
from native_memory import Memory

from evergraph.backends.cpu.kernels import normalization


@pytest.mark.parametrize("shape", [(2, 3, 1), (0, 4), (700, 64), (33, 19), (5, 5, 3), (3, 1500)])
@pytest.mark.parametrize(("radius", "beta"), [(4, 0.75), (0, 0.5), (11, 1.0), (2, 0.3)])
def test_lrn_and_its_gradient(shape, radius, beta):
    rng, memory, relu = np.random.default_rng(0), Memory(), radius == 4
    x = torch.tensor(rng.standard_normal(shape), requires_grad=True)
    dy, channels = rng.standard_normal(shape), torch.arange(shape[-1])
    band = ((channels[:, None] - channels).abs() <= radius).double()
    y = x * (1.5 + 0.2 * (x * x) @ band) ** -beta
    dx = torch.autograd.grad(y, x, torch.tensor(dy))[0] * ((x > 0) | (not relu))
    x, outs = memory.put(x.detach()), [memory.empty(*shape), memory.empty(*shape)]
    memory.run(
        normalization.lrn(x, outs[0], radius, 1.5, 0.2, beta)
        + normalization.lrn_gradient(x, memory.put(dy), outs[1], radius, 1.5, 0.2, beta, relu)
    )
    memory.check(outs[0], y.detach())
    memory.check(outs[1], dx)


@pytest.mark.parametrize("shape", [(1, 5), (3000, 1), (2500, 32), (77, 107), (40, 1030)])
@pytest.mark.parametrize("fused", [False, True])
def test_batch_norm_and_its_gradient(shape, fused):
    rng, memory = np.random.default_rng(0), Memory()
    x, scale, offset = (
        torch.tensor(rng.standard_normal(s).astype("f").astype("d"), requires_grad=True)
        for s in (shape, shape[1], shape[1])
    )
    dy, addend = torch.tensor(rng.standard_normal((2, *shape)))
    mean, variance = x.mean(0), x.var(0, correction=0)
    y = (x - mean) / (variance + 1e-3).sqrt() * scale + offset
    y = (y + addend).relu() if fused else y
    expected = [y, mean, variance, *torch.autograd.grad(y, [x, scale, offset], dy)]
    outs = [memory.empty(*value.shape) for value in expected]
    x, scale, offset, dy, addend = (memory.put(v.detach()) for v in (x, scale, offset, dy, addend))
    memory.run(
        normalization.batch_norm(
            x, scale, offset, *outs[:3], 1e-3, fused, addend if fused else None
        )
        + normalization.batch_norm_gradient(
            x, dy, scale, *outs[1:], 1e-3, outs[0] if fused else None
        )
    )
    for out, value in zip(outs, expected):
        memory.check(out, value.detach(), 1e-5)


def batch_moments(x):
    memory = Memory()
    ones, mean, variance = memory.put(np.ones(8)), memory.empty(8), memory.empty(8)
    out = memory.empty(*x.shape)
    memory.run(normalization.batch_norm(memory.put(x), ones, ones, out, mean, variance, 1e-3))
    return memory.get(mean), memory.get(variance)


def test_a_large_mean_does_not_swamp_the_variance():
    x = (1000 + np.random.default_rng(0).standard_normal((9000, 8))).astype("f")
    np.testing.assert_allclose(batch_moments(x)[1], x.var(0, dtype="d"), rtol=1e-3)


def test_an_empty_batch_has_nan_moments():
    assert np.isnan(batch_moments(np.zeros((0, 8)))).all()
