"""An Estimator made from a Keras model agrees with the model."""

import numpy as np
import pytest
from checks import assert_close

import evergraph.v1 as tf

keras = tf.keras
RNG = np.random.RandomState(0)
X, Y = RNG.rand(8, 3).astype("f"), RNG.randint(0, 2, [8, 1])


def given(features=X, labels=Y):
    return lambda: tf.data.Dataset.from_tensors((features, labels))


def classifier(optimizer):
    model = keras.Sequential([
        keras.layers.Dense(4, input_dim=3, kernel_regularizer="l2"),
        keras.layers.BatchNormalization(momentum=0.5),
        keras.layers.Dense(1, "sigmoid", name="chance"),
    ])  # fmt: skip
    model.set_weights([RNG.rand(*each.shape) for each in model.get_weights()])
    model.compile(optimizer, "binary_crossentropy", ["accuracy", keras.metrics.AUC()])
    return model


@pytest.mark.parametrize(
    "optimizer", [lambda: "adam", lambda: tf.train.MomentumOptimizer(0.1, 0.9)]
)
def test_it_starts_from_the_models_weights_and_trains_alike(tmp_path, optimizer):
    model = classifier(optimizer())
    estimator = keras.estimator.model_to_estimator(model, model_dir=str(tmp_path))
    for step in range(3):
        found = estimator.evaluate(given({"dense_input": X}))
        assert_close([found[key] for key in ("loss", "acc", "auc")], model.test_on_batch(X, Y))
        assert found["global_step"] == step
        estimator.train(given())
        model.train_on_batch(X, Y)
    assert_close([each["chance"] for each in estimator.predict(given())], model.predict(X))


def test_a_saved_model_with_several_inputs_and_outputs(tmp_path):
    inputs = [keras.Input([3], name=name) for name in "ab"]
    outputs = [keras.layers.Dense(1, name=name)(x) for name, x in zip("uv", inputs)]
    (model := keras.Model(inputs, outputs)).compile("sgd", "mse", loss_weights=[1, 2])
    model.save(path := str(tmp_path / "model.h5"))
    estimator = keras.estimator.model_to_estimator(None, path, model_dir=str(tmp_path))
    found = estimator.evaluate(given({"b": X, "a": 2 * X}, {"u": Y, "v": -Y}))
    assert found.keys() == {"loss", "global_step"}
    assert_close(found["loss"], model.test_on_batch([2 * X, X], [Y, -Y])[0])
    with pytest.raises(KeyError, match=r"names \['a', 'b'\]"):
        estimator.evaluate(given({"a": X}, (Y, Y)))


def test_a_model_of_feature_columns(tmp_path):
    model = keras.Sequential([
        keras.layers.DenseFeatures([tf.feature_column.numeric_column("x", 3)]),
        keras.layers.Dense(1, kernel_initializer="zeros"),
    ])  # fmt: skip
    model.compile(keras.optimizers.SGD(0.5), "mse")
    estimator = keras.estimator.model_to_estimator(model, model_dir=str(tmp_path))
    estimator.train(given({"x": X}))
    assert_close(estimator.get_variable_value("sequential/dense/bias"), [Y.mean()])


def test_what_cannot_be_converted_says_why():
    class Own(keras.Model):
        pass

    with pytest.raises(ValueError, match="not been compiled"):
        keras.estimator.model_to_estimator(keras.Sequential())
    (model := Own()).compile("sgd", "mse")
    with pytest.raises(NotImplementedError, match="subclassed"):
        keras.estimator.model_to_estimator(model)


def test_a_model_function_may_give_a_keras_metric(tmp_path):
    def model_fn(features, labels, mode):
        (mean := keras.metrics.Mean()).update_state(features)
        return tf.estimator.EstimatorSpec(mode, loss=tf.zeros([]), eval_metric_ops={"mean": mean})

    estimator = tf.estimator.Estimator(model_fn, str(tmp_path))
    assert estimator.evaluate(lambda: tf.data.Dataset.range(5).batch(2))["mean"] == 2
