import numpy as np
import pytest
import torch
import torch.nn.functional as F
from native_memory import Memory

from evergraph.backends.cpu.kernels import convolutions, depthwise, winograd
from evergraph.backends.cpu.kernels.calls import thread_count


def check(rng, image, filter, strides, dilations, pads, module=convolutions, tolerance=3e-6):
    """Checks a convolution and both gradients against torch in float64; names the kernels used."""
    x, w = (torch.tensor(rng.standard_normal(s), requires_grad=True) for s in (image, filter))
    padded = F.pad(x.permute(0, 3, 1, 2), [*pads[1], *pads[0]])
    groups = image[3] if module is depthwise else 1
    weight = w.reshape(*filter[:2], filter[2] // groups, -1).permute(3, 2, 0, 1).contiguous()
    y = F.conv2d(padded, weight, None, strides, 0, dilations, groups).permute(0, 2, 3, 1)
    dy = rng.standard_normal(y.shape)
    dx, dw = torch.autograd.grad(y, [x, w], torch.tensor(dy))

    memory, geometry, y = Memory(), (strides, dilations, pads), y.detach().numpy()
    x, w, dy = memory.put(x.detach()), memory.put(w.detach()), memory.put(dy)
    outs = [memory.empty(*view.shape) for view in (dy, x, w)]
    options = {}
    if module is convolutions and rng.random() < 0.5:
        bias = rng.standard_normal(y.shape[3])
        y, options = np.maximum(y + bias, 0), {"bias": memory.put(bias), "relu": True}
    calls = module.conv2d(x, w, outs[0], *geometry, **options)
    calls += module.conv2d_input_gradient(dy, w, outs[1], *geometry)
    calls += module.conv2d_filter_gradient(x, dy, outs[2], *geometry)
    memory.run(calls)
    for out, expected in zip(outs, [y, dx, dw]):
        memory.check(out, expected, tolerance)
    return [call.kernel.name for call in calls]


def random_geometry(rng):
    window, strides = rng.choice([1, 1, 2, 3, 3, 5, 8], 2), rng.choice([1, 1, 2, 3], 2)
    dilations, pads = rng.choice([1, 1, 1, 2, 3], 2), rng.choice([0, 0, 0, 1, 2, 4], (2, 2))
    sizes = np.maximum((window - 1) * dilations + 1 - pads.sum(1), 1) + rng.choice([0, 1, 6, 13], 2)
    return (x.tolist() for x in (sizes, window, strides, dilations, pads))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.usefixtures("any_thread_count")
def test_convolutions_of_any_geometry(seed):
    rng = np.random.default_rng([seed, thread_count()])
    for _ in range(25):
        sizes, window, *geometry = random_geometry(rng)
        channels, filters = rng.choice([1, 3, 8, 16, 21, 40], 2).tolist()
        image = (int(rng.choice([0, 1, 1, 2, 2, 5, 5])), *sizes, channels)
        check(rng, image, (*window, channels, filters), *geometry, tolerance=5e-5)


@pytest.mark.parametrize("seed", range(1))
@pytest.mark.usefixtures("any_thread_count")
def test_depthwise_convolutions_of_any_geometry(seed):
    rng = np.random.default_rng([seed, thread_count()])
    for _ in range(25):
        sizes, window, *geometry = random_geometry(rng)
        channels, multiplier = int(rng.choice([1, 3, 16, 75])), int(rng.choice([1, 1, 2, 3]))
        image = (int(rng.choice([0, 1, 1, 2, 5])), *sizes, channels)
        check(rng, image, (*window, channels, multiplier), *geometry, module=depthwise)


@pytest.mark.parametrize(
    ("image", "filter", "strides", "pads"),
    [
        ((9, 12, 12, 64), (5, 5, 64, 64), (1, 1), ((2, 2), (2, 2))),
        ((5, 19, 23, 32), (3, 3, 32, 48), (1, 1), ((1, 1), (1, 1))),
        ((3, 30, 22, 80), (3, 3, 80, 32), (1, 1), ((0, 0), (0, 3))),
        ((7, 24, 23, 32), (5, 5, 32, 64), (2, 2), ((1, 2), (2, 2))),
        ((9, 30, 38, 48), (4, 4, 48, 64), (2, 2), ((1, 1), (1, 1))),
        ((4, 16, 31, 32), (4, 5, 32, 64), (1, 2), ((1, 2), (2, 2))),
        ((3, 1000, 1, 16), (31, 1, 16, 32), (2, 1), ((14, 15), (0, 0))),
        ((3, 2, 501, 32), (1, 9, 32, 32), (1, 1), ((0, 0), (4, 4))),
        ((9, 1, 200, 64), (1, 5, 64, 64), (1, 1), ((0, 0), (4, 0))),
    ],
)
@pytest.mark.usefixtures("any_thread_count")
def test_winograd(image, filter, strides, pads):
    names = check(np.random.default_rng(0), image, filter, strides, (1, 1), pads, tolerance=5e-5)
    assert names.count("winograd") == 2 and "winograd filter gradient" in names


def test_many_images_of_few_channels():
    check(np.random.default_rng(0), (41, 24, 24, 3), (5, 5, 3, 16), (1, 1), (1, 1), ((2, 2),) * 2)


@pytest.mark.parametrize(
    ("image", "filter", "output"),
    [
        ((2, 2, 5, 3), (3, 3, 3, 4), (2, 0, 3, 4)),
        ((2, 4, 5, 0), (3, 3, 0, 4), (2, 2, 3, 4)),
        ((2, 4, 5, 3), (3, 3, 3, 0), (2, 2, 3, 0)),
    ],
)
def test_empty_sums_are_zero(image, filter, output):
    memory, geometry = Memory(), ((1, 1), (1, 1), ((0, 0), (0, 0)))
    x, w, dy = (memory.put(np.ones(shape)) for shape in (image, filter, output))
    dx, dw, y = (memory.empty(*shape) for shape in (image, filter, output))
    memory.run(
        convolutions.conv2d(x, w, y, *geometry)
        + convolutions.conv2d_input_gradient(dy, w, dx, *geometry)
        + convolutions.conv2d_filter_gradient(x, dy, dw, *geometry)
    )
    for out in (y, dx, dw):
        memory.check(out, np.zeros(out.shape))


def test_a_wrong_output_shape_is_refused():
    memory = Memory()
    x, w, y = memory.empty(1, 5, 5, 2), memory.empty(3, 3, 2, 4), memory.empty(1, 5, 5, 4)
    with pytest.raises(ValueError, match=r"gives \[3, 3\]"):
        convolutions.conv2d(x, w, y, (1, 1), (1, 1), ((0, 0), (0, 0)))


def test_winograd_at_the_edges_of_small_images(monkeypatch):
    monkeypatch.setattr(winograd, "_pays", lambda *_: True)
    rng = np.random.default_rng(0)
    for _ in range(40):
        window, strides = [[5, 4], [2, 1], [3, 1], [1, 17]][rng.integers(4)], rng.choice([1, 2], 2)
        pads = rng.integers(0, 7, (2, 2))
        sizes = np.maximum(window - pads.sum(1), 1) + rng.integers(0, 20, 2)
        image, filter = (2, *sizes.tolist(), 16), (*window, 16, 48)
        check(rng, image, filter, strides.tolist(), (1, 1), pads.tolist(), tolerance=5e-5)
