import numpy as np
import pytest
from checks import check_gradients, check_value, run

import evergraph.v1 as tf
from evergraph.base import releases

X = np.random.RandomState(0).randn(2, 3, 4)
ROWS = [[1, 2], [0, 0], [1, 2]]

# Each is linear in x, and comes with its NumPy twin.
MOVES = {
    "index": (lambda x: x[1:, ::-2, None, -1],) * 2,
    "ellipsis": (lambda x: x[..., 5:1:-1],) * 2,
    "slice": (lambda x: tf.slice(x, [0, 1, 1], [-1, 2, 2]), lambda x: x[:, 1:3, 1:3]),
    "stack": (lambda x: tf.stack([x, x * 2], -1), lambda x: np.stack([x, x * 2], -1)),
    "unstack": (lambda x: tf.unstack(x, 3, 1)[1], lambda x: x[:, 1]),
    "concat": (lambda x: tf.concat([x, x[:, :1]], 1), lambda x: np.hstack([x, x[:, :1]])),
    "old concat": (lambda x: tf.concat(0, [x, x]), lambda x: np.vstack([x, x])),
    "split": (lambda x: tf.split(x, [1, -1, 1], -1)[1], lambda x: x[..., 1:3]),
    "old split": (lambda x: tf.split(2, 2, x)[1], lambda x: x[..., 2:]),
    "transpose": (lambda x: tf.transpose(x, [2, 0, 1]), lambda x: x.transpose(2, 0, 1)),
    "tile": (lambda x: tf.tile(x, [2, 1, 2]), lambda x: np.tile(x, [2, 1, 2])),
    "pad": (lambda x: tf.pad(x, [[1, 0]] * 3), lambda x: np.pad(x, [[1, 0]] * 3)),
    "mirror": (lambda x: tf.pad(x, [[1, 1]] * 3, "REFLECT"), lambda x: np.pad(x, 1, "reflect")),
    "broadcast": (
        lambda x: tf.broadcast_to(x[:1], [2, 2, 3, 4]),
        lambda x: np.tile(x[0], [2, 2, 1, 1]),
    ),
    "gather rows": (lambda x: tf.gather(x, [[1, 0], [1, 1]]), lambda x: x[[[1, 0], [1, 1]],]),
    "gather": (lambda x: tf.gather(x, [2, 0, 2], axis=1), lambda x: x[:, [2, 0, 2]]),
    "batch gather": (lambda x: tf.batch_gather(x, [[2], [0]]), lambda x: x[[[0], [1]], [[2], [0]]]),
    "inner batch gather": (
        lambda x: tf.gather(x, [[2, 0], [1, 3]], axis=2, batch_dims=1),
        lambda x: np.stack([x[0][:, [2, 0]], x[1][:, [1, 3]]]),
    ),
    "gather_nd": (lambda x: tf.gather_nd(x, ROWS), lambda x: x[tuple(np.transpose(ROWS))]),
    "mask": (lambda x: tf.boolean_mask(x, X[..., 0] > 1), lambda x: x[X[..., 0] > 1]),
    "partition": (lambda x: tf.dynamic_partition(x, [1, 0], 2)[0], lambda x: x[1:]),
    "roll": (lambda x: tf.roll(x, 1, 2), lambda x: np.roll(x, 1, 2)),
    "repeat": (lambda x: tf.repeat(x, [1, 0, 2], 1), lambda x: x.repeat([1, 0, 2], 1)),
    "sort": (lambda x: tf.sort(x, 1), lambda x: np.sort(x, 1)),
    "band": (lambda x: tf.matrix_band_part(x, -1, 0), np.tril),
    "diagonal": (lambda x: tf.matrix_diag_part(x, k=1), lambda x: x.diagonal(1, 1, 2)),
    "to batch": (
        lambda x: tf.space_to_batch_nd(x, [3], [[0, 0]]),
        lambda x: x.swapaxes(0, 1).reshape(6, 1, 4),
    ),
    "patches": (
        lambda x: tf.extract_image_patches(x[..., None], [1, 1, 2, 1], [1] * 4, [1] * 4, "VALID"),
        lambda x: np.stack([x[..., :-1], x[..., 1:]], -1),
    ),
}


@pytest.mark.parametrize("name", MOVES)
def test_moves_elements_as_numpy_does(name):
    function, twin = MOVES[name]
    check_value(function, [X], twin(X))
    check_gradients(function, X)


def test_strings_move_too():
    words = tf.constant([["a", "b"], ["c", "d"]])
    assert run(tf.pad(words[::-1, 0], [[0, 1]])).tolist() == [b"c", b"a", b""]


def test_one_hot_leaves_classes_out_of_range_empty():
    check_value(lambda x: tf.one_hot(x, 2), [[1, -1, 2]], [[0, 1], [0, 0], [0, 0]])


def test_unique_keeps_the_order_of_first_appearance():
    found = run(tf.unique_with_counts([7, 3, 7]))
    assert [each.tolist() for each in found] == [[7, 3], [0, 1, 0], [2, 1]]


def test_a_bad_index_is_named():
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"indices\[1\] = 2 is not in \[0, 2\)"
    ):
        run(tf.gather(X, [0, 2]))


def test_a_later_release_refuses_the_axis_first():
    releases.pin("1.0")
    try:
        with pytest.raises(TypeError, match="axis comes last"):
            tf.concat(0, [X, X])
    finally:
        releases.pin(None)


def test_py_func_cannot_change_its_input():
    def spoil(x):
        x[:] = 0
        return x

    x = tf.constant([1.0, 2.0])
    assert run(tf.py_func(spoil, [x], tf.float32) + x).tolist() == [1, 2]


def test_py_function_has_a_gradient():
    check_gradients(lambda x: tf.py_function(lambda y: y * y, [x], tf.float64), X[0, 0], order=1)


def test_a_size_of_unknown_rank_hides_no_other():
    sizes = [tf.placeholder(tf.int32) * 2, 3, 4]
    assert tf.reshape(tf.placeholder(tf.float32), sizes).shape.as_list() == [None, 3, 4]


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.float64])
def test_top_k_is_right_for_every_k(dtype):
    rows = np.random.default_rng(0).integers(-20, 20, (3, 37)).astype(dtype)
    order = np.argsort(-rows, kind="stable")
    for k, found in enumerate(run([tf.nn.top_k(rows, k) for k in range(38)])):
        np.testing.assert_array_equal(found.indices, order[:, :k])
        np.testing.assert_array_equal(found.values, np.take_along_axis(rows, order[:, :k], 1))
