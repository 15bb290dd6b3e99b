"""What each transformation gives. Seeded orders were recorded from TensorFlow 1.15."""

import collections

import numpy as np
import pytest
from pipelines import elements

import evergraph.v1 as tf
from evergraph.ops.datasets import in_groups, parallel

Dataset, numbers, more = tf.data.Dataset, tf.data.Dataset.range, tf.data.experimental
Invalid = tf.errors.InvalidArgumentError
Point = collections.namedtuple("Point", "x y")


def copies(n):
    return Dataset.from_tensors(n).repeat(n)


def whole(window):
    return window.batch(99)


def fails_at_two(n):
    return tf.check_numerics(1 / tf.cast(n - 2, tf.float32), "two")


def sparse():
    return tf.SparseTensor([[0, 0], [1, 2], [3, 1]], [1, 2, 3], [4, 3])


def ragged(stop):
    return numbers(1, stop).map(tf.range)


ELEMENTS = {
    "nested slices": (
        lambda: Dataset.from_tensor_slices({"a": [1, 2], "b": ([[1], [2]], ["x", "y"])}),
        [{"a": 1, "b": ([1], b"x")}, {"a": 2, "b": ([2], b"y")}],
    ),
    "a named tuple is one argument": (
        lambda: Dataset.from_tensors(Point(1, 2)).map(lambda p: Point(p.y, p.x)),
        [(2, 1)],
    ),
    "an inner list is a tensor": (lambda: numbers(1).map(lambda n: [n, [n, n]]), [(0, [0, 0])]),
    "falling range": (lambda: numbers(5, 0, -2), [5, 3, 1]),
    "nothing, forever": (lambda: numbers(3).filter(lambda n: n > 5).repeat(), []),
    "skip all": (lambda: numbers(3).skip(-1), []),
    "shard": (lambda: numbers(7).shard(3, 1).enumerate(5), [(5, 1), (6, 4)]),
    "repeat, batch": (lambda: numbers(3).repeat(2).batch(4), [[0, 1, 2, 0], [1, 2]]),
    "drop remainder": (lambda: numbers(5).prefetch(3).batch(2, True), [[0, 1], [2, 3]]),
    "zip": (lambda: Dataset.zip({"a": numbers(1), "b": numbers(4, 9)}), [{"a": 0, "b": 4}]),
    "concatenate": (lambda: numbers(2).concatenate(numbers(5, 7)).take(3), [0, 1, 5]),
    "interleave": (lambda: numbers(1, 5).interleave(copies, 3, 2), [1, 2, 2, 3, 3, 4, 4, 3, 4, 4]),
    "parallel interleave": (
        lambda: numbers(5).interleave(lambda n: copies(n).map(tf.abs), 2, 1, 2),
        [1, 2, 2, 3, 3, 4, 3, 4, 4, 4],
    ),
    "buffered interleave": (
        lambda: numbers(5).apply(more.parallel_interleave(copies, 2, 2)),
        [1, 2, 2, 3, 3, 3, 4, 4, 4, 4],
    ),
    "window": (
        lambda: numbers(7).window(3, 2).flat_map(whole),
        [[0, 1, 2], [2, 3, 4], [4, 5, 6], [6]],
    ),
    "strided window": (
        lambda: numbers(9).window(2, 3, 2, True).flat_map(whole),
        [[0, 2], [3, 5], [6, 8]],
    ),
    "sliding batch": (
        lambda: numbers(6).apply(tf.contrib.data.sliding_window_batch(3, 2)),
        [[0, 1, 2], [2, 3, 4]],
    ),
    "padded": (
        lambda: ragged(4).padded_batch(2, [None], np.int64(9)),
        [[[0, 9], [0, 1]], [[0, 1, 2]]],
    ),
    "padded too short": (
        lambda: ragged(4).padded_batch(2, [2]),
        [[[0, 0], [0, 1]], tf.errors.DataLossError],
    ),
    "unequal shapes": (lambda: ragged(3).batch(2), [Invalid]),
    "unbatch": (lambda: ragged(3).unbatch(), [0, 0, 1]),
    "sparse batches": (
        lambda: Dataset.from_tensor_slices(sparse()).batch(3),
        [([[0, 0], [1, 2]], [1, 2], [3, 3]), ([[0, 1]], [3], [1, 3])],
    ),
    "sparse unbatch": (
        lambda: Dataset.from_tensors(sparse()).unbatch().map(tf.sparse_tensor_to_dense),
        [[1, 0, 0], [0, 0, 2], [0, 0, 0], [0, 3, 0]],
    ),
    "dense to sparse": (
        lambda: ragged(3).apply(more.dense_to_sparse_batch(3, [4])),
        [([[0, 0], [1, 0], [1, 1]], [0, 0, 1], [2, 4])],
    ),
    "goes on after an error": (
        lambda: numbers(5).map(fails_at_two, 2).prefetch(2),
        [-0.5, -1, Invalid, 1, 0.5],
    ),
    "ignore errors": (
        lambda: numbers(5).map(fails_at_two).apply(more.ignore_errors()),
        [-0.5, -1, 1, 0.5],
    ),
    "a loose assertion runs": (
        lambda: numbers(3).map(lambda n: (tf.Assert(n < 2, [n]), n)[1]),
        [0, 1, Invalid],
    ),
    "control flow": (
        lambda: numbers(3).map(lambda n: tf.map_fn(lambda m: m * n, tf.range(n + 1))),
        [[0], [0, 1], [0, 2, 4]],
    ),
    "group by window": (
        lambda: numbers(10).apply(
            more.group_by_window(lambda n: 2 - n % 3, lambda _, w: whole(w), None, lambda k: k + 2)
        ),
        [[2, 5], [1, 4, 7], [0, 3, 6, 9], [8]],
    ),
    "group by reducer": (
        lambda: numbers(7).apply(
            more.group_by_reducer(
                lambda n: 1 - n % 2, more.Reducer(lambda _: np.int64(0), tf.add, lambda s: s * 2)
            )
        ),
        [18, 24],
    ),
    "buckets": (
        lambda: (
            ragged(6)
            .apply(more.bucket_by_sequence_length(tf.size, [3, 7], [2] * 3, None, None, True))
            .map(tf.shape)
        ),
        [[2, 2], [2, 6], [1, 6]],
    ),
    "scan with a growing state": (
        lambda: numbers(3).apply(
            more.scan(tf.zeros([0], tf.int64), lambda seen, n: (tf.concat([seen, [n]], 0), seen))
        ),
        [[], [0], [0, 1]],
    ),
    "take while": (lambda: more.Counter(2, 3).apply(more.take_while(lambda n: n < 9)), [2, 5, 8]),
    "unique": (lambda: numbers(9).map(lambda n: n % 3).apply(more.unique()), [0, 1, 2]),
    "choose": (
        lambda: more.choose_from_datasets([numbers(2), numbers(5, 9)], numbers(2).repeat()),
        [0, 5, 1, 6, 7, 8],
    ),
    "sample": (
        lambda: more.sample_from_datasets([numbers(3), numbers(5, 9), numbers(20, 22)], seed=7),
        [5, 0, 20, 1, 6, 7, 8, 21, 2],
    ),
    "shuffle": (lambda: numbers(6).shuffle(4, 3), [0, 3, 2, 1, 4, 5]),
    "shuffle, repeat": (
        lambda: numbers(6).shuffle(4, 3).repeat(2),
        [3, 4, 2, 5, 0, 1, 0, 1, 3, 5, 4, 2],
    ),
    "shuffle once": (lambda: numbers(6).shuffle(4, 3, False).repeat(2), [3, 4, 2, 5, 0, 1] * 2),
    "shuffle, batch, repeat": (
        lambda: numbers(6).shuffle(4, 3).batch(6).repeat(2),
        [[0, 3, 2, 1, 4, 5], [0, 4, 1, 5, 3, 2]],
    ),
    "cache": (lambda: numbers(4).shuffle(4, 1).cache().repeat(2), [0, 3, 1, 2] * 2),
    "a partial cache is dropped": (lambda: numbers(4).cache().take(2).repeat(2), [0, 1, 0, 1]),
    "old map": (
        lambda: tf.contrib.data.Dataset.range(3).skip(1).map(tf.square, 2, 8).ignore_errors(),
        [1, 4],
    ),
}


@pytest.mark.parametrize("name", ELEMENTS)
def test_elements(name):
    make, expected = ELEMENTS[name]
    assert elements(make()) == expected


@pytest.mark.parametrize(
    ("make", "error", "phrase"),
    [
        (lambda: Dataset.from_tensor_slices(([1, 2], [3])), ValueError, "Dimensions"),
        (lambda: Dataset.from_tensor_slices(3), ValueError, "rank >= 1"),
        (lambda: numbers(2).map(lambda n: None), TypeError, "Unsupported return value"),
        (lambda: numbers(2).filter(lambda n: n), ValueError, "scalar boolean"),
        (lambda: numbers(2).flat_map(lambda n: n), TypeError, "must return a `Dataset`"),
        (lambda: numbers(2).concatenate(Dataset.from_tensors(1.0)), TypeError, "different types"),
        (lambda: ragged(3).padded_batch(2, [None, None]), ValueError, "not compatible"),
        (lambda: numbers(2).apply(more.scan(0, lambda s, n: (n, s))), TypeError, "new state"),
        (lambda: numbers(2).batch(0), Invalid, "greater than zero"),
        (lambda: numbers(2).shuffle(0), Invalid, "greater than zero"),
        (lambda: numbers(2).shard(2, 2), Invalid, "between 0 and 1"),
        (lambda: numbers(0, 2, 0), Invalid, "non-zero"),
    ],
)
def test_refusals(make, error, phrase):
    with pytest.raises(error, match=phrase):
        elements(make())


def test_static_shapes():
    pairs = Dataset.from_tensor_slices((np.zeros([8, 3]), np.zeros(8)))
    assert [each.as_list() for each in pairs.batch(2).output_shapes] == [[None, 3], [None]]
    assert pairs.batch(2, True).make_one_shot_iterator().get_next()[0].shape.as_list() == [2, 3]
    assert repr(numbers(3)) == "<DatasetV1Adapter shapes: (), types: tf.int64>"


def test_unseeded_shuffles_differ_but_stay_aligned_within_a_pass():
    shuffled = numbers(50).shuffle(50)
    both = Dataset.zip((shuffled, shuffled))
    first, second = elements(both), elements(both)
    assert first != second
    assert sorted(first) == [(n, n) for n in range(50)]


def test_a_function_sees_and_changes_variables():
    total = tf.Variable(np.int64(10))
    assert elements(numbers(4).map(total.assign_add).batch(4)) == [[10, 11, 13, 16]]


def test_a_tensor_of_a_function_cannot_be_used_outside():
    inner = []
    numbers(2).map(lambda n: inner.append(n + 1) or n)
    with pytest.raises(ValueError, match="function of an input pipeline"):
        tf.square(inner[0])


def test_generators():
    def rows(count, tag):
        for n in range(count):
            yield {"row": [n] * n, "tag": tag}

    types = {"row": tf.int32, "tag": tf.string}
    dataset = Dataset.from_generator(rows, types, {"row": [None], "tag": []}, (2, "é"))
    assert elements(dataset.repeat(2)) == [{"row": r, "tag": "é".encode()} for r in ([], [1])] * 2
    misshapen = Dataset.from_generator(lambda: [[1], [1, 2], ["x"], [3]], tf.float32, [1])
    assert elements(misshapen) == [[1], Invalid, Invalid, [3]]


def test_values_of_whole_datasets():
    sized = [
        numbers(7).batch(2),
        numbers(3).repeat(),
        numbers(9).skip(2).take(20),
        ragged(4).unbatch(),
    ]
    with tf.Session() as session:
        assert session.run(list(map(more.cardinality, sized))) == [4, -1, 7, -2]
        assert session.run(numbers(5).reduce(np.int64(0), tf.add)) == 10
        assert session.run(more.get_single_element(numbers(7, 8))) == 7
        with pytest.raises(Invalid, match="more than one"):
            session.run(more.get_single_element(numbers(2)))


def test_rejection_resampling_reaches_the_target():
    skewed = numbers(1500).map(lambda n: tf.cast(n % 5 > 0, tf.int32))
    even = skewed.apply(more.rejection_resample(tf.identity, [0.5, 0.5], [0.2, 0.8], seed=1))
    assert np.mean([kind for kind, _ in elements(even)]) == pytest.approx(0.5, abs=0.06)


def test_options_merge():
    first, second = tf.data.Options(), tf.data.Options()
    first.experimental_deterministic = False
    second.experimental_threading.private_threadpool_size = 3
    merged = numbers(2).with_options(first).batch(2).with_options(second).options()
    assert merged.experimental_deterministic is False
    assert merged.experimental_threading.private_threadpool_size == 3
    with pytest.raises(AttributeError, match="experimental_deterministic"):
        first.experimental_determinstic = True


def test_a_long_chain_of_concatenations():
    joined = numbers(1)
    for _ in range(600):
        joined = joined.concatenate(numbers(1))
    assert elements(joined.batch(999)) == [[0] * 601]


def test_an_iterator_can_be_initialized_before_a_variable_that_its_function_reads(session):
    step = tf.Variable(10, dtype=tf.int64, use_resource=True)
    iterator = tf.data.Dataset.range(1, 3).map(lambda x: x * step).make_initializable_iterator()
    following = iterator.get_next()
    session.run(iterator.initializer)
    session.run(step.initializer)
    assert [session.run(following) for _ in range(2)] == [10, 20]


@pytest.mark.parametrize("group_seconds", [1e-9, 99])
@pytest.mark.parametrize("end", [9, 30])
def test_calls_taken_abreast_keep_their_order_and_their_errors(monkeypatch, end, group_seconds):
    monkeypatch.setattr(parallel, "_GROUP_SECONDS", group_seconds)
    monkeypatch.setattr(in_groups, "LARGEST_ELEMENT_BYTES", 0)
    monkeypatch.setattr(parallel, "_WORTH_A_THREAD_SECONDS", 0)
    monkeypatch.setattr(parallel, "_PLAINLY_LONG_SECONDS", 0)
    numbers = tf.data.Dataset.range(end).map(lambda n: n + 0 // (n - 5))
    found = elements(numbers.map(lambda n: n + 0 // (n % 4 - 3), 3))
    assert found == [
        tf.errors.InvalidArgumentError if n == 5 or n % 4 == 3 else n for n in range(end)
    ]
