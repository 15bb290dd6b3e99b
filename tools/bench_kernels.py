"""Times the generated kernels beside PyTorch's libraries: python tools/bench_kernels.py [WORD...]

Each figure is the best of many runs. Convolutions are counted at their direct cost, so Winograd's
algorithm can pass the peak.
"""

import sys
import time

import numpy as np
import torch

from evergraph.runtime.native import products
from evergraph.runtime.native.calls import FLOAT32, Buffer, Call, View, thread_count
from evergraph.runtime.native.ir import VECTOR, Function
from evergraph.runtime.native.jit import LANES
from evergraph.runtime.native.tape import Tape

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


def best_seconds(run):
    run()
    best, end = np.inf, time.perf_counter() + 0.06
    for turn in range(1 << 30):
        start = time.perf_counter()
        run()
        best = min(best, time.perf_counter() - start)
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
    print(f"| {name} | {ours * 1e6:.1f} | {library * 1e6:.1f} | {rates} |", flush=True)


def peak():
    f, turns = Function("peak"), 200_000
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


def main(words):
    peak()
    print("| kernel | µs | library µs | GFLOP/s | library GFLOP/s |\n|---|---|---|---|---|")
    for run, cases in [(product, PRODUCTS)]:
        for case in cases:
            name = " ".join(map(str, [run.__name__, *case])).strip()
            if all(word in name for word in words):
                run(name, *case)


if __name__ == "__main__":
    main(sys.argv[1:])
