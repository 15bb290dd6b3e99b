import numpy as np
import pytest
from native_memory import Memory

from evergraph.backends.cpu.kernels import products
from evergraph.backends.cpu.kernels.calls import thread_count

SIZES = [0, 1, 1, 2, 3, 5, 7, 8, 10, 16, 17, 20, 33, 64, 100, 130, 400, 700, 1100]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("any_thread_count")
def test_products_of_any_shape_and_layout(seed):
    rng = np.random.default_rng([seed, thread_count()])
    for _ in range(40):
        m, k, n = (int(size) for size in rng.choice(SIZES, 3))
        rank = rng.choice([0, 0, 1, 2, 5]) if m * k + k * n + m * n < 20000 else 0
        batch = [int(size) for size in rng.integers(1, 4, rank)]
        a = rng.standard_normal([s if rng.random() < 0.8 else 1 for s in batch] + [m, k])
        b = rng.standard_normal([*batch[rng.integers(rank + 1) :], k, n])
        old, bias = rng.standard_normal([*batch, m, n]), rng.standard_normal(n)
        biased, relu, accumulate, packed = rng.random(4) < 0.25
        memory = Memory()
        a_view, b_view = (memory.put(x, rng.permutation(x.ndim)) for x in (a, b))
        out = memory.put(
            old if accumulate else old * np.nan, [*rng.permutation(rank + 1), rank + 1]
        )
        calls = []
        if packed and b.ndim == 2:
            calls, b_view = products.pack(b_view)
        bias_view = memory.put(bias) if biased else None
        memory.run(calls + products.matmul(a_view, b_view, out, bias_view, relu, accumulate))
        expected = a @ b + bias * biased + old * accumulate
        memory.check(out, np.maximum(expected, 0) if relu else expected, 1e-5)


def test_slices_reversals_and_broadcasts_are_read_in_place():
    rng, memory = np.random.default_rng(0), Memory()
    a, b = memory.put(rng.random((40, 90))), memory.put(rng.random((60, 70)))
    wide = memory.put(np.zeros((40, 50)))
    out = wide._replace(offset=3, shape=(40, 35))
    a = a._replace(offset=89, shape=(40, 30), strides=(90, -3))
    for strides in [(140, 2), (0, 1), (1, 0), (0, 0)]:
        b = b._replace(shape=(30, 35), strides=strides)
        memory.run(products.matmul(a, b, out))
        memory.check(wide, np.pad(memory.get(a) @ memory.get(b), [(0, 0), (3, 12)]))


def test_nan_and_infinity_stay_in_their_rows_and_columns():
    a, b = np.ones((13, 9)), np.ones((9, 21))
    a[12, 8], b[0, 20] = np.nan, np.inf
    memory = Memory()
    out = memory.empty(13, 21)
    memory.run(products.matmul(memory.put(a), memory.put(b), out, relu=True))
    memory.check(out, np.einsum("ik,kj", a, b))


@pytest.mark.parametrize(("count", "depth"), [(1, 5), (50, 32), (3, 600), (4, 0), (17, 32)])
def test_a_sum_of_products(count, depth):
    rng, memory = np.random.default_rng(count), Memory()
    a, b = rng.standard_normal((count, 37, depth)), rng.standard_normal((count, depth, 50))
    pairs = [(memory.put(x, rng.permutation(2)), memory.put(y)) for x, y in zip(a, b)]
    out = memory.empty(37, 50)
    memory.run(products.matmul_sum(pairs, out))
    memory.check(out, (a @ b).sum(0))


def test_mismatched_shapes_are_refused():
    memory = Memory()
    with pytest.raises(ValueError, match="can't give"):
        products.matmul(memory.empty(2, 3), memory.empty(4, 5), memory.empty(2, 5))


@pytest.mark.parametrize("rows, depth, columns", [(1, 515, 515), (3, 35, 1 << 13), (4, 3001, 100)])
def test_a_few_rows_times_a_large_matrix(rows, depth, columns):
    rng, memory = np.random.RandomState(0), Memory()
    a, b, bias = rng.randn(rows, depth), rng.randn(depth, columns), rng.randn(columns)
    out = memory.empty(rows, columns)
    operands = memory.put(a, [1, 0]), memory.put(b), out, memory.put(bias)
    memory.run(products.matmul(*operands, relu=True))
    memory.check(out, np.maximum(a @ b + bias, 0))
