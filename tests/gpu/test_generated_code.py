"""Generated kernels and CUDA graphs against the CPU's ordinary kernels."""

import shutil

import numpy as np
import pytest
from both_ways import check_compiled, compilations, session_in
from checks import assert_close

import evergraph.v1 as tf
from evergraph.backends.cuda import backend, driver, fused_launches, ptx, verdicts
from evergraph.base import settings
from evergraph.cli import self_test

pytestmark = pytest.mark.usefixtures("cuda")
rng = np.random.RandomState(0)


def real(*shape):
    return rng.randn(*shape).astype("float32")


@pytest.mark.parametrize(
    "shape", [(1,), (3, 1, 5), (257, 33), (2, 70000), (70000, 2), (9, 300, 31), (40, 3, 2, 50)]
)
def test_reductions_along_any_axes_share_a_loop(shape):
    x = tf.placeholder(tf.float32, shape)
    y, rank = tf.abs(x) + 1, len(shape)
    axes = [None, 0, -1, list(range(0, rank, 2)), list(range(1, rank))]
    fetches = [[tf.reduce_mean(y, each), tf.reduce_max(x, each)] for each in axes]
    check_compiled([y, fetches], [{x: real(*shape)}], calls_per_run=1)


def test_a_loop_reduces_what_it_overwrites():
    w = tf.Variable(real(40, 30))
    sums = [tf.reduce_sum(w * w, axis) for axis in (0, 1)]
    check_compiled([sums, w.assign(w * 0.5 + 1).op], [None] * 5)


def test_functions_that_only_torch_has_cut_a_loop():
    x, row = tf.placeholder(tf.float32, [6, 5]), tf.constant(real(5))
    shared = tf.tanh(x[::-1]) + row
    y = tf.erf(tf.sin(shared) * shared) + tf.pow(tf.abs(x), row) * shared
    wide = tf.exp(tf.cast(y, tf.float64) / 50) + 1
    check_compiled([y, tf.reduce_sum(wide, 0)], [{x: real(6, 5)} for _ in range(5)], 1)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 640, 2**16 + 1, 2**31 - 1])
def test_division_by_multiplying_is_exact(size):
    _, multiplier, shift = ptx.divisor_words(size)
    last = (ptx.LARGE - 1) // size * size
    for number in (0, size - 1, size, last - 1, last, ptx.LARGE - 1):
        assert number * multiplier < 2**64
        assert number * multiplier >> shift == number // size


def test_the_largest_loops_divide_in_full(monkeypatch):
    monkeypatch.setattr(fused_launches, "LARGE", 10)
    x = tf.placeholder(tf.float32, [7, 5, 3])
    y = tf.transpose(x) * 2 + x[:, 0, 0]
    check_compiled([y, tf.reduce_sum(y, 1)], [{x: real(7, 5, 3)}], 1)


@pytest.mark.parametrize("count", [0, 1, 300])
def test_rows_with_repeated_indices(count):
    ids, rows = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.float32, [None, 3])
    tables = [tf.Variable(real(9, 3)) for _ in range(3)]
    loss = tf.reduce_sum(tf.gather(tables[0], ids) * rows)
    indices = tf.cast(tf.stack([ids, ids // 2], 1), tf.int64)
    fetches = [
        tf.train.AdagradOptimizer(0.1).minimize(loss),
        tf.scatter_sub(tables[1], ids, rows).op,
        tf.scatter_update(tables[2], ids, rows).op,
        tf.unsorted_segment_sum(rows, ids - 2, 7),
        tf.sparse.sparse_dense_matmul(tf.SparseTensor(indices, rows[:, 0], [9, 5]), real(5, 4)),
    ]
    feeds = [{ids: rng.randint(9, size=count), rows: real(count, 3)} for _ in range(4)]
    assert check_compiled(fetches, feeds)


def test_seeded_numbers_are_the_cpus_bit_for_bit():
    check_compiled(tf.random_uniform([5, 77], seed=3) * 2 - 1, [None] * 5, 1, rtol=0, atol=0)


def test_the_torch_back_end_serves_a_gpu_that_failed_its_test(cuda, monkeypatch):
    monkeypatch.setitem(verdicts.known, cuda, verdicts.Verdict("wrong", "wrong"))
    monkeypatch.setenv(settings.COMPILE.name, "")  # So that what the self-test sets is undone.
    before = backend.runs.total()
    for build in self_test.CHECKS.values():
        for actual, expected in zip(*(self_test.outcomes(build, on) for on in (cuda, None))):
            assert_close(actual, expected, 1e-3, 1e-4)
    assert backend.runs.total() == before


def training():
    x, w = tf.placeholder(tf.float32, [4, 3]), tf.Variable(real(3, 5))
    labels = tf.placeholder(tf.int32, [4])
    loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.tanh(x @ w))
    feeds = [{x: real(4, 3), labels: rng.randint(5, size=4)} for _ in range(12)]
    return w, loss, tf.train.AdamOptimizer(0.1).minimize(loss), feeds


@pytest.mark.parametrize("wanted", [True, False])
def test_a_steady_step_is_one_graph_and_one_wait(wanted, counted, monkeypatch):
    monkeypatch.setenv(settings.CUDA_GRAPHS.name, str(int(wanted)))
    _, loss, train, feeds = training()
    with session_in("always") as session:
        session.run(tf.global_variables_initializer())
        counts = [counted(lambda feed=feed: session.run([loss, train], feed)) for feed in feeds]
    assert [counts[-1][kind] for kind in ("graph", "wait", "upload")] == [wanted, 1, 2]
    assert counts[-1]["launch"] < 25


def test_a_graph_follows_a_variable_that_moves():
    """A value that is still held makes the next write copy the variable."""
    w, loss, train, feeds = training()
    held, start = tf.identity(w), tf.global_variables_initializer()

    def results(mode):
        with session_in(mode) as session:
            session.run(start)
            found, kept = [], []
            for index, feed in enumerate(feeds):
                if index > 4:
                    kept.append(session._engine.context.run([held], {})[0])
                found.append(session.run([loss, train], feed)[0])
            return found, [each.cpu().numpy() for each in kept], session.run(w)

    before = backend.runs["graphs"]
    for actual, expected in zip(results("always"), results("never")):
        assert_close(np.array(actual), np.array(expected), 1e-4, 1e-5)
    assert backend.runs["graphs"] - before == len(feeds) - 2


def test_a_step_runs_on_if_its_graph_cannot_be_recorded(monkeypatch, capsys):
    launch = driver.launch

    def refuse_in_capture(*arguments):
        if backend.torch.cuda.is_current_stream_capturing():
            raise driver.DriverError("not while capturing")
        launch(*arguments)

    monkeypatch.setattr(driver, "launch", refuse_in_capture)
    _, loss, train, feeds = training()
    check_compiled([loss, train], feeds)
    assert "without a CUDA graph" in capsys.readouterr().err


def test_a_trace_names_the_ops():
    _, loss, train, feeds = training()
    metadata, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    with session_in("always") as session:
        session.run(tf.global_variables_initializer())
        session.run([loss, train], feeds[0], options, metadata)
    names = {node.node_name for each in metadata.step_stats.dev_stats for node in each.node_stats}
    assert "matmul" in names


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs NVIDIA's assembler")
def test_every_kind_of_kernel_assembles(cuda, simulator, monkeypatch):
    monkeypatch.setenv("SIMULATED_GPU_PTXAS", "ptxas")
    for each in (settings.COMPILE, settings.CUDA_GRAPHS):
        monkeypatch.setenv(each.name, "")  # So that what the self-test sets is undone.
    driver.load.cache_clear()
    assert self_test.run(cuda) == 0


def test_changing_sizes_share_a_trace_and_those_that_recur_get_a_graph():
    x, w = tf.placeholder(tf.float32, [None, None, 5]), tf.Variable(real(5, 3))
    loss = tf.reduce_mean(tf.square(tf.tanh(tf.tensordot(x, w, 1))))
    train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
    shapes = [(20 + n, 9 + n % 7) for n in range(12)] + [(21, 11), (25, 12)] * 13
    before = backend.runs["graphs"]
    with compilations() as traces:
        check_compiled(
            [loss, tf.tuple([loss], control_inputs=[train])],
            [{x: real(*shape, 5)} for shape in shapes],
        )
    assert len(traces) <= 4 and backend.runs["graphs"] - before == 2 * 3
