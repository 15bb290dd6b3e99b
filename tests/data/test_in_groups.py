"""A function that runs once for a group must give what it gives for each element."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pipelines import elements, example

import evergraph.v1 as tf
from evergraph.backends.cpu.host import grouped
from evergraph.ops.datasets import parallel
from evergraph.ops.datasets.calls import BoundFunction
from evergraph.ops.datasets.columns import Column
from evergraph.ops.random.streams import Stream
from evergraph.runtime import groups

Dataset = tf.data.Dataset
COUNT = 45
FEATURES = {
    "ids": tf.FixedLenFeature([2, 2], tf.int64),
    "raw": tf.FixedLenFeature([], tf.string),
    "text": tf.FixedLenFeature([], tf.string),
    "absent": tf.FixedLenFeature([2], tf.float32, [1.0, 2.0]),
    "line": tf.FixedLenFeature([], tf.string),
    "some": tf.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
    "pairs": tf.FixedLenSequenceFeature([2], tf.int64, allow_missing=True),
    "sparse": tf.VarLenFeature(tf.int64),
}
RECORDS = [
    example(
        ids=[n, -n, 2**40 + n, 300],
        raw=[bytes(range(n, n + 6))],
        text=[b"%d,x" % n],
        line=[b" ".join(b"w%d" % i for i in range(n % 4))],
        pairs=list(range(2 + n % 3 * 2)),
        **{"some": list(range(n % 5)), "sparse": [n] * (n % 5)} if n % 5 else {},
    )
    for n in range(COUNT)
]


def words(e):
    return tf.string_split([e["line"]])


def table():
    return tf.contrib.lookup.index_table_from_tensor(["2,x", "w1"], num_oov_buckets=0)


FUNCTIONS = {
    "parse": lambda e: {key: x for key, x in e.items() if key != "sparse"},
    "image": lambda e: (
        tf.cast(tf.transpose(tf.reshape(tf.decode_raw(e["raw"], tf.uint8), [2, -1])), tf.float32)
        / 4
        - 0.5
    ),
    "broadcast": lambda e: e["ids"][0, 0] * tf.constant([[1], [2]], tf.int64) + e["ids"][1],
    "csv": lambda e: tf.decode_csv(e["text"], [[0], [""]]),
    "join": lambda e: tf.concat([tf.stack(tf.unstack(e["ids"]), 1)[::-1], e["ids"]], 0),
    "choose": lambda e: tf.where(e["ids"][:, 0] > 2, e["ids"], -e["ids"]),
    "count": lambda e: (
        tf.reduce_sum(e["ids"]),
        tf.shape(e["ids"]),
        tf.one_hot(e["ids"][0], 3),
        "a",
    ),
    "look up": lambda e: (table().lookup(e["text"]), table().lookup(words(e).values)),
    "split": lambda e: (words(e).indices, words(e).dense_shape, tf.size(words(e).values)),
    "hash": lambda e: tf.string_to_hash_bucket_fast(words(e).values, 99) + e["ids"][0, 0],
    "dense": lambda e: tf.sparse_tensor_to_dense(e["sparse"], -1),
    "ragged sums": lambda e: (e["some"] * e["some"] - 1, e["pairs"] * e["ids"][0] + [1, 2]),
    "ragged shapes": lambda e: (tf.shape(e["pairs"]), tf.size(e["pairs"]), tf.rank(e["some"])),
    "gather": lambda e: tf.gather(np.arange(10).reshape(5, 2), e["some"]),
    "axes": lambda e: (
        tf.reduce_max(e["ids"], -2, True),
        tf.argmin(e["ids"], 1),
        tf.reverse(e["ids"], [0]),
        tf.cumsum(e["ids"], -1),
        tf.squeeze(tf.expand_dims(e["ids"], -3), 0),
        *tf.split(e["ids"], 2, 1),
        *tf.split(e["ids"], [0, 2], -2),
    ),
    "edges": lambda e: (
        tf.pad(e["ids"], [[0, 1], [2, 0]], constant_values=7),
        tf.pad(e["ids"], [[1, 0], [0, 1]], "REFLECT"),
        tf.tile(e["ids"], [2, 1]),
        tf.slice(e["ids"], [1, 0], [-1, 1]),
    ),
    "crop": lambda e: tf.slice(e["ids"], [e["ids"][0, 0] % 2, 0], [1, 2]),
    "resize": lambda e: tf.image.resize_images(e["ids"][..., None] % 8, [4, 1]),
    "text": lambda e: tf.strings.length(tf.string_join([e["text"], "-", e["line"]])),
}
# These have a step that is taken for each element.
PARTLY = {
    "cut": lambda e: tf.concat([[1], e["some"][:2], e["some"]], 0),
    "flip": lambda e: tf.reverse(e["pairs"][:1] * e["ids"], tf.ones_like(e["some"][:1])),
    "branch": lambda e: tf.cond(
        tf.size(e["some"]) > 1, lambda: e["some"][1:] * 2, lambda: e["ids"][0]
    ),
    "dense words": lambda e: tf.sparse_tensor_to_dense(words(e), "")[0],
    "own depth": lambda e: tf.one_hot(1, tf.size(e["some"])),
}


def parsed(function):
    records = Dataset.from_tensor_slices(RECORDS)
    return records.map(lambda r: function(tf.parse_single_example(r, FEATURES)), 2)


def one_by_one(build):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BoundFunction, "for_groups", lambda *_: None)
        return elements(build())


@pytest.fixture
def declined(monkeypatch):
    """The ops whose rules were tried and gave nothing. It also holds that groups were finished."""
    kinds, finished, run = set(), [], BoundFunction.on_columns

    def watching(apply, call, *inputs):
        try:
            return apply(call, *inputs)
        except Exception:
            kinds.add(call.op.type)
            raise

    for name, rule in groups.GROUP_RULES.items():
        watched = rule._replace(apply=lambda *args, apply=rule.apply: watching(apply, *args))
        monkeypatch.setitem(groups.GROUP_RULES, name, watched)
    monkeypatch.setattr(
        BoundFunction, "on_columns", lambda *x, **k: (run(*x, **k), finished.append(1))[0]
    )
    yield kinds
    assert finished


@pytest.mark.parametrize("name", FUNCTIONS | PARTLY)
@pytest.mark.parametrize("is_batched", [False, True])
def test_same_results(name, is_batched, declined):
    def build():
        mapped = parsed((FUNCTIONS | PARTLY)[name]).shuffle(5, 1)
        return mapped.padded_batch(7, mapped.output_shapes) if is_batched else mapped

    expected = one_by_one(build)
    assert len(expected) == (7 if is_batched else COUNT) and not isinstance(expected[0], type)
    assert elements(build()) == expected
    assert name in PARTLY or is_batched or not declined


def test_sequence_examples(declined):
    records = []
    for n in range(COUNT):
        made = tf.train.SequenceExample()
        made.context.feature["n"].int64_list.value.append(n)
        for step in range(n % 4):
            made.feature_lists.feature_list["xy"].feature.add().float_list.value.extend([n, step])
        records.append(made.SerializeToString())
    context = {"n": tf.FixedLenFeature([], tf.int64)}
    lists = {"xy": tf.FixedLenSequenceFeature([2], tf.float32, allow_missing=True)}
    dataset = Dataset.from_tensor_slices(records)
    assert elements(dataset.map(lambda r: tf.parse_single_sequence_example(r, context, lists))) == [
        ({"n": n}, {"xy": [[n, step] for step in range(n % 4)]}) for n in range(COUNT)
    ]
    assert not declined


@pytest.mark.parametrize("patience", [9, -1], ids=["in turn", "on threads"])
def test_files_are_read_in_order_and_a_missing_one_fails_alone(tmp_path, monkeypatch, patience):
    monkeypatch.setattr(grouped, "_SLOW_READ_SECONDS", patience)
    for n in set(range(COUNT)) - {30}:
        (tmp_path / str(n)).write_text(str(n))
    names = Dataset.from_tensor_slices([str(tmp_path / str(n)) for n in range(COUNT)])
    assert elements(names.map(tf.read_file, 4)) == [
        tf.errors.NotFoundError if n == 30 else b"%d" % n for n in range(COUNT)
    ]


def test_filters_and_keys_take_groups(declined):
    def build():
        lines = parsed(lambda e: e["some"]).filter(lambda x: tf.size(x) > 1)
        return lines.apply(tf.data.experimental.bucket_by_sequence_length(tf.size, [4], [3, 2]))

    assert elements(build()) == one_by_one(build)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize("shape", [[], [3], [2, 5]])
def test_seeded_ops_draw_the_same_numbers_even_around_errors(dtype, shape, declined):
    def noisy(n):
        drawn = tf.random_uniform(shape, dtype=dtype, seed=1), tf.random_normal(shape, seed=2)
        with tf.control_dependencies(drawn):
            quotient = 60 // (n % 29 - 20)
        odd = tf.cond(n % 2 > 0, lambda: tf.random_uniform([], 0, 99, tf.int64, 3), lambda: n)
        return tf.concat([tf.reshape(tf.to_float(x), [-1]) for x in (*drawn, quotient, odd)], 0)

    expected = one_by_one(lambda: Dataset.range(120).map(noisy, 2))
    assert expected.count(tf.errors.InvalidArgumentError) == 4
    found = elements(Dataset.range(120).map(noisy, 2))
    assert found == [x if isinstance(x, type) else pytest.approx(x, abs=1e-5) for x in expected]


def test_an_error_of_the_input_comes_in_its_turn(declined):
    numbers = Dataset.range(40).map(lambda n: tf.nn.top_k([n + 0 // (n - 20)]).values[0])
    assert elements(numbers.map(lambda n: n * 2)) == [
        tf.errors.InvalidArgumentError if n == 20 else 2 * n for n in range(40)
    ]


@pytest.mark.parametrize("size", [2000, 30000])
def test_larger_elements_keep_their_order(size, declined):
    filled = Dataset.range(70).map(lambda n: tf.fill([size + n], n), 3)
    found = elements(filled.map(lambda x: (x[-1], tf.size(x))))
    assert [list(each) for each in found] == [[n, size + n] for n in range(70)]


def test_a_kept_element_does_not_hold_its_group():
    assert [each.base for each in Column(stacked=np.zeros([9, 1000])).parted()] == [None] * 9


def test_what_the_program_can_see_is_not_read_ahead(session):
    given = []
    numbers = Dataset.from_generator(lambda: (given.append(n) or n for n in range(99)), tf.int64)
    words = tf.contrib.lookup.MutableHashTable(tf.int64, tf.int64, -1)
    iterator = Dataset.zip((numbers.map(tf.negative), Dataset.range(99).map(words.lookup)))
    element = (iterator := iterator.make_initializable_iterator()).get_next()
    key = tf.placeholder(tf.int64, [])
    insert = words.insert(key, key)
    session.run(iterator.initializer)
    for n in range(30):
        session.run(insert, {key: n})
        assert session.run(element) == (-n, n) and len(given) == n + 1


def test_an_endless_search_is_not_asked_for_more_than_is_wanted():
    few = tf.data.experimental.Counter().filter(lambda n: n < 12).map(tf.negative)
    assert elements(few.take(12)) == [-n for n in range(12)]


def test_inputs_of_different_shapes_can_be_batched_once_mapped():
    lengths = Dataset.range(4).map(tf.range).map(tf.reduce_sum)
    assert elements(lengths.batch(2)) == [[0, 0], [1, 3]]


def test_a_bad_element_fails_only_its_batch():
    texts = Dataset.from_tensor_slices(["1", "x", "3", "4"])
    found = elements(texts.map(tf.string_to_number).batch(2))
    assert found == [tf.errors.InvalidArgumentError, [3, 4]]


def test_random_ops_draw_for_each_element():
    (batch,) = elements(Dataset.range(99).map(lambda _: tf.random_uniform([])).batch(99))
    assert len(np.unique(batch)) > 90


@pytest.mark.parametrize("flips", [False, True])
def test_photographs_give_the_same_in_groups_on_threads(monkeypatch, flips, declined):
    monkeypatch.setattr(parallel, "_WORTH_A_THREAD_SECONDS", 0)
    monkeypatch.setattr(parallel, "_PLAINLY_LONG_SECONDS", 99)
    monkeypatch.setattr(parallel, "_MOST_TRIALS", 3)
    pixels = np.random.RandomState(0).randint(0, 256, [COUNT, 130, 140, 3], np.uint8)

    def prepared(n, image):
        image = tf.image.convert_image_dtype(image, tf.float32)
        image = tf.slice(image, [n % 7, n % 3, 0], [120 + n % 2, 125, 3])
        image = tf.image.resize_images(image, [64, 70])
        if flips:
            image = tf.cond(n % 3 > 0, lambda: tf.nn.relu(image[::-1] * 2 - 1), lambda: image)
        return tf.image.per_image_standardization(image)[:2, 0, 0]

    def build():
        return Dataset.from_tensor_slices((np.arange(COUNT), pixels)).map(prepared, 2)

    np.testing.assert_allclose(elements(build()), one_by_one(build), atol=1e-5)


def test_a_large_element_that_fails_between_two_steps_spoils_no_other(monkeypatch, declined):
    monkeypatch.setattr(parallel, "_WORTH_A_THREAD_SECONDS", 0)
    monkeypatch.setattr(parallel, "_PLAINLY_LONG_SECONDS", 0)

    def corner(n):
        cut = tf.slice(tf.fill([200, 200], n), [n % 30 // 29, 0], [200, 199])
        return tf.reduce_max(cut[::-1])

    expected = [tf.errors.InvalidArgumentError if n == 29 else n for n in range(55)]
    assert elements(Dataset.range(55).map(corner, 2)) == expected


def test_a_failed_group_does_not_free_numbers_that_another_thread_drew():
    stream = Stream(1, 2)
    stream.reserve(5)
    place = stream.place
    stream.reserve(10)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(stream.reserve, 20).result() == 15
    stream.undo(place)
    assert stream.reserve(7) == 35
    stream.undo(place)
    assert stream.reserve(1) == 35
