"""Keras's files: models, weights, checkpoints, logs and cached data sets."""

import json

import h5py
import keras_programs
import numpy as np
import pytest
from checks import assert_close

import evergraph.v1 as tf

keras, layers = tf.keras, tf.keras.layers


def trained():
    model, x, y = keras_programs.classifier(keras)
    model.compile("adam", "sparse_categorical_crossentropy", ["acc"])
    model.train_on_batch(x, y)
    return model, x, y


@pytest.mark.parametrize("name", ["model.h5", "weights"])
def test_training_resumes_with_the_optimizers_state(tmp_path, name):
    (model, x, y), path = trained(), tmp_path / name
    if path.suffix:
        model.save(path)
        copy = keras.models.load_model(path)
    else:
        model.save_weights(path)
        copy = keras.models.clone_model(model)
        copy.compile("adam", "sparse_categorical_crossentropy", ["acc"])
        copy.load_weights(tf.train.latest_checkpoint(tmp_path))
    for _ in range(2):
        assert_close(copy.train_on_batch(x, y), model.train_on_batch(x, y))


def test_files_have_tensorflows_layout(tmp_path):
    model, _, _ = trained()
    model.save(tmp_path / "model.h5")
    model.save_weights(tmp_path / "weights")
    with h5py.File(tmp_path / "model.h5") as file:
        assert file["model_weights/dense/dense/kernel:0"].shape == (4, 3)
        assert file["optimizer_weights/training/Adam/iter:0"][()] == 1
    stored = dict(tf.train.list_variables(str(tmp_path / "weights")))
    assert stored[
        "layer_with_weights-0/bias/.OPTIMIZER_SLOT/optimizer/m/.ATTRIBUTES/VARIABLE_VALUE"
    ] == [3]


def test_a_file_that_does_not_fit_changes_nothing(tmp_path):
    first, second = (
        keras.Sequential([layers.Dense(2, input_dim=2), layers.Dense(n)]) for n in (1, 2)
    )
    before = second.get_weights()
    for name in ("weights.h5", "weights"):
        first.save_weights(tmp_path / name)
        with pytest.raises(ValueError, match=r"\(2, 1\)"):
            second.load_weights(tmp_path / name)
        assert_close(second.get_weights()[0], before[0])
    assert second.predict(np.ones((1, 2))).shape == (1, 2)
    with pytest.raises(ValueError, match="No model found"):
        keras.models.load_model(tmp_path / "weights.h5")


def test_a_checkpoint_fills_a_model_that_is_built_later(tmp_path):
    first, second = (keras.Sequential([layers.Dense(2)]) for _ in range(2))
    expected = first.predict(np.eye(3))
    first.save_weights(tmp_path / "weights")
    second.load_weights(tmp_path / "weights")
    assert_close(second.predict(np.eye(3)), expected)


def test_lambdas_and_custom_objects(tmp_path):
    def cube(x):
        return x**3

    scale = 2.0
    model = keras.Sequential(
        [
            layers.Lambda(lambda x: tf.abs(x) * scale, input_shape=[1], name="twice"),
            layers.Activation(cube),
        ]
    )
    model.save(tmp_path / "model.h5")
    with pytest.raises(ValueError, match="Unknown activation function: cube.*custom_objects"):
        keras.models.load_model(tmp_path / "model.h5")
    assert keras.models.load_model(tmp_path / "model.h5", {"cube": cube}).predict([-1.0]) == 8
    foreign = json.loads(model.to_json())
    del foreign["config"]["layers"][0]["config"]["function"][3:]
    with pytest.raises(ValueError, match="another Python's bytecode"):
        keras.models.model_from_json(json.dumps(foreign), {"cube": cube})
    given = {"cube": cube, "twice": lambda x: 3 * x}
    assert keras.models.model_from_json(json.dumps(foreign), given).predict([1.0]) == 27


def test_callbacks_write_their_files(tmp_path, capsys):
    model, x, y = trained()
    callbacks = [
        keras.callbacks.ModelCheckpoint(tmp_path / "at-{epoch}.h5", "loss", period=2),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(tmp_path / "board", histogram_freq=1),
    ]
    losses = model.fit(x, y, epochs=3, verbose=2, callbacks=callbacks).history["loss"]
    assert (
        f"Epoch 3/3\n10/10 - 0s - loss: {losses[2]:.4f} - acc: "
        in capsys.readouterr().out.replace(" 1s ", " 0s ")
    )
    assert [path.name for path in tmp_path.glob("at-*")] == ["at-2.h5"]
    assert_close(np.genfromtxt(tmp_path / "log.csv", delimiter=",", names=True)["loss"], losses)
    events = tf.train.summary_iterator(str(next((tmp_path / "board").iterdir())))
    values = [value for event in events for value in event.summary.value]
    assert_close([each.simple_value for each in values if each.tag == "epoch_loss"], losses)
    assert "dense/kernel_0" in {each.tag for each in values}


def test_checkpoint_manager_keeps_the_latest(tmp_path):
    weight = tf.Variable(1.0)
    optimizer = tf.train.AdamOptimizer(1.0)
    step = optimizer.minimize(weight**2)
    checkpoint = tf.train.Checkpoint(weights=[weight], optimizer=optimizer)
    manager = tf.train.CheckpointManager(checkpoint, tmp_path, max_to_keep=2)
    with tf.Session() as session:
        checkpoint.restore(manager.latest_checkpoint).initialize_or_restore()
        for _ in range(3):
            session.run(step)
            manager.save()
        expected = session.run(tf.global_variables())
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["ckpt-2", "ckpt-3"]
    with tf.Session() as session:
        checkpoint.restore(tf.train.latest_checkpoint(tmp_path)).assert_consumed().run_restore_ops()
        assert session.run(tf.global_variables()) == expected


def test_data_sets_come_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    (tmp_path / "datasets").mkdir()
    texts, labels = np.array([[1, 9], [2], [3, 1, 4]], object), np.arange(3)
    np.savez(
        tmp_path / "datasets/imdb.npz", x_train=texts, y_train=labels, x_test=texts, y_test=labels
    )
    (x, y), _ = keras.datasets.imdb.load_data(num_words=7)
    assert dict(zip(y, x)) == {0: [1, 4, 2], 1: [1, 5], 2: [1, 6, 4, 2]}
    padded = keras.preprocessing.sequence.pad_sequences(x[np.argsort(y)], 3)
    assert padded.tolist() == [[1, 4, 2], [0, 1, 5], [6, 4, 2]]


@pytest.mark.parametrize("function", [tf.keras.backend.sum, tf.reduce_sum])
def test_a_lambda_of_a_stock_function_is_saved(function, tmp_path):
    layer = tf.keras.layers.Lambda(function, arguments={"axis": 1}, input_shape=[2])
    tf.keras.Sequential([layer]).save(tmp_path / "m.h5")
    assert tf.keras.models.load_model(tmp_path / "m.h5").predict(np.ones([1, 2])).tolist() == [2]
