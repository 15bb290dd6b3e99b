"""Seeded random graphs give the same results plain and on each back end."""

import os

import numpy as np
import pytest
from both_ways import check_compiled

import evergraph.v1 as tf

GRAPHS = int(os.environ.get("EVERGRAPH_RANDOM_GRAPHS", 40))
# These round alike both ways, so that a comparison never hinges on a last bit.
EXACT_UNARY = [
    tf.negative,
    tf.abs,
    tf.square,
    tf.sign,
    tf.floor,
    tf.nn.relu,
    tf.nn.relu6,
    tf.identity,
]
EXACT_BINARY = [tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.squared_difference]
SMOOTH = [
    tf.tanh,
    tf.sigmoid,
    tf.exp,
    tf.log,
    tf.log1p,
    tf.expm1,
    tf.rsqrt,
    tf.erf,
    tf.nn.softplus,
    tf.nn.elu,
    tf.nn.softmax,
    tf.reciprocal,
]


def moves(rng, x):
    """Ways to rearrange a [batch, 4, width] tensor that keep its shape."""
    width = int(x.shape[2])
    cut = rng.randint(width + 1)
    return [
        lambda: x[:, ::-1],
        lambda: tf.concat([x[:, :, cut:], x[:, :, :cut]], 2),
        lambda: tf.reshape(tf.transpose(x, [0, 2, 1]), [-1, 4, width]),
        lambda: tf.reshape(tf.transpose(x, [1, 0, 2]), tf.shape(x)) * tf.ones([4, width]),
        lambda: tf.stack(tf.unstack(x, axis=1)[::-1], 1),
        lambda: tf.pad(x[:, 1:3], [[0, 0], [2, 0], [0, 0]]),
        lambda: tf.tile(x[:, ::2], [1, 2, 1]),
        lambda: tf.gather(x, rng.randint(4, size=4), axis=1),
        lambda: tf.cast(
            tf.cast(tf.clip_by_value(tf.where(tf.is_nan(x), -tf.ones_like(x), x), -9, 9), tf.int32)
            * 3,
            tf.float32,
        ),
    ]


def pick(rng, choices):
    return choices[rng.randint(len(choices))]


def grow(rng, pool):
    x, y, z = (pick(rng, pool) for _ in range(3))
    kind = rng.randint(6)
    if kind == 0:
        return pick(rng, EXACT_UNARY)(x)
    if kind == 1:
        return tf.where(pick(rng, [tf.less, tf.equal, tf.greater_equal])(x, y), y, z)
    if kind == 2:
        return pick(rng, moves(rng, x))()
    if kind == 3:
        axes = [axis for axis in range(3) if rng.rand() < 0.5]
        y = pick(rng, [tf.reduce_max, tf.reduce_min])(y, axes, keepdims=True)
    return pick(rng, EXACT_BINARY)(x, y)


def values(rng, shape, odd):
    array = rng.randint(-8, 9, shape).astype(np.float32) / 4
    if odd:
        array[rng.rand(*shape) < 0.02] = pick(rng, [np.nan, np.inf, -np.inf])
    return array


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_random_graph(seed):
    rng = np.random.RandomState(seed)
    width, odd = pick(rng, [1, 3, 8, 20, 70]), rng.rand() < 0.5
    x = tf.placeholder(tf.float32, [None, 4, width])
    state, other = (tf.Variable(values(rng, [4, width], False)) for _ in range(2))
    pool = [x, x + state, x * other[0]]
    for _ in range(12):
        pool.append(grow(rng, pool))
    fetches = [
        pool[-1],
        pool[-1],
        pick(rng, pool),
        pick(rng, SMOOTH)(pick(rng, pool)),
        tf.identity(state),
    ]
    axes = [axis for axis in range(3) if rng.rand() < 0.5]
    fetches.append(tf.reduce_sum(tf.clip_by_value(tf.abs(pick(rng, pool)), 0, 4), axes))
    summary = tf.clip_by_value(tf.reduce_max(pick(rng, pool), 0), -2, 2)
    fetches += [
        state.assign(pick(rng, [summary, other, state[::-1], state - other])),
        other.assign_add(state),
    ]
    batches = [pick(rng, [0, 1, 2, 5, 96, 300]) for _ in range(4)]
    assert check_compiled(
        fetches, [{x: values(rng, [n, 4, width], odd)} for n in batches + batches[:1]]
    )


def sized_moves(rng, x):
    """Ways to use the sizes of a [batch, steps, width] tensor that keep its shape."""
    batch, steps, width = tf.unstack(tf.shape(x))
    cut, times = steps // rng.randint(1, 4), tf.cast(tf.range(steps), tf.float32)[:, None]
    return [
        lambda: x[:, ::-1],
        lambda: tf.concat([x[:, cut:], x[:, :cut]], 1),
        lambda: tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, steps, width]),
        lambda: tf.pad(x[:, 1:], [[0, 0], [0, 1], [0, 0]]),
        lambda: tf.tile(x[:, ::2], [1, 2, 1])[:, :steps],
        lambda: tf.gather(x, tf.range(steps - 1, -1, -1), axis=1),
        lambda: x * tf.sequence_mask(tf.range(batch), steps, tf.float32)[:, :, None],
        lambda: tf.minimum(x, times / 4),
        lambda: tf.maximum(x, tf.reduce_min(x, rng.randint(3), keepdims=True) + 1),
        lambda: tf.floor(tf.matmul(tf.matmul(x, x, transpose_b=True), tf.sign(x)) / 16) % 3,
        lambda: x + tf.floor(tf.random_uniform(tf.shape(x), seed=rng.randint(1, 99)) * 4) / 4,
        lambda: tf.where(tf.random_uniform([batch], seed=rng.randint(1, 99)) < 0.5, x, -x),
    ]


def changed(rng, x, y):
    x = pick(rng, sized_moves(rng, x))()
    x = pick(rng, [tf.add, tf.subtract, tf.maximum])(x, y) if rng.rand() < 0.5 else x
    return tf.clip_by_value(x, -4, 4)


def looped(rng, x, turns, counter):
    """A loop whose branches are picked by chance, by the data or by the turn."""

    def body(i, y, kept):
        y = changed(rng, y, x)
        chances = [
            lambda: tf.random_uniform([], seed=rng.randint(1, 99)) < 0.3,
            lambda: tf.reduce_sum(y) > 0,
            lambda: tf.equal(i % 3, 0),
        ]

        def counted():
            with tf.control_dependencies([counter.assign_add(1)]):
                return changed(rng, y, x) + 0

        def nested():
            return tf.cond(pick(rng, chances)(), lambda: changed(rng, y, x), lambda: y)

        branches = [counted, nested, lambda: changed(rng, y, x), lambda: -y]
        after = tf.cond(pick(rng, chances)(), pick(rng, branches), pick(rng, branches))
        after.set_shape(x.shape)
        write = lambda: kept.write(kept.size(), after)  # noqa: E731
        kept = tf.cond(pick(rng, chances)(), write, lambda: kept) if rng.rand() < 0.3 else write()
        return i + 1, after, kept

    kept = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, x)
    _, last, kept = tf.while_loop(lambda i, *_: i < turns, body, [0, x, kept])
    return [last, kept.stack()]


@pytest.mark.parametrize("seed", range(GRAPHS // 2))
def test_random_graph_whose_sizes_change(seed):
    rng = np.random.RandomState(seed)
    x = tf.placeholder(tf.float32, [None, None, None])
    pool = [x]
    for _ in range(6):
        pool.append(changed(rng, pick(rng, pool), pick(rng, pool)))
    fetches = [pool[-1], tf.reduce_mean(pick(rng, pool), rng.randint(3)), tf.shape(pick(rng, pool))]
    mode, runs = ("auto", 30) if seed % 2 else ("always", 8)
    feeds = [{x: values(rng, rng.randint(1, [7, 40, 22]), False)} for _ in range(runs)]
    assert check_compiled(fetches, feeds, mode=mode)


@pytest.mark.parametrize("seed", range(GRAPHS // 2))
def test_random_loop(seed):
    rng = np.random.RandomState(seed)
    x, turns = tf.placeholder(tf.float32, [None, None, None]), tf.placeholder(tf.int32, [])
    fetches = looped(rng, x, turns, tf.Variable(0))
    feeds = [
        {x: values(rng, rng.randint(2, [4, 9, 20]), False), turns: rng.randint(40)}
        for _ in range(9)
    ]
    assert check_compiled(fetches, feeds, mode="auto" if seed % 2 else "always")
