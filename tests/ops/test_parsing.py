"""Expected values were recorded from TensorFlow 1.15."""

import pytest
from checks import run
from pipelines import example, plain

import evergraph.v1 as tf

Fixed, Padded, Varying = tf.FixedLenFeature, tf.FixedLenSequenceFeature, tf.VarLenFeature


def sequence(*steps):
    made = tf.train.SequenceExample()
    for step in steps:
        made.feature_lists.feature_list["a"].feature.add().int64_list.value.extend(step)
    return made.SerializeToString()


def parsed(record, feature):
    return tf.parse_single_example(record, {"a": feature})["a"]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: parsed(example(), Fixed([1], tf.int64, -1)), [-1]),
        (lambda: parsed(example(a=[1, 2, 3, 4]), Padded([2], tf.int64, True)), [[1, 2], [3, 4]]),
        (lambda: parsed(b"", Varying(tf.int64)), ([], [], [0])),
        (lambda: parsed(example(a=[1]) + example(a=[2]), Fixed([], tf.int64)), 2),
        (lambda: parsed(example(a=[0.5] * 40), Fixed([40], tf.float32)), [0.5] * 40),
        (
            lambda: tf.parse_example(
                [example(a=[1.0, 2.0]), example()], {"a": Padded([], tf.float32, True, -1.0)}
            ),
            {"a": [[1, 2], [-1, -1]]},
        ),
        (
            lambda: tf.parse_example(
                [example(i=[3, 1], v=[0.5, 1.5])], {"s": tf.SparseFeature("i", "v", tf.float32, 5)}
            ),
            {"s": ([[0, 1], [0, 3]], [1.5, 0.5], [1, 5])},
        ),
        (
            lambda: tf.io.parse_sequence_example(
                [sequence([1], [3]), sequence([5])], None, {"a": Padded([], tf.int64)}
            ),
            ({}, {"a": [[1, 3], [5, 0]]}, {"a": [2, 1]}),
        ),
        (lambda: tf.decode_raw(["ab", "cd"], tf.int16), [[25185], [25699]]),
        (lambda: tf.decode_raw("ab", tf.int16, little_endian=False), [24930]),
        (
            lambda: tuple(tf.decode_csv(["1, 2 ,x", ",3.5,"], [[0], [0.0], ["d"]])),
            ([1, 0], [2, 3.5], [b"x", b"d"]),
        ),
        (lambda: tuple(tf.decode_csv('1\t"a"', [[], [""]], "\t", False)), (1, b'"a"')),
        (lambda: tf.decode_csv("NA,1e3", [[5], [0.0]], na_value="NA"), [5, 1000]),
        (lambda: tf.io.parse_tensor(tf.io.serialize_tensor([[1, 2]]), tf.int32), [[1, 2]]),
    ],
)
def test_values(build, expected):
    assert plain(run(build())) == expected


@pytest.mark.parametrize(
    ("build", "phrase"),
    [
        (lambda: parsed(example(), Fixed([], tf.int64)), "required but could not be found"),
        (lambda: parsed(example(a=[1]), Fixed([], tf.float32)), "Data types don't match"),
        (lambda: parsed(example(a=[1, 2]), Fixed([], tf.int64)), "Number of values != expected"),
        (lambda: parsed(b"junk", Fixed([], tf.int64)), "Could not parse example input"),
        (lambda: tf.decode_csv("1,2", [[0]]), "Expect 1 fields but have 2"),
        (lambda: tf.decode_csv("1.5", [[0]]), "Field 0 in record 0 is not a valid int32"),
        (lambda: tf.decode_csv(",1", [[], []]), "Field 0 is required but missing in record 0!"),
    ],
)
def test_bad_records(build, phrase):
    with pytest.raises(tf.errors.InvalidArgumentError, match=phrase):
        run(build())
