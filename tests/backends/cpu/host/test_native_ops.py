"""Ops whose only kernel is native code, against TensorFlow 1.15's results or plain Python."""

import numpy as np
import pytest
from checks import assert_close, check_gradients, run

import evergraph.v1 as tf

LENGTHS = 0, 1, 3, 4, 7, 8, 16, 17, 32, 33, 64, 65, 128, 129, 200


def test_hashes_of_every_class_of_length_are_tensorflows():
    texts = [bytes(range(7, 7 + length)) for length in LENGTHS]
    assert run(tf.strings.to_hash_bucket_fast(texts, 10**9 + 7)).tolist() == [
        912170738, 102996350, 736026337, 932624587, 131469179, 843213311, 533937144, 410294267,
        421714959, 47974235, 55421029, 936010391, 428658544, 317193239, 481126219,
    ]  # fmt: skip
    assert run(tf.strings.to_hash_bucket(texts, 10**9 + 7)).tolist() == [
        727638525, 527339523, 835644368, 279160862, 826211430, 98356385, 539653446, 204159801,
        251743101, 342988937, 43247874, 485992686, 589849123, 676961709, 440591841,
    ]  # fmt: skip


def test_crosses_are_tensorflows():
    words = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], ["a", "b", "c"], [3, 2])
    numbers = tf.constant([[1, -2], [3, 4], [5, 6]], tf.int64)
    hashed, joined = run(
        [tf.sparse.cross_hashed([words, numbers], 1000), tf.sparse.cross([words, numbers])]
    )
    assert hashed.values.tolist() == [485, 318, 983, 154, 7, 994]
    assert hashed.indices.tolist() == [[0, 0], [0, 1], [0, 2], [0, 3], [2, 0], [2, 1]]
    assert joined.values[[1, 2, 5]].tolist() == [b"a_X_-2", b"b_X_1", b"c_X_6"]


def test_hard_and_soft_suppression_are_tensorflows():
    rng = np.random.RandomState(0)
    corners = rng.rand(60, 2) * 0.5
    boxes = np.hstack([corners, corners + 0.2 + 0.3 * rng.rand(60, 2)]).astype("f")
    scores = rng.rand(60).round(1).astype("f") + np.arange(60, dtype="f") / 1000
    hard = run(tf.image.non_max_suppression(boxes, scores, 9, 0.3))
    assert hard.tolist() == [59, 46, 33, 30, 11, 25, 13, 42]
    soft, left = run(tf.image.non_max_suppression_with_scores(boxes, scores, 6, 0.8, 0.1, 0.5))
    assert soft.tolist() == [59, 46, 33, 30, 11, 35]
    assert_close(left, [1.059, 1.0449525, 1.0220698, 1.0172956, 0.8155635, 0.79641026])


def ctc(logits, merge):
    labels = tf.SparseTensor([[0, 0], [0, 1], [0, 2], [1, 0]], [1, 1, 3, 0], [2, 3])
    return tf.nn.ctc_loss(labels, logits, [5, 3], ctc_merge_repeated=merge)


def ctc_by_listing(logits, labels, merge):
    logs, total = logits - np.logaddexp.reduce(logits, 1, keepdims=True), -np.inf
    for path in np.ndindex(*[5] * len(logits)):
        kept = [c for t, c in enumerate(path) if not (merge and t and c == path[t - 1])]
        if [c for c in kept if c != 4] == labels:
            total = np.logaddexp(total, logs[range(len(path)), path].sum())
    return -total


@pytest.mark.parametrize("merge", [True, False])
@pytest.mark.parametrize("scale", [1, 150, 1000], ids=["usual", "faint paths", "faint frames"])
def test_the_ctc_loss_sums_all_alignments(merge, scale):
    x = scale * np.random.RandomState(0).randn(5, 2, 5)
    wanted = [ctc_by_listing(x[:, 0], [1, 1, 3], merge), ctc_by_listing(x[:3, 1], [0], merge)]
    assert_close(run(ctc(x, merge)), wanted, rtol=1e-9)
    check_gradients(lambda logits: ctc(logits, merge) / scale, x, order=1)


@pytest.mark.parametrize("values", [np.int32, lambda numbers: np.array(numbers).astype(bytes)])
def test_edit_distances_of_empty_and_full_sequences(values):
    guess = tf.SparseTensor([[0, 0], [0, 1], [0, 2], [1, 0]], values([1, 2, 3, 1]), [4, 3])
    truth = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], values([2, 4, 1]), [4, 2])
    assert run(tf.edit_distance(guess, truth, False)).tolist() == [2, 1, 1, 0]
    assert run(tf.edit_distance(guess, truth)).tolist() == [1, np.inf, 1, 0]


def test_the_cholesky_gradient_holds_across_blocks():
    root = np.random.RandomState(0).randn(2, 101, 101) / 10
    eye = tf.eye(101, dtype=tf.float64)
    check_gradients(
        lambda x: tf.cholesky(tf.matmul(x, x, transpose_b=True) + eye), root, tolerance=1e-4
    )


def sized(number, *parts):
    body = b"".join(parts)
    return bytes([number << 3 | 2, len(body)]) + body


def example(key, feature):
    return sized(1, sized(1, sized(1, key), sized(2, feature)))


FEATURES = {"n": tf.VarLenFeature(tf.int64), "x": tf.FixedLenFeature([2], tf.float32, [7, 7])}
MINUS_ONE = b"\xff" * 9 + b"\x01"
RECORD = (
    example(b"n", sized(3, sized(1, b"\x09")))
    + b"\x78\x05"  # A field that Example does not have.
    + example(b"n", sized(3, b"\x08\x01", sized(1, b"\xac\x02", MINUS_ONE)))
    + example(b"x", sized(2, b"\x0d\x00\x00\x80\x3f", sized(1, b"\x00\x00\x00\x40")))
)


def test_examples_may_be_joined_and_their_numbers_packed_or_not():
    parsed = run(tf.parse_example([RECORD, b""], FEATURES))
    assert parsed["n"].values.tolist() == [1, 300, -1]
    assert parsed["x"].tolist() == [[1, 2], [7, 7]]


def test_a_damaged_example_parses_or_is_an_error():
    rng, record, refused = np.random.RandomState(0), tf.placeholder(tf.string), 0
    parsed = tf.parse_single_example(record, FEATURES)
    with tf.Session() as session:
        for _ in range(1000):
            damaged = bytearray(RECORD[: rng.randint(30, 2 * len(RECORD))])
            damaged[rng.randint(len(damaged))] = rng.randint(256)
            try:
                assert session.run(parsed, {record: bytes(damaged)})["x"].shape == (2,)
            except tf.errors.InvalidArgumentError:
                refused += 1
    assert 100 < refused < 1000


def test_the_error_shows_the_damaged_record_of_a_batch():
    with pytest.raises(tf.errors.InvalidArgumentError, match="example input, value: 'oops'"):
        run(tf.parse_example([RECORD, b"oops", RECORD], FEATURES))
