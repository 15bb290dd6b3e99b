import numpy as np
import pytest
from checks import assert_close, check_gradients, check_value, run
from scipy import special

import evergraph.v1 as tf

X = np.array([[0.2, 0.5, 0.9], [0.7, 0.35, 0.6]])
Y = np.array([0.8, 0.3, 1.7])
UNARY = {
    "abs": abs, "acos": np.arccos, "asin": np.arcsin, "asinh": np.arcsinh, "atan": np.arctan,
    "atanh": np.arctanh, "bessel_i0": special.i0, "bessel_i1e": special.i1e, "cos": np.cos,
    "cosh": np.cosh, "digamma": special.digamma, "erf": special.erf, "erfc": special.erfc,
    "exp": np.exp, "expm1": np.expm1, "lgamma": special.gammaln, "log": np.log, "log1p": np.log1p,
    "log_sigmoid": special.log_expit, "negative": np.negative, "reciprocal": np.reciprocal,
    "rsqrt": lambda x: x**-0.5, "sigmoid": special.expit, "sin": np.sin, "sinh": np.sinh,
    "sqrt": np.sqrt, "square": np.square, "tan": np.tan, "tanh": np.tanh,
}  # fmt: skip
BINARY = {
    "add": np.add, "atan2": np.arctan2, "divide": np.divide, "divide_no_nan": np.divide,
    "floormod": np.mod, "maximum": np.maximum, "minimum": np.minimum, "multiply": np.multiply,
    "pow": np.power, "squared_difference": lambda x, y: (x - y) ** 2, "subtract": np.subtract,
    "xdivy": np.divide, "xlogy": special.xlogy,
}  # fmt: skip


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_argument(name):
    function = getattr(tf.math, name)
    assert_close(run(function(X)), UNARY[name](X))
    check_gradients(function, X)


@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_arguments(name):
    function = getattr(tf.math, name)
    assert_close(run(function(tf.constant(X), Y + 0.013)), BINARY[name](X, Y + 0.013))
    check_gradients(function, X, Y + 0.013)


def test_incomplete_gamma_beta_and_zeta():
    check_value(tf.igamma, [Y, X], special.gammainc(Y, X))
    check_value(lambda x: tf.betainc(2, 3, x), [X], special.betainc(2, 3, X))
    check_gradients(tf.igamma, Y, X, order=1)
    check_gradients(lambda x: [tf.betainc(2, 3, x), tf.zeta(2, x), tf.polygamma(1, x + 1)], X)


@pytest.mark.parametrize("known", [lambda s: s, lambda s: [None] * len(s), lambda s: None])
@pytest.mark.parametrize(
    "shapes", [((2, 1, 3), (4, 1)), ((), (2,)), ((1, 2), (3, 2)), ((0, 2), (1,))]
)
def test_gradients_undo_broadcasting(known, shapes):
    holders = [tf.placeholder(tf.float32, known(shape)) for shape in shapes]
    feed = {x: np.ones(shape) for x, shape in zip(holders, shapes)}
    count = np.prod(np.broadcast_shapes(*shapes))
    for found, shape in zip(run(tf.gradients(tf.multiply(*holders), holders), feed), shapes):
        assert_close(found, np.full(shape, count / max(np.prod(shape), 1)))


def test_a_gradient_builds_nothing_for_static_broadcasts_or_unwanted_inputs():
    x = tf.placeholder(tf.float32, [None, 3])
    y = tf.matmul(x * 2.0 + tf.ones([3]), tf.ones([3, 3]))
    before = len(x.graph.get_operations())
    tf.gradients(y, x, y)
    assert [op.type for op in x.graph.get_operations()[before:]] == ["MatMul", "Mul"]


def test_integer_division():
    a, b = tf.constant([7, -7, 7, -(2**31)]), tf.constant([2, 2, -2, -1])
    assert run(a // b).tolist() == [3, -4, -4, -(2**31)]
    assert run(a % b).tolist() == [1, 1, -1, 0]
    assert run(tf.truncatediv(a, b)).tolist() == [3, -3, -3, -(2**31)]
    assert (a / b).dtype == tf.float64
    with pytest.raises(tf.errors.InvalidArgumentError, match="Integer division by zero"):
        run(a // 0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="negative integer powers"):
        run(a**b)


@pytest.mark.parametrize("dtype", [np.uint16, np.uint32, np.uint64])
def test_wide_unsigned_types(dtype):
    x, y = np.array([np.iinfo(dtype).max, 3], dtype), np.array([2, 5], dtype)
    check_value(
        lambda a, b: [
            a + b,
            a - b,
            a * b,
            a // b,
            a % b,
            a > b,
            tf.maximum(a, b),
            tf.reduce_max(a),
        ],
        [x, y],
        [x + y, x - y, x * y, x // y, x % y, x > y, np.maximum(x, y), x.max()],
    )
    check_value(tf.bitwise.right_shift, [x, y], x >> y)


def test_nan_and_zero_follow_tensorflow():
    assert_close(run(tf.maximum([np.nan, 1.0], [1.0, np.nan])), [np.nan, 1.0])
    assert run(tf.div_no_nan([1.0, 0.0], 0.0)).tolist() == [0, 0]
    assert run(tf.digamma([0.0, -1.0])).tolist() == [np.inf, np.inf]
    x = tf.constant([0.0, 4.0])
    assert run(tf.gradients(tf.where(x > 0, tf.sqrt(x), x), x))[0].tolist() == [1, 0.25]


def test_where():
    check_value(tf.where, [[True, False], X, -X], [X[0], -X[1]])
    check_value(tf.where, [X > 0.5], np.argwhere(X > 0.5))
    check_gradients(lambda x, y: tf.where_v2([[True], [False]], x, y), X, Y)
    assert run(tf.where([True, False], ["a", "b"], tf.constant(["c", "d"]) + "!")).tolist() == [
        b"a",
        b"d!",
    ]


@pytest.mark.parametrize(
    "build", [lambda x, y: tf.add_n([x, y]), lambda x, y: tf.where(x > 0, x, y)]
)
def test_some_ops_do_not_broadcast(build):
    x, y = (tf.placeholder(tf.float64, [None, 3]) for _ in range(2))
    with pytest.raises(tf.errors.InvalidArgumentError, match="same size and shape"):
        run(build(x, y), {x: X, y: X[:1]})


def test_complex_numbers():
    def parts(x, y):
        z = tf.exp(tf.complex(x, y)) / tf.conj(tf.complex(y, x)) * tf.tanh(tf.complex(x, x))
        return [tf.real(z), tf.imag(z), tf.abs(z), tf.angle(z)]

    z = np.exp(X + 1j * Y) / (Y - 1j * X) * np.tanh(X + 1j * X)
    check_value(parts, [X, Y], [z.real, z.imag, abs(z), np.angle(z)])
    check_gradients(parts, X, Y)


def test_types_never_mix_silently():
    with pytest.raises(TypeError, match="does not match"):
        tf.constant(1) + tf.constant(1.0)
    with pytest.raises(TypeError, match="Expected int32"):
        tf.constant(1) * 0.5
    assert run(tf.saturate_cast([300.0, -4.0], tf.uint8)).tolist() == [255, 0]
