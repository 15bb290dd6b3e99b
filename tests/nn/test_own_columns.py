"""Feature columns that a program defines, in either of two forms; and column layers."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf
from evergraph.v1.python.feature_column import feature_column as first, feature_column_v2 as second

columns = tf.feature_column


class Doubled(first._DenseColumn):
    name = "doubled"
    _parse_example_spec = {"x": tf.FixedLenFeature([1], tf.float32)}
    _variable_shape = tf.TensorShape([1])

    def _transform_feature(self, inputs):
        return 2 * inputs.get("x")


class Scaled(second.DenseColumn, first._DenseColumn):
    name = "scaled"
    parse_example_spec = {}
    variable_shape = tf.TensorShape([1])

    def create_state(self, state_manager):
        state_manager.create_variable(self, "scale", [], initializer=tf.constant_initializer(3))

    def transform_feature(self, transformation_cache, state_manager):
        return transformation_cache.get("x", state_manager) * state_manager.get_variable(
            self, "scale"
        )


def test_both_forms_in_a_layer():
    layer = tf.keras.layers.DenseFeatures([Doubled(), Scaled()])
    assert_close(run(layer({"x": [[1.0], [2.0]]})), [[2, 3], [4, 6]])
    assert [each.name for each in layer.weights] == ["dense_features/scaled/scale:0"]
    assert columns.make_parse_example_spec([Doubled()]).keys() == {"x"}


@pytest.mark.parametrize("kind", [first._LinearModel, second.LinearModel])
def test_a_linear_model_makes_its_variables_once(kind):
    model = kind([columns.numeric_column("x")], units=2)
    outputs = [model({"x": [[1.0]]}) for _ in range(2)]
    assert_close(run(outputs), np.zeros([2, 1, 2]))
    assert [each.op.name for each in model.variables] == [
        "linear_model/x/weights",
        "linear_model/bias_weights",
    ]


def test_a_layer_comes_back_from_its_config():
    ages = columns.bucketized_column(columns.numeric_column("age"), [18, 65])
    crossed = columns.embedding_column(columns.crossed_column([ages, "town"], 7), 2)
    config = tf.keras.layers.serialize(tf.keras.layers.DenseFeatures([ages, crossed]))
    assert set(tf.keras.layers.deserialize(dict(config))._feature_columns) == {ages, crossed}


def test_the_lengths_of_a_numeric_sequence_with_its_own_step_axis():
    steps = tf.SparseTensor([[0, 0, 0], [0, 0, 1], [0, 1, 0]], [20.0, 3.0, 5.0], [1, 2, 2])
    layer = tf.keras.experimental.SequenceFeatures([columns.sequence_numeric_column("x")])
    values, lengths = run(layer({"x": steps}))
    assert values.ravel().tolist() == [20, 3, 5, 0] and lengths.tolist() == [2]
