"""Times the generated kernels beside PyTorch's libraries: python tools/bench_kernels.py [WORD...]

Each figure is the best of many runs. Convolutions are counted at their direct cost, so Winograd's
algorithm can pass the peak.
"""

import functools
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F

from evergraph.backends.cpu.kernels import convolutions, depthwise, normalization, pooling, products
from evergraph.backends.cpu.kernels.calls import FLOAT32, Buffer, Call, View, thread_count
from evergraph.backends.cpu.kernels.jit import LANES
from evergraph.backends.cpu.kernels.tape import Tape
from evergraph.backends.cpu.kernels.writer import VECTOR, KernelWriter

# Batch, rows, depth, columns, and which operands are transposed.
PRODUCTS = [
    (1, 32, 8, 32, ""),
    (1, 2000, 20, 20, ""),
    (1, 2000, 20, 20, "b"),
    (1, 20, 2000, 20, "a"),
    (1, 2000, 20, 1, ""),
    (1, 2000, 1, 20, ""),
    (1, 1, 512, 2048, ""),
    (1, 1, 512, 2048, "b"),
    (1, 100, 784, 256, ""),
    (1, 784, 100, 256, "a"),
    (1, 100, 256, 256, "b"),
    (1, 32, 256, 512, ""),
    (1, 32, 512, 256, "b"),
    (1, 256, 1600, 512, "a"),
    (1, 128, 2304, 384, ""),
    (64, 64, 64, 64, "b"),
    (1, 1024, 256, 256, ""),
    (1, 256, 1024, 256, "a"),
    (1, 1024, 256, 1024, ""),
    (1, 1024, 1024, 256, "b"),
    (1, 1024, 1024, 256, "a"),
]
# Image shape, window, filters, stride.
CONVOLUTIONS = [
    ((128, 24, 24, 3), (5, 5), 64, 1),
    ((128, 12, 12, 64), (5, 5), 64, 1),
    ((32, 32, 32, 32), (3, 3), 32, 1),
    ((32, 32, 32, 32), (3, 3), 64, 2),
    ((32, 16, 16, 64), (3, 3), 64, 1),
    ((32, 8, 8, 128), (3, 3), 128, 1),
    ((32, 14, 14, 256), (1, 1), 64, 1),
    ((32, 16, 16, 64), (5, 5), 128, 2),
    ((32, 84, 84, 4), (8, 8), 32, 4),
    ((8, 4096, 1, 1), (31, 1), 16, 2),
    ((8, 2048, 1, 16), (31, 1), 32, 2),
    ((8, 512, 1, 32), (31, 1), 64, 2),
    ((8, 256, 1, 64), (31, 1), 64, 2),
]
IMAGES = [((128, 24, 24, 64),), ((128, 12, 12, 64),), ((32, 32, 32, 32),)]


def best_seconds(run):
    # With OMP_NUM_THREADS=1, CPU time keeps other programs out of the figures.
    clock = time.thread_time if thread_count() == 1 else time.perf_counter
    run()
    best, end = np.inf, clock() + 0.06
    for turn in range(1 << 30):
        start = clock()
        run()
        best = min(best, clock() - start)
        if start > end and turn > 2:
            return best


class Bench:
    def __init__(self):
        self.tensors = {}

    def view(self, tensor):
        buffer = Buffer(tensor.untyped_storage().nbytes())
        self.tensors[buffer] = tensor
        return View(buffer, 0, tuple(tensor.shape), tensor.stride(), FLOAT32)

    def seconds(self, calls, repeats=1):
        for buffer in (x for call in calls for x in (*call.reads, *call.writes)):
            if buffer not in self.tensors and buffer.contents is None:
                self.tensors[buffer] = torch.zeros(buffer.nbytes, dtype=torch.uint8)
        tape = Tape(calls * repeats, {key: x.data_ptr() for key, x in self.tensors.items()})
        return best_seconds(tape.run) / repeats


def report(name, operations, ours, *libraries):
    library = min(map(best_seconds, libraries))
    rates = f"{operations / ours / 1e9:.0f} | {operations / library / 1e9:.0f}"
    times = f"{ours * 1e6:.1f} | {library * 1e6:.1f}"
    print(f"| {name} | {times} | {rates if operations else '|'} |", flush=True)


def peak():
    f, turns = KernelWriter("peak"), 200_000
    sums = [f.variable(float(i), VECTOR) for i in range(12)]
    factor = f.cast(f.convert("sitofp", f.parameters[1], "float"), VECTOR)
    with f.loop(0, turns):
        for total in sums:
            total.set(f.math("fmuladd", factor, factor, total.get()))
    for total in sums:
        f.emit(f"store volatile {total.get()}, {f.allocate(1, VECTOR)}")
    seconds = Bench().seconds([Call(f.finish(), [], thread_count(), [], [])])
    print(f"peak: {2 * LANES * len(sums) * turns * thread_count() / seconds / 1e9:.0f} GFLOP/s")


def product(name, batch, rows, depth, columns, transposed):
    def matrix(letter, *shape):
        x = torch.randn(batch, *shape).squeeze(0)
        return x.mT.contiguous().mT if letter in transposed else x

    a, b, out = matrix("a", rows, depth), matrix("b", depth, columns), matrix("c", rows, columns)
    bench, operations = Bench(), 2 * batch * rows * depth * columns
    calls = products.matmul(bench.view(a), bench.view(b), bench.view(out))
    libraries = [lambda: torch.matmul(a, b, out=out)]
    if batch == 1 and torch.backends.mkldnn.is_available():
        libraries.append(lambda: torch.ops.mkldnn._linear_pointwise(a, b.mT, None, "none", [], ""))
    report(name, operations, bench.seconds(calls, 10 if operations < 1e8 else 1), *libraries)


def convolution(name, image, window, filters, stride):
    sizes = [-(-size // stride) for size in image[1:3]]
    spans = [(n - 1) * stride + taps - size for n, taps, size in zip(sizes, window, image[1:3])]
    pads = [(max(span, 0) // 2, (max(span, 0) + 1) // 2) for span in spans]
    x, w = torch.randn(image), torch.randn(*window, image[3], filters)
    y, bench = torch.randn(image[0], *sizes, filters), Bench()
    xv, wv, yv = map(bench.view, (x, w, y))
    dx, dw, out = (bench.view(v.clone()) for v in (x, w, y))
    geometry = (stride, stride), (1, 1), pads
    # The library gets its padding and its favourite layout for nothing.
    x, w, y = (
        v.contiguous(memory_format=torch.channels_last)
        for v in (F.pad(nchw(x), [*pads[1], *pads[0]]), w.permute(3, 2, 0, 1), nchw(y))
    )

    def backward(*mask):
        options = None, [stride] * 2, [0, 0], [1, 1], False, [0, 0], 1, [*mask, False]
        return lambda: torch.ops.aten.convolution_backward(y, x, w, *options)

    for part, calls, library in [
        ("", convolutions.conv2d(xv, wv, out, *geometry), lambda: F.conv2d(x, w, None, stride)),
        (" dx", convolutions.conv2d_input_gradient(yv, wv, dx, *geometry), backward(True, False)),
        (" dw", convolutions.conv2d_filter_gradient(xv, yv, dw, *geometry), backward(False, True)),
    ]:
        report(name + part, 2 * y.numel() * w.numel() // filters, bench.seconds(calls), library)


def nchw(x):
    return x.permute(0, 3, 1, 2)


def layers(name, image):
    bench, (count, size, _, channels) = Bench(), image
    x, dy, out = (bench.view(torch.randn(image)) for _ in range(3))
    pooled = bench.view(torch.randn(count, size // 2, size // 2, channels))
    scale, offset, *moments, dscale, doffset = (bench.view(torch.ones(channels)) for _ in range(6))
    w, same = bench.view(torch.randn(3, 3, channels, 1)), ((1, 1), (1, 1), ((1, 1), (1, 1)))
    pool, lrn = ((3, 3), (2, 2), ((0, 1), (0, 1))), (4, 1.0, 1e-4, 0.75)
    tensor, ones = nchw(bench.tensors[x.buffer]).requires_grad_(), torch.ones(channels)
    for part, forward, backward, library in [
        (
            "max pool",
            pooling.max_pool(x, pooled, *pool),
            pooling.max_pool_gradient(x, pooled, out, *pool),
            lambda: F.max_pool2d(tensor, 3, 2, ceil_mode=True),
        ),
        (
            "lrn",
            normalization.lrn(x, out, *lrn),
            normalization.lrn_gradient(x, dy, out, *lrn),
            lambda: F.local_response_norm(tensor, 9),
        ),
        (
            "batch norm",
            normalization.batch_norm(x, scale, offset, out, *moments, 1e-3),
            normalization.batch_norm_gradient(x, dy, scale, *moments, out, dscale, doffset, 1e-3),
            lambda: F.batch_norm(tensor, None, None, ones, ones, training=True),
        ),
        (
            "depthwise",
            depthwise.conv2d(x, w, out, *same),
            depthwise.conv2d_input_gradient(dy, w, out, *same),
            lambda: F.conv2d(tensor, torch.ones(channels, 1, 3, 3), None, 1, 1, 1, channels),
        ),
    ]:
        y = library()
        gradient = functools.partial(torch.autograd.grad, y, tensor, y.detach(), retain_graph=True)
        report(f"{name} {part}", 0, bench.seconds(forward), library)
        report(f"{name} {part} dx", 0, bench.seconds(backward), gradient)


def main(words):
    peak()
    print("| kernel | µs | library µs | GFLOP/s | library GFLOP/s |\n|---|---|---|---|---|")
    for run, cases in [(product, PRODUCTS), (convolution, CONVOLUTIONS), (layers, IMAGES)]:
        for case in cases:
            name = " ".join(map(str, [run.__name__, *case])).strip()
            if all(word in name for word in words):
                run(name, *case)


if __name__ == "__main__":
    main(sys.argv[1:])
