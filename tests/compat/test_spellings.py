import inspect

import numpy as np
import pytest

import evergraph.v1 as tf
from evergraph.base import introspection
from evergraph.compat import signatures
from evergraph.namespaces import second_release

v2 = tf.compat.v2


@pytest.mark.parametrize("path", signatures.ROWS)
def test_each_row_names_parameters_that_its_function_has(path):
    taken = {}

    def find(other):
        function = second_release._first(other)
        return lambda **given: taken.update(inspect.signature(function).bind(**given).arguments)

    respelled = signatures.respelled(path, find)
    respelled(*range(len(inspect.signature(respelled).parameters)))
    assert taken


@pytest.mark.parametrize("path", [p for p, other in second_release._ELSEWHERE.items() if other])
def test_each_moved_name_exists(path):
    assert second_release.find(path) is not None


def test_meanings_that_changed(session):
    logits = tf.constant([[0.0, 2.0, 1.0]])
    parts = [tf.constant([0, 1]), tf.constant([2, 3])]
    found = session.run(
        [
            v2.where([True, False], [[1, 2]], 5),
            v2.nn.in_top_k([1], logits, 1),
            v2.math.argmax(logits, 1, tf.int32),
            v2.nn.embedding_lookup(parts, [1, 2]),
            v2.pad([1], [[1, 0]], "CONSTANT", 7),
            v2.nn.conv2d(tf.ones([1, 2, 2, 1]), tf.ones([2, 2, 1, 1]), 1, "VALID"),
            v2.while_loop(lambda i: i < 3, lambda i: [i + 1], [0]),
        ]
    )
    expected = [[[1, 5]], [True], [1], [1, 2], [7, 1], [[[[4.0]]]], [3]]
    assert [np.asarray(each).tolist() for each in found] == expected
    assert session.run(v2.nn.dropout(tf.ones(1000), 0.1, seed=1) > 0).mean() > 0.8
    with pytest.raises(TypeError, match="TensorFlow 2's tf.nn.dropout"):
        v2.nn.dropout(logits, keep_prob=0.5)


def test_names_and_classes():
    assert v2.linalg is tf.linalg and v2.compat.v1 is tf and v2.math.log is tf.log
    assert v2.optimizers.Adam is tf.keras.optimizers.Adam
    assert isinstance(tf.Variable(1), v2.Variable) and not v2.Variable(1.0).dtype.is_ref
    assert v2.keras.layers.GRU(2).get_config()["recurrent_activation"] == "sigmoid"
    assert not hasattr(v2.saved_model, "load") and "reduce_sum" in dir(v2.math)


def test_signatures_equal_those_of_untyped_functions():
    spec = introspection.getfullargspec
    assert spec(v2.cast) == spec(lambda x, dtype, name=None: 0)
    assert spec(v2.size) == spec(lambda input, out_type=tf.int32, name=None: 0)


# Recorded from TensorFlow 1.15's compat.v2, for the row [0, 1, 4, 9, 16] resized to 3.
@pytest.mark.parametrize(
    ("method", "antialias", "expected"),
    [
        ("bilinear", False, [0.333, 4.0, 13.667]),
        ("bilinear", True, [0.429, 4.444, 13.0]),
        ("bicubic", False, [0.172, 4.0, 14.244]),
        ("bicubic", True, [0.169, 4.195, 13.338]),
        ("nearest", False, [0.0, 4.0, 16.0]),
        ("area", False, [0.4, 4.4, 13.2]),
        ("lanczos3", False, [0.109, 4.0, 14.437]),
        ("lanczos5", True, [0.18, 3.914, 13.584]),
        ("gaussian", True, [0.71, 4.682, 12.242]),
        ("mitchellcubic", False, [0.247, 4.111, 13.92]),
    ],
)
def test_resize(session, method, antialias, expected):
    row = tf.reshape(tf.range(5.0) ** 2, [1, 5, 1])
    resized = v2.image.resize(row, [1, 3], method, antialias=antialias)
    assert resized.shape == [1, 3, 1]
    np.testing.assert_allclose(session.run(resized).ravel(), expected, atol=2e-3)


def test_summaries_write_themselves(session, tmp_path):
    with v2.summary.create_file_writer(str(tmp_path)).as_default():
        session.run(v2.summary.scalar("loss", 0.5, step=3))
    (event,) = [e for f in tmp_path.iterdir() for e in tf.train.summary_iterator(str(f)) if e.step]
    assert (event.step, event.summary.value[0].tag) == (3, "loss")
