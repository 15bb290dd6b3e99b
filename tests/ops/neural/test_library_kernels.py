"""Sweeps the convolutions, pools and products that torch computes against NumPy in float64.

torch picks a kernel by shape, memory layout, thread count and instruction set, and some are wrong.
So all four vary here. SWEEP_SEEDS=100 makes the sweep longer.
"""

import itertools
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch
from both_ways import session_in

import evergraph.v1 as tf

SEEDS = range(int(os.environ.get("SWEEP_SEEDS", 2)))
DEPTHS = [1, 2, 3, 4, 7, 8, 9, 16, 17, 24, 33]
AVX2 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
}


@pytest.fixture(params=SEEDS)
def rng(request):
    before = torch.get_num_threads()
    torch.set_num_threads([2, 1, 3][request.param % 3])
    yield np.random.RandomState(request.param)
    torch.set_num_threads(before)


def pick(rng, *choices):
    return choices[rng.randint(len(choices))]


def operand(rng, feed, shape, channels_first=False):
    """A tensor that lies in memory in order, transposed or with gaps, and its value."""
    value = rng.randn(*shape).astype(np.float32)
    given = np.moveaxis(value, -1, 1) if channels_first else value
    layout = pick(rng, "plain", "plain", "transposed", "gaps")
    order = rng.permutation(len(shape)) if layout == "transposed" else np.arange(len(shape))
    stored = np.repeat(given.transpose(order), 1 + (layout == "gaps"), axis=-1)
    holder = tf.placeholder(tf.float32, stored.shape)
    feed[holder] = np.ascontiguousarray(stored)
    tensor = holder[..., ::2] if layout == "gaps" else tf.transpose(holder, np.argsort(order))
    return tensor, value.astype(np.float64)


class Windows:
    """Where each element of a sliding window lies in the padded input."""

    def __init__(self, sizes, window, strides, dilations, padding):
        self.pads, self.output, slices = [], [], []
        for size, length, stride, dilation in zip(sizes, window, strides, dilations):
            span = (length - 1) * dilation + 1
            count = -(-(size if padding == "SAME" else size - span + 1) // stride)
            missing = max((count - 1) * stride + span - size, 0)
            self.pads.append((missing // 2, missing - missing // 2))
            self.output.append(count)
            reach = (count - 1) * stride + 1
            slices.append([slice(i, i + reach, stride) for i in range(0, span, dilation)])
        self.taps = [(slice(None), *each) for each in itertools.product(*slices)]
        self.inside = (slice(None), *[slice(a, a + n) for (a, _), n in zip(self.pads, sizes)])

    def gather(self, x, fill=0.0):
        padded = np.pad(x, [(0, 0), *self.pads, (0, 0)], constant_values=fill)
        return np.stack([padded[tap] for tap in self.taps], -2)

    def scatter(self, x, parts):
        total = np.pad(np.zeros_like(x), [(0, 0), *self.pads, (0, 0)])
        for index, tap in enumerate(self.taps):
            total[tap] += parts[..., index, :]
        return total[self.inside]


def geometry(rng, rank, pointwise=False, dilated=False):
    window = [1 if pointwise else pick(rng, 1, 2, 3, 3, 5) for _ in range(rank)]
    strides = [1 if dilated else pick(rng, 1, 2, 2, 3) for _ in range(rank)]
    dilations = [pick(rng, 1, 2, 3) if dilated else 1 for _ in range(rank)]
    room = [0, 1, 2, 5, 8, 15, 31] if rank == 2 else [0, 1, 3, 5]
    sizes = [(k - 1) * d + 1 + pick(rng, *room) for k, d in zip(window, dilations)]
    if rng.rand() < 0.5:  # The usual square case has kernels of its own.
        window, strides, dilations, sizes = (
            [each[0]] * rank for each in (window, strides, dilations, sizes)
        )
    return sizes, window, strides, dilations, pick(rng, "SAME", "VALID")


def layout(rng, rank):
    """Whether channels come first, the data format, and a function to give sizes in its order."""
    first, axes = rng.rand() < 0.3, "DHW"[-rank:]
    if first:
        return first, f"NC{axes}", lambda each: [1, 1, *each]
    return first, f"N{axes}C", lambda each: [1, *each, 1]


def agree(label, tensors, feed, expected, channels_first=()):
    with session_in("never") as session:
        values = session.run(tensors, feed)
    for index, (value, wanted) in enumerate(zip(values, expected, strict=True)):
        value = np.moveaxis(value, 1, -1) if index in channels_first else value
        assert value.shape == wanted.shape, label
        error = np.abs(value - wanted).max()
        assert error <= 1e-4 * max(np.abs(wanted).max(), 1), f"result {index} of {label}"


@pytest.mark.parametrize("kind", ["plain", "pointwise", "dilated", "grouped", "depthwise", "3d"])
def test_convolutions(rng, kind):
    for _ in range(20):
        rank, feed = 3 if kind == "3d" else 2, {}
        pointwise = kind == "pointwise" or rng.rand() < 0.25
        sizes, window, strides, dilations, padding = shape = geometry(
            rng, rank, pointwise, kind == "dilated"
        )
        groups, inner, outer = 1, pick(rng, *DEPTHS), pick(rng, *DEPTHS)
        if kind == "grouped":
            groups = pick(rng, 2, 3)
        elif kind == "depthwise":
            groups, inner, outer, strides[1] = inner, 1, pick(rng, 1, 1, 2, 8), strides[0]
        batch, windows = pick(rng, 1, 2, 5, 16), Windows(*shape)
        first, data_format, full = layout(rng, rank)
        x, xs = operand(rng, feed, [batch, *sizes, groups * inner], first)
        depths = [groups, outer] if kind == "depthwise" else [inner, groups * outer]
        w, ws = operand(rng, feed, [*window, *depths])
        grad, grads = operand(rng, feed, [batch, *windows.output, groups * outer], first)
        build = {"depthwise": tf.nn.depthwise_conv2d_native, "3d": tf.nn.conv3d}
        y = build.get(kind, tf.nn.conv2d)(
            x, w, full(strides), padding, data_format=data_format, dilations=full(dilations)
        )
        parts = windows.gather(xs)
        by_group = parts.reshape(-1, len(windows.taps), groups, inner)
        filters, upstream = ws.reshape(-1, inner, groups, outer), grads.reshape(-1, groups, outer)
        by_part = np.einsum("ngo,tigo->ntgi", upstream, filters, optimize=True)
        expected = [
            np.einsum("ntgi,tigo->ngo", by_group, filters, optimize=True).reshape(grads.shape),
            windows.scatter(xs, by_part.reshape(parts.shape)),
            np.einsum("ntgi,ngo->tigo", by_group, upstream, optimize=True).reshape(ws.shape),
        ]
        label = xs.shape, ws.shape, shape, data_format
        agree(label, [y, *tf.gradients(y, [x, w], grad)], feed, expected, (0, 1) if first else ())


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pools(rng, kind, rank):
    for _ in range(15):
        sizes, window, strides, _, padding = shape = geometry(rng, rank)
        feed, windows = {}, Windows(*shape)
        batch, depth = pick(rng, 1, 2, 5), pick(rng, *DEPTHS)
        first, data_format, full = layout(rng, rank)
        x, xs = operand(rng, feed, [batch, *sizes, depth], first)
        grad, grads = operand(rng, feed, [batch, *windows.output, depth], first)
        pool = getattr(tf.nn, f"{kind}_pool{'3d' if rank == 3 else ''}")
        y = pool(x, full(window), full(strides), padding, data_format=data_format)
        if kind == "max":
            best = windows.gather(xs, -np.inf).argmax(-2)[..., None, :]
            shares = best == np.arange(len(windows.taps))[:, None]
        else:
            inside = windows.gather(np.ones_like(xs))
            shares = inside / inside.sum(-2, keepdims=True)
        expected = [
            (windows.gather(xs) * shares).sum(-2),
            windows.scatter(xs, shares * grads[..., None, :]),
        ]
        label = xs.shape, shape, data_format
        agree(label, [y, *tf.gradients(y, x, grad)], feed, expected, (0, 1) if first else ())


def test_products(rng):
    for _ in range(40):
        rows, inner, columns = (pick(rng, *DEPTHS, 65, 130, 257) for _ in range(3))
        feed, flip_a, flip_b = {}, rng.rand() < 0.5, rng.rand() < 0.5
        batch_a, batch_b = pick(rng, ([], []), ([], []), ([3], [3]), ([2, 1], [1, 3]), ([4], []))
        a, left = operand(rng, feed, batch_a + [rows, inner][:: -1 if flip_a else 1])
        b, right = operand(rng, feed, batch_b + [inner, columns][:: -1 if flip_b else 1])
        expected = (left.swapaxes(-1, -2) if flip_a else left) @ (
            right.swapaxes(-1, -2) if flip_b else right
        )
        label = left.shape, right.shape, flip_a, flip_b
        agree(label, [tf.matmul(a, b, flip_a, flip_b)], feed, [expected])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="not an x86 CPU")
def test_the_same_on_a_cpu_with_only_avx2():
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", __file__, "-k", "not avx2"],
        env=os.environ | AVX2,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stdout + done.stderr
