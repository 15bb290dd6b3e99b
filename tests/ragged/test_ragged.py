import pytest

import evergraph.v1 as tf

R = tf.RaggedTensor

# What TensorFlow 1.15 gave.
CASES = [
    (lambda r, r3: r, [[1, 2, 3], [], [4, 5]]),
    (lambda r, r3: r3, [[[1], [2, 3]], [[], [4], [5, 6]]]),
    (
        lambda r, r3: tf.ragged.constant([[[1, 2]], [], [[3, 4], [5, 6]]], ragged_rank=1),
        [[[1, 2]], [], [[3, 4], [5, 6]]],
    ),
    (lambda r, r3: tf.ragged.constant([[], []]), [[], []]),
    (lambda r, r3: R.from_row_lengths([1, 2, 3], [2, 0, 1]), [[1, 2], [], [3]]),
    (lambda r, r3: R.from_row_starts([1, 2, 3], [0, 2, 2]), [[1, 2], [], [3]]),
    (lambda r, r3: R.from_row_limits([1, 2, 3], [2, 2, 3]), [[1, 2], [], [3]]),
    (lambda r, r3: R.from_value_rowids([1, 2, 3], [0, 0, 2], 4), [[1, 2], [], [3], []]),
    (lambda r, r3: R.from_nested_row_lengths([1, 2, 3], [[1, 1], [2, 1]]), [[[1, 2]], [[3]]]),
    (lambda r, r3: R.from_tensor([[1, 0, 2, 0], [0, 0, 0, 0]], padding=0), [[1, 0, 2], []]),
    (lambda r, r3: R.from_tensor([[1, 2], [3, 4]], lengths=[1, 5]), [[1], [3, 4]]),
    (lambda r, r3: R.from_tensor(tf.ones([1, 2, 2], tf.int32), ragged_rank=2), [[[1, 1], [1, 1]]]),
    (lambda r, r3: R.from_sparse(r.to_sparse()), [[1, 2, 3], [], [4, 5]]),
    (lambda r, r3: r.to_tensor(-1), [[1, 2, 3], [-1, -1, -1], [4, 5, -1]]),
    (lambda r, r3: r3.to_tensor(), [[[1, 0], [2, 3], [0, 0]], [[0, 0], [4, 0], [5, 6]]]),
    (
        lambda r, r3: r3.to_sparse().indices,
        [[0, 0, 0], [0, 1, 0], [0, 1, 1], [1, 1, 0], [1, 2, 0], [1, 2, 1]],
    ),
    (lambda r, r3: r3.row_lengths(2), [[1, 2], [0, 1, 2]]),
    (lambda r, r3: r.value_rowids(), [0, 0, 0, 2, 2]),
    (lambda r, r3: r3.bounding_shape(), [2, 3, 2]),
    (lambda r, r3: r[2], [4, 5]),
    (lambda r, r3: r[-1, 0], 4),
    (lambda r, r3: r[1:], [[], [4, 5]]),
    (lambda r, r3: r[::-1], [[4, 5], [], [1, 2, 3]]),
    (lambda r, r3: r[:, :2], [[1, 2], [], [4, 5]]),
    (lambda r, r3: r[:, -2:], [[2, 3], [], [4, 5]]),
    (lambda r, r3: r[:, ::2], [[1, 3], [], [4]]),
    (lambda r, r3: r3[0, 1], [2, 3]),
    (lambda r, r3: r3[..., :1], [[[1], [2]], [[], [4], [5]]]),
    (lambda r, r3: r[:, None], [[[1, 2, 3]], [[]], [[4, 5]]]),
    (lambda r, r3: r * 2 + r, [[3, 6, 9], [], [12, 15]]),
    (lambda r, r3: 10 - r, [[9, 8, 7], [], [6, 5]]),
    (lambda r, r3: r / 2, [[0.5, 1.0, 1.5], [], [2.0, 2.5]]),
    (lambda r, r3: r > 2, [[False, False, True], [], [True, True]]),
    (lambda r, r3: r + [[10], [20], [30]], [[11, 12, 13], [], [34, 35]]),
    (lambda r, r3: tf.sqrt(tf.cast(r * r, tf.float32)), [[1.0, 2.0, 3.0], [], [4.0, 5.0]]),
    (lambda r, r3: tf.maximum(r, 3), [[3, 3, 3], [], [4, 5]]),
    (lambda r, r3: tf.abs(-r), [[1, 2, 3], [], [4, 5]]),
    (lambda r, r3: tf.equal(r, 2), [[False, True, False], [], [False, False]]),
    (lambda r, r3: tf.add_n([r, r]), [[2, 4, 6], [], [8, 10]]),
    (lambda r, r3: tf.clip_by_value(r, 2, 4), [[2, 2, 3], [], [4, 4]]),
    (lambda r, r3: tf.zeros_like(r), [[0, 0, 0], [], [0, 0]]),
    (lambda r, r3: tf.where(r > 2, r, -r), [[-1, -2, 3], [], [4, 5]]),
    (lambda r, r3: tf.where(r > 3), [[2, 0], [2, 1]]),
    (lambda r, r3: tf.reduce_sum(r), 15),
    (lambda r, r3: tf.reduce_sum(r, 0), [5, 7, 3]),
    (lambda r, r3: tf.reduce_max(r3, [1, 2]), [3, 6]),
    (lambda r, r3: tf.reduce_sum(r3, 1), [[3, 3], [9, 6]]),
    (lambda r, r3: tf.reduce_prod(r3, -1), [[1, 6], [1, 4, 30]]),
    (lambda r, r3: tf.reduce_mean(r[::2], 1), [2.0, 4.5]),
    (lambda r, r3: tf.reduce_all(r > 1, 1), [False, True, True]),
    (lambda r, r3: tf.concat([r, r], 0), [[1, 2, 3], [], [4, 5], [1, 2, 3], [], [4, 5]]),
    (lambda r, r3: tf.concat([[[0], [0], [0]], r], 1), [[0, 1, 2, 3], [0], [0, 4, 5]]),
    (lambda r, r3: tf.concat([r3, r3], 2), [[[1, 1], [2, 3, 2, 3]], [[], [4, 4], [5, 6, 5, 6]]]),
    (lambda r, r3: tf.stack([r, r]), [[[1, 2, 3], [], [4, 5]], [[1, 2, 3], [], [4, 5]]]),
    (lambda r, r3: tf.stack([r, r], 1), [[[1, 2, 3], [1, 2, 3]], [[], []], [[4, 5], [4, 5]]]),
    (lambda r, r3: tf.tile(r, [1, 2]), [[1, 2, 3, 1, 2, 3], [], [4, 5, 4, 5]]),
    (lambda r, r3: tf.expand_dims(r, -1), [[[1], [2], [3]], [], [[4], [5]]]),
    (lambda r, r3: tf.gather(r3, [1, 0, 1]), [[[], [4], [5, 6]], [[1], [2, 3]], [[], [4], [5, 6]]]),
    (lambda r, r3: tf.gather([0, 10, 20, 30, 40, 50], r), [[10, 20, 30], [], [40, 50]]),
    (lambda r, r3: tf.size(r3) * 10 + tf.rank(r3), 63),
    (lambda r, r3: tf.ragged.boolean_mask(r, r > 2), [[3], [], [4, 5]]),
    (lambda r, r3: tf.ragged.boolean_mask(r, [True, False, True]), [[1, 2, 3], [4, 5]]),
    (lambda r, r3: tf.ragged.range([1, 5], [4, 0], [1, -2]), [[1, 2, 3], [5, 3, 1]]),
    (
        lambda r, r3: tf.ragged.map_flat_values(tf.nn.embedding_lookup, tf.range(6) * 2, r),
        [[2, 4, 6], [], [8, 10]],
    ),
    (
        lambda r, r3: tf.strings.split(["a b", "", "c"], result_type="RaggedTensor"),
        [[b"a", b"b"], [], [b"c"]],
    ),
    (lambda r, r3: tf.compat.v2.strings.split("a,b", ","), [b"a", b"b"]),
    (lambda r, r3: tf.compat.v2.strings.split([["a b"], ["c"]]), [[[b"a", b"b"]], [[b"c"]]]),
    (lambda r, r3: tf.strings.bytes_split(["ab", ""]), [[b"a", b"b"], []]),
    (
        lambda r, r3: tf.strings.unicode_split(["é中", "a"], "UTF-8"),
        [[b"\xc3\xa9", b"\xe4\xb8\xad"], [b"a"]],
    ),
    (lambda r, r3: tf.strings.unicode_decode(["é中", ""], "UTF-8"), [[233, 20013], []]),
    (lambda r, r3: tf.strings.unicode_encode(r + 96, "UTF-8"), [b"abc", b"", b"de"]),
    (lambda r, r3: tf.strings.length(tf.as_string(r * 5)), [[1, 2, 2], [], [2, 2]]),
    (
        lambda r, r3: tf.strings.join([tf.as_string(r), tf.as_string(r)], "-"),
        [[b"1-1", b"2-2", b"3-3"], [], [b"4-4", b"5-5"]],
    ),
    (
        lambda r, r3: tf.strings.reduce_join(tf.as_string(r), 1, separator=" "),
        [b"1 2 3", b"", b"4 5"],
    ),
    (
        lambda r, r3: tf.strings.substr(tf.as_string(r * 10), 0, 1),
        [[b"1", b"2", b"3"], [], [b"4", b"5"]],
    ),
    (
        lambda r, r3: tf.strings.regex_replace(tf.as_string(r), "1", "x"),
        [[b"x", b"2", b"3"], [], [b"4", b"5"]],
    ),
    (lambda r, r3: tf.strings.to_hash_bucket_fast(tf.as_string(r), 7), [[5, 5, 2], [], [6, 1]]),
]


def listed(value):
    return value.to_list() if hasattr(value, "to_list") else value.tolist()


@pytest.mark.parametrize(("build", "expected"), CASES)
def test_as_recorded(session, build, expected):
    r = tf.ragged.constant([[1, 2, 3], [], [4, 5]])
    r3 = tf.ragged.constant([[[1], [2, 3]], [[], [4], [5, 6]]])
    assert listed(session.run(build(r, r3))) == expected


def test_feeding_and_gradients(session):
    x = tf.ragged.placeholder(tf.float32, 1, [])
    (grad,) = tf.gradients(tf.reduce_mean(x * x, 1), x.values)
    assert session.run(grad, {x: tf.ragged.constant_value([[1.0, 2.0], [3.0]])}).tolist() == [
        1,
        2,
        6,
    ]
    with pytest.raises(TypeError, match="Feed a RaggedTensorValue"):
        session.run(grad, {x: [[1.0]]})


def test_a_dataset_carries_them(session):
    lines = tf.data.Dataset.from_tensor_slices(["a b", "c"]).batch(2)
    words = lines.map(tf.compat.v2.strings.split).make_one_shot_iterator().get_next()
    assert session.run(words).to_list() == [[b"a", b"b"], [b"c"]]


def test_mistakes_are_named(session):
    r = tf.ragged.constant([[1], [2, 3]])
    with pytest.raises(TypeError, match="takes no RaggedTensor"):
        tf.transpose(r)
    with pytest.raises(tf.errors.InvalidArgumentError, match="identical ragged splits"):
        session.run(r + r[::-1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="valid RaggedTensor"):
        session.run(R.from_row_lengths([1, 2], [3]))
