import pickle

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import evergraph.v1 as tf
from evergraph.keras import add_ons
from evergraph.keras.layers import calls

keras = tf.keras


def build(units=1, loss="mse"):
    softmax = "softmax" if units > 1 else None
    model = keras.Sequential([keras.layers.Dense(units, softmax, False, "zeros", input_dim=2)])
    model.compile(keras.optimizers.SGD(0.5), loss, ["accuracy"])
    return model


def test_scikit_learn_wrappers():
    wrappers, x, labels = keras.wrappers.scikit_learn, np.tile(np.eye(2), [3, 1]), ["a", "b"] * 3
    classifier = wrappers.KerasClassifier(
        build, units=2, loss="categorical_crossentropy", verbose=0
    )
    assert cross_val_score(classifier, x, labels, cv=2).tolist() == [1, 1]
    classifier.fit(x, labels)
    assert classifier.predict(x).tolist() == labels
    regressor = wrappers.KerasRegressor(build, epochs=1, verbose=0)
    regressor.fit(x, np.ones(6))
    assert regressor.score(x, np.ones(6)) == pytest.approx(-0.25)
    with pytest.raises(ValueError, match="unit is not a legal parameter"):
        wrappers.KerasRegressor(build, unit=2)


def test_a_layer_may_give_an_object_that_stands_for_a_tensor():
    class Belief:
        def __init__(self, mean):
            self.mean, self.shape, self.dtype = mean, mean.shape, mean.dtype

    tf.register_tensor_conversion_function(Belief, lambda belief, **_: belief.mean + 1)
    calls.register_symbolic_tensor_type(Belief)
    model = keras.Sequential([build(), keras.layers.Lambda(Belief)])
    model.compile("sgd", lambda truth, belief: (belief.mean - truth) ** 2)
    assert model.evaluate(np.ones((1, 2)), np.full((1, 1), 3), verbose=0) == 9
    assert model.predict(np.ones((1, 2))).tolist() == [[1]]


def test_an_enqueuer_goes_round_until_it_is_stopped():
    enqueuer = keras.utils.OrderedEnqueuer([1, 2])
    enqueuer.start()
    items = enqueuer.get()
    assert [next(items) for _ in range(3)] == [1, 2, 1]
    enqueuer.stop()
    assert list(items) == []


def test_small_helpers():
    assert add_ons.transpose_shape((9, 4, 5, 3), "channels_first", (1, 2)) == (9, 3, 4, 5)
    assert add_ons.deconv_length(4, 2, 3, "same", 1) == 8
    assert add_ons.make_batches(5, 2) == [(0, 2), (2, 4), (4, 5)]
    assert tf.to_float.__name__ == "to_float" and pickle.loads(pickle.dumps(tf.fft)) is tf.fft


def test_a_column_may_derive_from_both_forms_in_either_order():
    columns = tf.python.feature_column
    forms = columns.feature_column._DenseColumn, columns.feature_column_v2.DenseColumn
    assert type("Both", forms, {}) and type("Both", forms[::-1], {})
    assert isinstance(tf.feature_column.numeric_column("x"), forms[0])


def test_any_layer_may_be_told_whether_it_is_training():
    assert keras.layers.Flatten()(tf.ones([2, 3, 4]), training=True).shape == [2, 12]


def test_a_calls_losses_and_updates_count_whatever_they_depend_on():
    class Counting(keras.layers.Layer):
        def build(self, input_shape):
            self.steps = self.add_weight("steps", [], initializer="zeros", trainable=False)
            self.rows = self.add_weight("rows", [], initializer="zeros", trainable=False)

        def call(self, x):
            self.add_loss(self.steps + 5)
            self.add_update(self.steps.assign_add(1))
            self.add_update(tf.group(self.rows.assign_add(tf.reduce_sum(x))))
            return x

    layer = Counting(input_shape=[1])
    model = keras.Sequential([layer])
    model.compile("sgd", "mse")
    assert [model.train_on_batch([1, 1], [1, 1]) for _ in range(2)] == [5, 6]
    assert layer.get_weights() == [2, 4] and len(layer.get_updates_for(None)) == 1


def test_a_layer_that_passes_its_input_through_can_drop_the_mask():
    class Unmask(keras.layers.Layer):
        def compute_mask(self, inputs, mask=None):
            return None

    masked = keras.layers.Masking()(keras.Input([2, 1]))
    assert calls.masks_of(Unmask()(masked)) is None
    assert calls.masks_of(keras.layers.Activation("linear")(masked)) is masked._keras_mask


def test_a_variable_as_an_input_is_not_fed():
    offset = keras.backend.variable([[1.0]])
    x, held = keras.Input([1]), keras.Input(tensor=offset)
    model = keras.Model([x, held], keras.layers.Add()([x, held]))
    keras.backend.set_value(offset, [[5.0]])
    assert model.predict(np.array([[2.0]])).tolist() == [[7]]


def test_arange_keeps_fractions_and_is_empty_below_zero():
    arange, value = keras.backend.arange, keras.backend.eval
    assert value(arange(0.0, 1, 0.5)).tolist() == [0, 0.5]
    assert value(arange(-2)).size == value(arange(tf.constant(-2))).size == 0
    assert arange(2, dtype="float32").dtype == tf.float32


def test_one_batch_to_predict_may_have_inputs_of_several_lengths():
    x, rows = keras.Input([1]), keras.Input([], dtype="int32")
    model = keras.Model([x, rows], keras.layers.Lambda(lambda a: tf.gather(*a))([x, rows]))
    assert model.predict_on_batch([np.array([[5.0]]), np.zeros(2)]).tolist() == [[5], [5]]
    with pytest.raises(ValueError, match="same number of samples"):
        model.predict([np.array([[5.0]]), np.zeros(2)])
