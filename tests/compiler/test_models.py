"""Whole training steps compile into one native call, and match the ordinary kernels."""

import numpy as np
import pytest
from both_ways import check_compiled, native_runs, session_in

import evergraph.v1 as tf

rng = np.random.RandomState(0)


def weights(*shape):
    return tf.Variable((rng.randn(*shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32))


def check_training(loss, x, shapes, optimizer=None, calls_per_run=1):
    train = (optimizer or tf.train.MomentumOptimizer(0.01, 0.9)).minimize(loss)
    check_compiled([loss, train], [{x: rng.randn(*shape)} for shape in shapes], calls_per_run)


@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
@pytest.mark.parametrize("is_training", [True, False])
def test_convolutional_network(data_format, is_training):
    x = tf.placeholder(tf.float32, [None, 9, 9, 3])
    last = data_format == "NHWC"
    y = x if last else tf.transpose(x, [0, 3, 1, 2])
    two = [1, 2, 2, 1] if last else [1, 1, 2, 2]
    y = tf.nn.conv2d(y, weights(3, 3, 3, 8), [1] * 4, "SAME", data_format=data_format)
    y = tf.nn.relu(tf.nn.bias_add(y, weights(8), data_format))
    skip = y = tf.nn.max_pool(y, two, two, "SAME", data_format)
    y = tf.nn.depthwise_conv2d(y, weights(3, 3, 8, 1), [1] * 4, "SAME", data_format=data_format)
    statistics = [] if is_training else [tf.zeros([8]) + 0.1, tf.ones([8])]
    y = tf.nn.fused_batch_norm(
        y, weights(8), weights(8), *statistics, data_format=data_format, is_training=is_training
    )[0]
    y = tf.nn.avg_pool(tf.nn.lrn(tf.nn.relu(y + skip), 2), two, two, "VALID", data_format)
    check_training(tf.reduce_mean(tf.square(y - 1)), x, [(4, 9, 9, 3), (3, 9, 9, 3)] * 2)


@pytest.mark.parametrize("optimizer", ["Adam", "RMSProp", "Adadelta", "Ftrl", "GradientDescent"])
def test_classifier_with_dropout(optimizer):
    x = tf.placeholder(tf.float32, [None, 7])
    hidden = tf.nn.dropout(tf.nn.relu(tf.matmul(x, weights(7, 33)) + weights(33)), 0.8, seed=3)
    logits = tf.matmul(hidden + tf.random_normal(tf.shape(hidden), seed=4), weights(33, 5))
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(
        labels=tf.argmax(x[:, :5], 1), logits=logits
    )
    check_training(
        tf.reduce_mean(loss),
        x,
        [(6, 7), (130, 7)] * 2,
        getattr(tf.train, f"{optimizer}Optimizer")(0.01),
    )


def recurrence(x):
    kernel, bias = weights(24, 32), weights(32)

    def step(state, row):
        gate, value = tf.split(tf.matmul(tf.concat([row, state], 1), kernel) + bias, 2, 1)
        return state * tf.sigmoid(gate) + tf.tanh(value)

    return tf.scan(step, x, tf.zeros([tf.shape(x)[1], 16]))


def test_loop_is_unrolled_with_its_gradient():
    x = tf.placeholder(tf.float32, [None, None, 8])
    check_training(tf.reduce_mean(tf.square(recurrence(x))), x, [(5, 3, 8), (1, 3, 8), (9, 2, 8)])


def test_saved_values_cross_between_regions():
    x = tf.placeholder(tf.float32, [None, None, 8])
    loss = tf.reduce_mean(tf.square(tf.cumsum(recurrence(x))))
    check_training(loss, x, [(5, 3, 8), (2, 3, 8), (5, 3, 8)], calls_per_run=None)


def test_fed_sizes_conditions_and_trip_counts():
    size, flag, lengths = (
        tf.placeholder(tf.int32, []),
        tf.placeholder(tf.bool, []),
        tf.placeholder(tf.int32, [None]),
    )
    w = weights(3)
    start = tf.cond(flag, lambda: tf.ones([size, 3]) * w, lambda: tf.zeros([size, 3]) - w)
    bound = tf.reduce_max(lengths)
    _, end = tf.while_loop(
        lambda i, _: i < bound, lambda i, y: (i + 1, tf.tanh(y * w + 1)), [0, start]
    )
    feeds = [{size: n, flag: n % 2 == 0, lengths: [1, n, 2]} for n in (2, 3, 4, 2)]
    assert check_compiled([end, tf.gradients(end, w)], feeds)


def test_loop_that_data_ends():
    x = tf.placeholder(tf.float32, [4])
    (end,) = tf.while_loop(
        lambda y: tf.reduce_sum(y) < 100, lambda y: [y * 1.5 + 1], [x], return_same_structure=True
    )
    assert check_compiled([end, tf.gradients(end, x)], [{x: np.arange(4) * n} for n in (1, 9)])


@pytest.mark.parametrize("optimizer", ["Adagrad", "GradientDescent", "Adam", "RMSProp"])
def test_sparse_update(optimizer):
    ids = tf.placeholder(tf.int32, [None, 2])
    loss = tf.reduce_sum(tf.square(tf.nn.embedding_lookup(weights(12, 11), ids) - 1))
    train = getattr(tf.train, f"{optimizer}Optimizer")(0.1).minimize(loss)
    check_compiled([loss, train], [{ids: rng.randint(12, size=(n, 2))} for n in (9, 0, 9, 1)], 1)


def test_bad_data_raises_the_usual_error_and_changes_nothing():
    ids, table, steps = tf.placeholder(tf.int32, [2]), weights(3, 2), tf.Variable(0)
    loss = tf.reduce_sum(tf.square(tf.gather(table, ids)))
    train = tf.train.AdagradOptimizer(0.1).minimize(loss, steps)
    with session_in("always") as session:
        session.run(tf.global_variables_initializer())
        session.run(train, {ids: [0, 1]})
        before = session.run(table)
        with (
            native_runs() as runs,
            pytest.raises(tf.errors.InvalidArgumentError, match="is not in"),
        ):
            session.run(train, {ids: [0, 3]})
        assert len(runs) == 1
        assert session.run(steps) == 1
        assert (session.run(table) == before).all()


@pytest.mark.parametrize(
    "function", [tf.exp, tf.expm1, tf.log, tf.log1p, tf.tanh, tf.sigmoid, tf.sin]
)
@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
def test_functions_are_accurate_over_their_range(function, dtype):
    magnitudes = np.concatenate(
        [np.logspace(-30, 30, 2000), np.linspace(0, 100, 4000), [np.inf, np.nan]]
    )
    x = tf.placeholder(dtype, [None])
    check_compiled(function(x), [{x: np.concatenate([magnitudes, -magnitudes])}], 1, 1e-6, 1e-37)


def test_long_sum_keeps_its_precision():
    x = tf.placeholder(tf.float32, [None, 8])
    check_compiled([tf.reduce_sum(x), tf.reduce_mean(x, 0)], [{x: rng.rand(500_000, 8)}], 1, 2e-5)


@pytest.mark.parametrize("function", [tf.floordiv, tf.floormod, tf.truncatediv, tf.truncatemod])
@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_integer_division(function, dtype):
    x, y = tf.placeholder(dtype, [None, 1]), tf.placeholder(dtype, [None])
    numbers = np.arange(-9, 10).reshape(-1, 1)
    check_compiled(function(x, y), [{x: numbers, y: each} for each in ([3, -4, 1], [-1, 2, 7])], 1)
    with session_in("always") as session, pytest.raises(tf.errors.InvalidArgumentError):
        session.run(function(x, y), {x: numbers, y: [1, 0]})


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("shape", [(7, 7), (130, 130), (2, 3, 5, 5), (1, 1)])
def test_products_in_float64(transpose_a, transpose_b, shape):
    a, b = (tf.placeholder(tf.float64, shape) for _ in range(2))
    thin = b[..., :1, :] if transpose_b else b[..., :1]
    fetches = [tf.matmul(a, each, transpose_a, transpose_b) for each in (b, thin)]
    check_compiled(fetches, [{a: rng.randn(*shape), b: rng.randn(*shape)}], 1, 1e-12, 1e-12)


def test_indices_that_only_the_run_knows():
    x = tf.placeholder(tf.float32, [6, 5, 3])
    row = tf.cast(tf.argmax(x[:, 0, 0]), tf.int32)
    picked = tf.gather_nd(x, tf.stack([tf.range(4), tf.fill([4], row % 5)], 1))
    fetches = [tf.random_crop(x, [3, 2, 3], seed=1) * 2, x[row] + 1, x[:, row % 5 - 5] + 1]
    fetches += [picked, tf.gradients(tf.square(picked), x)]
    check_compiled(fetches, [{x: rng.randn(6, 5, 3)} for _ in range(6)], 1)


@pytest.mark.parametrize("adjoint", [False, True])
def test_sparse_product(adjoint):
    sparse, w = tf.sparse_placeholder(tf.float32), weights(6, 6)
    product = tf.sparse_tensor_dense_matmul(sparse, w, adjoint, adjoint)
    train = tf.train.AdamOptimizer(0.1).minimize(tf.nn.l2_loss(product))
    feeds = [{sparse: (rng.randint(6, size=(n, 2)), rng.randn(n), [6, 6])} for n in (9, 0, 9)]
    check_compiled([product, train], feeds, 1)


def test_updates_stay_compiled_while_shapes_keep_changing():
    x = tf.placeholder(tf.float32, [None, 7])
    train = tf.train.AdamOptimizer().minimize(tf.nn.l2_loss(tf.matmul(x, weights(7, 3))))
    with session_in("auto") as session:
        session.run(tf.global_variables_initializer())
        with native_runs() as runs:
            for size in range(1, 60):
                session.run(train, {x: np.ones([size, 7])})
    assert len(runs) > 20
    assert len(set(runs)) <= 2
