"""TensorShape, Dimension, dtypes and the conversion of literals."""

import numpy as np
import pytest

import evergraph.v1 as tf


def test_dimensions_carry_the_unknown_along():
    known, unknown = tf.Dimension(5), tf.Dimension(None)
    assert [(known // 2).value, (3 * known).value, (known + unknown).value] == [2, 15, None]
    assert (known == 5, unknown == 5, unknown < 1) == (True, None, None)
    assert list(range(tf.Dimension(2))) == [0, 1]
    with pytest.raises(TypeError, match="tf.shape"):
        int(unknown)


def test_shapes_merge_slice_and_print():
    shape = tf.TensorShape([None, 3])
    assert shape.merge_with([2, None]) == [2, 3]
    assert shape[::-1].concatenate(4).as_list() == [3, None, 4]
    assert shape.most_specific_compatible_shape([2, 4]).as_list() == [None, None]
    assert tf.TensorShape(None)[1:3].as_list() == [None, None]
    assert [str(tf.TensorShape(x)) for x in (shape, [1], None)] == ["(?, 3)", "(1,)", "<unknown>"]
    with pytest.raises(ValueError, match="not compatible"):
        shape.merge_with([2, 4])


@pytest.mark.parametrize(
    "build, expected",
    [
        (lambda x: tf.reshape(x, [tf.shape(x)[0], 24]), [None, 24]),
        (lambda x: tf.zeros(tf.shape(x)[1:]), [4, 6]),
        (lambda x: tf.tile(x, [tf.shape(x)[0], 2, 1]), [None, 8, 6]),
        (lambda x: x[:, 1:-1, None, 0], [None, 2, 1]),
        (lambda x: x + tf.zeros([5, 1, 1]), [5, 4, 6]),
        (lambda x: tf.reduce_mean(x, [0, -1], True), [1, 4, 1]),
    ],
)
def test_static_shapes(build, expected):
    assert build(tf.placeholder(tf.float32, [None, 4, 6])).shape.as_list() == expected


@pytest.mark.parametrize(
    "value, dtype",
    [
        (1, tf.int32),
        (2**31, tf.int64),
        ([1, 2.0], tf.float32),
        ([], tf.float32),
        (np.ones(1), tf.float64),
        (True, tf.bool),
        (["a", b"b"], tf.string),
        (1j, tf.complex128),
    ],
)
def test_literals_get_tensorflows_types(value, dtype):
    assert tf.constant(value).dtype == dtype


def test_too_few_values_repeat_the_last():
    assert tf.Session().run(tf.constant([1, 2], shape=[2, 2])).tolist() == [[1, 2], [2, 2]]


@pytest.mark.parametrize(
    "build, error",
    [
        (lambda: tf.constant(1.0, tf.int32), TypeError),
        (lambda: tf.constant(None), ValueError),
        (lambda: tf.constant([[1], [1, 2]]), ValueError),
        (lambda: tf.constant([1, 2, 3], shape=[2]), ValueError),
        (lambda: tf.constant(1) * 0.5, TypeError),
        (lambda: tf.constant(1) + tf.constant(1, tf.int64), TypeError),
        (lambda: tf.maximum(0, tf.constant(1.0)), TypeError),
        (lambda: tf.convert_to_tensor(tf.constant(1), tf.float32), ValueError),
        (lambda: tf.reshape([1, 2], [None, 2]), TypeError),
        (lambda: tf.reshape([1, 2], [tf.Dimension(None), 2]), TypeError),
    ],
)
def test_what_does_not_convert(build, error):
    with pytest.raises(error):
        build()


def test_dtypes_compare_with_their_other_spellings():
    assert tf.float32 == np.float32 and tf.float32 == "float" and tf.as_dtype(3) == tf.int32
    reference = tf.Variable(1.0).dtype
    assert reference != tf.float32 and tf.float32.is_compatible_with(reference)
    assert (reference.name, tf.uint8.max, tf.float64.size) == ("float32_ref", 255, 8)
