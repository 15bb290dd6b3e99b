import numpy as np
import pytest
from pipelines import elements, plain

import evergraph.v1 as tf

lookup = tf.contrib.lookup


def ready(fetches):
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        return plain(session.run(fetches))


@pytest.fixture
def vocabulary(tmp_path):
    def written(text):
        (path := tmp_path / "words").write_text(text)
        return str(path)

    return written


def test_words_and_numbers(vocabulary):
    path = vocabulary("d\r\ne\n")
    to_id = lookup.index_table_from_file(path, num_oov_buckets=2)
    ids = to_id.lookup(tf.constant([["d", "z"], ["e", "y"]]))
    words = lookup.index_to_string_table_from_file(path).lookup(ids)
    assert ids.shape.as_list() == [2, 2]
    assert ready((ids, to_id.size())) == ([[0, 3], [1, 3]], 4)
    assert ready(words) == [[b"d", b"UNK"], [b"e", b"UNK"]]


def test_columns(vocabulary):
    initializer = tf.lookup.TextFileInitializer(
        vocabulary("x,1.5,a\nx,2.5,b\n"), tf.string, 2, tf.float32, 1, delimiter=","
    )
    table = tf.lookup.StaticHashTable(initializer, -1)
    assert ready(table.lookup(tf.string_split(["b c"])))[1] == [2.5, -1]


def test_buckets_are_those_of_tensorflow():
    numbers = lookup.index_table_from_tensor([3, 5], 2, dtype=tf.int32)
    strong = lookup.index_table_from_tensor(["a"], 3, hasher_spec=lookup.StrongHashSpec((1, 2)))
    assert ready(numbers.lookup(tf.constant([5, 6, 7]))) == [1, 3, 2]
    assert ready(strong.lookup(tf.constant(list("abcd")))) == [0, 2, 3, 1]
    assert ready(lookup.IdTableWithHashBuckets(None, 5).lookup(tf.constant(["a", "b"]))) == [4, 2]


@pytest.mark.parametrize(
    ("text", "size", "error", "phrase"),
    [
        ("a\n\nb\n", None, tf.errors.InvalidArgumentError, "line 2"),
        ("a\n", 3, tf.errors.InvalidArgumentError, "expected 3 but got 1"),
        ("a\na\n", None, tf.errors.FailedPreconditionError, "different value for same key"),
    ],
)
def test_bad_vocabularies(vocabulary, text, size, error, phrase):
    with pytest.raises(error, match=phrase):
        ready(lookup.index_table_from_file(vocabulary(text), vocab_size=size).size())


def test_a_table_must_be_initialized_and_given_its_own_type():
    table = lookup.index_table_from_tensor(["a"])
    with pytest.raises(tf.errors.FailedPreconditionError, match="tables_initializer"):
        tf.Session().run(table.lookup(tf.constant("a")))
    with pytest.raises(TypeError, match="Keys must be dtype"):
        table.lookup(tf.constant(1))


def test_a_table_made_inside_a_mapped_function():
    def ids(n):
        return lookup.index_table_from_tensor(tf.constant(["0", "2"])).lookup(tf.as_string(n))

    assert elements(tf.data.Dataset.range(3).map(ids)) == [0, -1, 1]


@pytest.mark.parametrize("marks", [(), ("", "$", 4)])
def test_mutable_tables_are_saved(tmp_path, marks):
    kind = lookup.MutableDenseHashTable if marks else lookup.MutableHashTable
    table, keys = kind(tf.string, tf.float32, [0.0, 0.0], *marks), list("abcdef")
    saver = tf.train.Saver()
    with tf.Session() as session:
        session.run(table.insert(keys, np.arange(12.0).reshape(6, 2)))
        session.run(table.remove(["a"]))
        path = saver.save(session, str(tmp_path / "table"))
    with tf.Session() as session:
        saver.restore(session, path)
        assert plain(session.run((table.lookup(["a", "f"]), table.size()))) == (
            [[0, 0], [10, 11]],
            5,
        )


def test_a_dense_table_is_laid_out_as_tensorflow_reads_it():
    table = lookup.MutableDenseHashTable(tf.int64, tf.int64, -1, [0, 0], [-1, -1], 4)
    with tf.control_dependencies([table.insert([[1, 2], [3, 4]], [5, 6])]):
        assert ready(table.export()) == ([[3, 4], [0, 0], [0, 0], [1, 2]], [[6], [0], [0], [5]])
