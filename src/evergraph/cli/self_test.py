"""Runs each kind of generated kernel, and CUDA graphs, on one GPU and compares with the CPU.

`backends/cuda/verdicts.py` starts this in a process of its own, and reads what it prints.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from evergraph import v1
from evergraph.backends.cuda import backend, verdicts
from evergraph.base import settings

tf: Any = v1  # Its submodules are loaded when they are first used.
_RUNS = 5  # Enough for a graph to be recorded and replayed.
CHECKS: dict[str, Callable[..., list[Any]]] = {}


def _check(build: Callable[..., list[Any]]) -> None:
    CHECKS[build.__name__.strip("_").replace("_", " ")] = build


class _Inputs:
    """Placeholders that get new values for every run."""

    def __init__(self) -> None:
        self._rng = np.random.RandomState(0)
        self._draws: dict[Any, Callable[[], Any]] = {}

    def real(self, *shape: int) -> Any:
        self._draws[x := tf.placeholder(tf.float32, shape)] = lambda: self._rng.randn(*shape)
        return x

    def below(self, limit: int, *shape: int) -> Any:
        self._draws[x := tf.placeholder(tf.int32, shape)] = lambda: self._rng.randint(
            limit, size=shape
        )
        return x

    def variable(self, *shape: int) -> Any:
        return tf.Variable(self._rng.randn(*shape).astype("float32") / 4)

    def feed(self) -> dict[Any, Any]:
        return {tensor: draw() for tensor, draw in self._draws.items()}


@_check
def _maps(given: _Inputs) -> list[Any]:
    x, row, whole = given.real(7, 5, 33), given.real(33), given.below(99, 7, 1, 33)
    smooth = tf.tanh(x) + tf.exp(row) / tf.sqrt(x * x + 1) - tf.log(abs(x) + 1) * tf.sin(row)
    chosen = tf.where(x > row, tf.floor(x), tf.round(x * 3)) + tf.cast(whole // 7 - 2, tf.float32)
    moved = tf.pad(tf.transpose(x)[::-2], [[1, 0], [0, 2], [0, 0]])
    return [smooth, chosen, moved, x < 0, tf.cast(x, tf.float64) / 3]


@_check
def _reductions(given: _Inputs) -> list[Any]:
    x, whole = given.real(1500, 3, 40), given.below(9, 50, 30)
    sums = [tf.reduce_mean(x * x, axes) for axes in (None, 0, 1, 2, [0, 2])]
    return [*sums, tf.reduce_max(x, [1, 2]), tf.reduce_min(-whole, 0), tf.nn.softmax(x[0])]


@_check
def _rows(given: _Inputs) -> list[Any]:
    tables, ids, rows = (
        [given.variable(20, 9) for _ in "abc"],
        given.below(20, 60),
        given.real(60, 9),
    )
    loss = tf.reduce_sum(tf.gather(tables[0], ids) * rows)
    updates = tf.scatter_add(tables[1], ids, rows), tf.scatter_update(tables[2], ids, rows)
    train = tf.group(tf.train.AdagradOptimizer(0.1).minimize(loss), *(each.op for each in updates))
    return [loss, tf.unsorted_segment_sum(rows, ids - 1, 20), train]


@_check
def _random_numbers(given: _Inputs) -> list[Any]:
    x = given.real(1001)
    return [x * tf.random_uniform([1001], seed=1) + 1, x + tf.random_normal([1001], seed=2)]


@_check
def _training(given: _Inputs) -> list[Any]:
    x = tf.nn.conv2d(given.real(4, 9, 9, 3), given.variable(3, 3, 3, 8), [1, 2, 2, 1], "SAME")
    x = tf.nn.fused_batch_norm(x, given.variable(8) + 1, given.variable(8))[0]
    x = tf.nn.max_pool(tf.nn.lrn(tf.tanh(x), 2, 1.0, 0.1, 0.75), [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    logits = tf.reshape(x, [4, 72]) @ given.variable(72, 5) + given.variable(5)
    loss = tf.losses.sparse_softmax_cross_entropy(given.below(5, 4), logits)
    return [loss, tf.train.AdamOptimizer(0.01, epsilon=0.01).minimize(loss)]


@_check
def _bad_indices(given: _Inputs) -> list[Any]:
    """Some runs fail, and must change nothing."""
    table, ids = given.variable(10, 4), given.below(13, 3)
    picked = tf.gather(table, ids * tf.maximum(1, (ids - 9) * 2**24))
    return [picked, table.assign_add(tf.ones([10, 4]) * tf.reduce_mean(picked)).op]


def outcomes(build: Callable[..., list[Any]], device: torch.device | None) -> list[Any]:
    settings.COMPILE.set("always" if device else "never")
    config = tf.ConfigProto(device_count={"GPU": int(device is not None)})
    config.gpu_options.visible_device_list = str(device.index) if device else ""
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        fetches = build(given := _Inputs())
        session.run(tf.global_variables_initializer())
        found = []
        for _ in range(_RUNS):
            try:
                found += [each for each in session.run(fetches, given.feed()) if each is not None]
            except tf.errors.InvalidArgumentError:
                found.append(np.nan)
        return found + session.run(tf.global_variables())


def _fault(build: Callable[..., list[Any]], device: torch.device, part: str) -> str:
    before = backend.runs[part]
    found, expected = outcomes(build, device), outcomes(build, None)
    if len(found) != len(expected) or not all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, 1e-3, 1e-4, equal_nan=True)
        for a, b in zip(found, expected)
    ):
        return "its results differ from the CPU's"
    return "" if backend.runs[part] > before else "it did not run"


def run(device: torch.device) -> int:
    torch.ones(1, device=device).cpu()  # If this fails, the GPU is busy and nothing is learnt.
    verdicts.known[device] = verdicts.Verdict()
    for part in verdicts.PARTS:
        settings.CUDA_GRAPHS.set(str(int(part == "graphs")))
        for name, build in CHECKS.items():
            print(f"checking {name}{' in a graph' * (part == 'graphs')}", flush=True)
            try:
                fault = _fault(build, device, part)
            except Exception as error:
                fault = f"{type(error).__name__}: {error}".partition("\n")[0]
            if fault:
                print(fault, file=sys.stderr)
                return 1
        print(f"passed {part}", flush=True)
    return 0
