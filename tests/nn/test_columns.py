"""The expected values are TensorFlow 1.15's, with each variable set to 0, 0.1, 0.2..."""

import numpy as np
import pytest

import evergraph.v1 as tf

fc, old = tf.feature_column, tf.contrib.layers
NUMBERS = fc.numeric_column("n", (2,), normalizer_fn=lambda x: x * 2)
BUCKETS = fc.bucketized_column(NUMBERS, [0, 4])
WORDS = fc.categorical_column_with_vocabulary_list("s", ["x", "y", "z"], num_oov_buckets=2)
IDS = fc.categorical_column_with_identity("i", 3, default_value=1)
WEIGHTED = fc.weighted_categorical_column(WORDS, "w")
CROSSED = fc.crossed_column(["t", BUCKETS, WORDS], 5)


def features():
    return {
        "n": tf.constant([[1.0, 5], [3, -2], [0, 2]]),
        "s": tf.constant([["x", "q"], ["", "z"], ["", ""]]),
        "t": tf.constant([["y"], ["x"], ["w"]]),
        "i": tf.constant([[1, -1], [2, 2], [9, 0]]),
        "w": tf.constant([[0.5, 2], [0, 3], [0, 0]]),
        "j": tf.constant([0, 1, 2]),
    }


def value_of(fetches):
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        for each in tf.global_variables():
            each.load(np.arange(each.shape.num_elements()).reshape(each.shape) / 10)
        return session.run(fetches)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (NUMBERS, [[2, 10], [6, -4], [0, 4]]),
        (BUCKETS, [[0, 1, 0, 0, 0, 1], [0, 0, 1, 1, 0, 0], [0, 1, 0, 0, 0, 1]]),
        (fc.indicator_column(IDS), [[0, 1, 0], [0, 0, 2], [1, 1, 0]]),
        (fc.indicator_column(WEIGHTED), [[0.5, 0, 0, 0, 2], [0, 0, 3, 0, 0], [0] * 5]),
        (fc.indicator_column(CROSSED), [[2, 0, 0, 0, 2], [0, 1, 0, 1, 0], [0] * 5]),
        (
            fc.indicator_column(fc.categorical_column_with_hash_bucket("j", 4, tf.int32)),
            np.eye(4)[[3, 1, 3]],
        ),
        (fc.embedding_column(WEIGHTED, 2, "sqrtn"), [[0.7761, 0.8974], [0.4, 0.5], [0, 0]]),
        (fc.embedding_column(CROSSED, 1, max_norm=0.25), [[0.125], [0.175], [0]]),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_each_kind_of_column(column, expected):
    assert value_of(fc.input_layer(features(), [column])) == pytest.approx(
        np.array(expected), abs=1e-4
    )


def test_a_vocabulary_file(tmp_path):
    (path := tmp_path / "words").write_text("x\ny\nz\n")
    column = fc.indicator_column(fc.categorical_column_with_vocabulary_file("t", str(path)))
    assert value_of(fc.input_layer(features(), column)).tolist() == [[0, 1, 0], [1, 0, 0], [0] * 3]


def test_shared_embeddings_have_one_table():
    columns = fc.shared_embedding_columns([fc.categorical_column_with_identity("j", 3), IDS], 1)
    fc.input_layer(features(), columns)
    found = value_of(fc.input_layer(features(), columns))
    assert found == pytest.approx(np.array([[0.1, 0], [0.2, 0.1], [0.05, 0.2]]))
    names = [each.op.name for each in tf.global_variables()]
    assert names == ["input_layer/i_j_shared_embedding/embedding_weights"]


def test_a_linear_model():
    made = {}
    sums = fc.linear_model(features(), [NUMBERS, BUCKETS, IDS], 1, "mean", cols_to_vars=made)
    assert value_of(sums)[:, 0] == pytest.approx([1.4, 0.05, 0.75])
    assert [each.op.name for each in made[IDS] + made["bias"]] == [
        "linear_model/i/weights",
        "linear_model/bias_weights",
    ]


def test_sequences():
    words = fc.sequence_categorical_column_with_vocabulary_list("s", ["x", "y", "z"])
    numbers = tf.SparseTensor([[0, 0], [0, 1], [1, 0], [1, 1]], [1.0, 2, 3, 4], [3, 2])
    columns = [fc.embedding_column(words, 1), fc.sequence_numeric_column("v", default_value=9.0)]
    layer = tf.keras.experimental.SequenceFeatures(columns)
    steps, lengths = value_of(layer(features() | {"v": numbers}))
    assert steps == pytest.approx(np.array([[[0, 1], [0, 2]], [[0, 3], [0.2, 4]], [[0, 9]] * 2]))
    assert lengths.tolist() == [2, 2, 0]


def test_contribs_columns_are_joined_by_kind():
    numbers, hashed = old.real_valued_column("n", 2), old.sparse_column_with_hash_bucket("t", 3)
    keys = old.sparse_column_with_keys("s", ["x", "y", "z"])
    crossed = old.crossed_column(
        [hashed, old.bucketized_column(numbers, [0, 4]), keys], 5, hash_key=3
    )
    columns = [numbers, old.one_hot_column(hashed), old.embedding_column(crossed, 1)]
    expected = [[0.125, 0, 0, 1, 1, 5], [0.075, 0, 0, 1, 3, -2], [0.15, 0, 0, 1, 0, 2]]
    found = value_of(old.input_from_feature_columns(features(), columns))
    assert found == pytest.approx(np.array(expected))


def test_an_id_out_of_range_names_its_column():
    column = fc.indicator_column(fc.categorical_column_with_identity("i", 3))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Values of i must be in"):
        value_of(fc.input_layer(features(), [column]))


@pytest.mark.parametrize(
    ("columns", "phrase"),
    [
        ([IDS], "embedding_column or indicator_column"),
        ([NUMBERS, NUMBERS], "Duplicate"),
        ([fc.numeric_column("absent")], "not in features"),
        ([fc.indicator_column(fc.categorical_column_with_hash_bucket("j", 2))], "dtype"),
        ([], "empty"),
    ],
)
def test_mistakes_are_named(columns, phrase):
    with pytest.raises(ValueError, match=phrase):
        fc.input_layer(features(), columns)


@pytest.mark.parametrize(
    ("combiner", "default_id", "expected"),
    [("sum", None, [1, 0, 7]), ("mean", None, [2, 0, 2]), ("sqrtn", 2, [2, 3, 7 / 9.25**0.5])],
)
def test_negative_ids_and_weights_are_dropped(combiner, default_id, expected):
    places = [[0, 0], [0, 1], [1, 0], [2, 0], [2, 1]]
    ids = tf.SparseTensor(places, np.int64([1, 2, -1, 1, 1]), [3, 2])
    weights = tf.SparseTensor(places, [2.0, -1, 1, 0.5, 3], [3, 2])
    table = tf.constant([[1.0], [2], [3]])
    found = tf.nn.safe_embedding_lookup_sparse(table, ids, weights, combiner, default_id)
    assert value_of(found)[:, 0] == pytest.approx(expected)
