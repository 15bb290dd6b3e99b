"""Linear algebra compiles with its gradients, and fails as its own kernels do."""

import numpy as np
import pytest
from both_ways import check_compiled, session_in
from projects import Project

import evergraph.v1 as tf

rng = np.random.RandomState(0)
SOLVERS = {
    "cholesky": lambda a, b: tf.cholesky(a),
    "cholesky solve": lambda a, b: tf.cholesky_solve(tf.cholesky(a), b),
    "upper": lambda a, b: tf.matrix_triangular_solve(a, b, lower=False),
    "upper adjoint": lambda a, b: tf.matrix_triangular_solve(a, b, False, True),
    "solve": lambda a, b: tf.matrix_solve(swapped(a), b),
    "solve adjoint": lambda a, b: tf.matrix_solve(swapped(a), b, adjoint=True),
    "inverse": lambda a, b: tf.matrix_inverse(a) + 2 * tf.matrix_inverse(swapped(a), True),
    "determinant": lambda a, b: tf.matrix_determinant(swapped(a) / 3),
    "log determinant": lambda a, b: tf.multiply(*tf.linalg.slogdet(swapped(a))),
}


def swapped(a):
    """With its first column last, so that factoring it must pivot."""
    return tf.concat([a[..., 1:], a[..., :1]], -1)


def system(batch, size):
    """A matrix that is not symmetric, and whose lower triangle is that of a definite one."""
    return rng.randn(*batch, size, size) / size + 3 * np.eye(size), rng.randn(*batch, size, 2)


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize(
    "dtype, batch, sizes",
    [(tf.float64, (), [1, 150]), (tf.float32, (2, 3), [3]), (tf.float64, (2,), [5, 6, 70, 66])],
)
def test_values_and_gradients(name, dtype, batch, sizes):
    a, b = (tf.placeholder(dtype, [*batch, None, last]) for last in (None, 2))
    y = SOLVERS[name](a, b)
    gradients = [each for each in tf.gradients(tf.sin(y), [a, b]) if each is not None]
    feeds = [dict(zip((a, b), system(batch, size))) for size in sizes]
    tolerance = 1e-10 if dtype is tf.float64 else 1e-4
    check_compiled([y, gradients], feeds, 1, tolerance, tolerance)


@pytest.mark.parametrize("name", ["cholesky", "upper", "solve", "inverse"])
def test_a_bad_matrix_is_an_error_and_changes_no_variable(name):
    a, total = tf.placeholder(tf.float64, [3, 3]), tf.Variable(np.float64(1))
    step = total.assign_add(tf.reduce_sum(SOLVERS[name](a, a) * 2))
    with session_in("always") as session:
        session.run(total.initializer)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"invertible|not successful"):
            session.run(step, {a: np.diag([1, 0, 1])})
        assert session.run(total) == 1


@pytest.mark.parametrize("shape", [(4, 4), (2, 3, 5), (2, 5, 3)])
def test_diagonals(shape):
    x = tf.placeholder(tf.float32, shape)
    diagonal = tf.matrix_diag_part(x * x)
    ys = [diagonal, tf.matrix_diag(diagonal), tf.matrix_set_diag(x, diagonal)]
    ys += [tf.diag(tf.diag_part(x))] if len(shape) == 2 else []
    check_compiled([ys, tf.gradients(list(map(tf.sin, ys)), x)], [{x: rng.randn(*shape)}], 1)


def test_a_filter_over_a_sequence_is_compiled_turn_by_turn():
    sequence, start = tf.placeholder(tf.float64, [None, 3, 3]), tf.Variable(3 * np.eye(3))
    states = tf.scan(lambda p, x: tf.matrix_inverse(p) + 3 * start + x, sequence, start)
    feeds = [{sequence: rng.randn(length, 3, 3)} for length in (20, 31, 17, 40)]
    assert check_compiled([states, tf.gradients(states**2, start)], feeds, rtol=1e-10) < 60


WITH_A_THREAD_COUNT = """
    import numpy as np, tensorflow as tf, torch
    torch.set_num_threads(2)
    x, session = tf.placeholder(tf.float64), tf.Session()
    for shape in [(200, 200), (3, 200, 200), (9, 63, 63), (2, 600, 600)]:
        a = np.random.RandomState(0).randn(*shape) / shape[-1] + np.eye(shape[-1])
        ys = tf.matrix_inverse(x), tf.matrix_solve(x, x * x), tf.matrix_determinant(x)
        expected = np.linalg.inv(a), np.linalg.solve(a, a * a), np.linalg.det(a)
        for found, right in zip(session.run([2 * y + 1 for y in ys], {x: a}), expected):
            np.testing.assert_allclose(found, 2 * right + 1)
"""


@pytest.mark.parametrize("mode", ["never", "always"])
def test_large_matrices_are_factored_after_a_thread_count_is_set(tmp_path, mode):
    (project := Project(tmp_path)).write("main.py", WITH_A_THREAD_COUNT)
    done = project.evergraph("run", "main.py", EVERGRAPH_COMPILE=mode)
    assert (done.returncode, done.stderr) == (0, "")
