"""Files from other releases of Keras, each named for the one that wrote it.

They are small models with random weights, and what that release predicted from `inputs_for`.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from checks import assert_close

import evergraph.v1 as tf
from evergraph.cli.main import main
from evergraph.export.opening import open_model
from evergraph.legacy.keras2 import modules

keras, layers = tf.keras, tf.keras.layers
ARCHIVE = Path(__file__).parent / "recorded" / "other_releases.tar.xz"
with tarfile.open(ARCHIVE) as opened:
    PREDICTIONS = json.load(opened.extractfile("predictions.json"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(path := tmp_path_factory.mktemp("keras"), filter="data")
    return path


def inputs_for(tensors):
    random = np.random.RandomState(0)
    return [random.rand(*[size or 3 for size in x.shape.as_list()]) * 2 for x in tensors]


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_model_predicts_what_it_did_where_it_was_saved(folder, name):
    model = modules.find("models").load_model(folder / name, compile=False)
    assert_close(model.predict(inputs_for(model.inputs)), PREDICTIONS[name], 1e-4, 1e-5)


@pytest.mark.parametrize("name", ["keras_1.2.2_lam.h5", "keras_2.2.4_up.h5", "keras_3.16_cat.h5"])
def test_a_file_opens_as_a_graph_with_a_signature(folder, name):
    model = open_model(folder / name)
    inputs, outputs = model.signatures["serving_default"]
    tensors = [model.graph.get_tensor_by_name(each) for each in inputs.values()]
    (found,) = model.session.run(list(outputs.values()), dict(zip(tensors, inputs_for(tensors))))
    assert_close(found, PREDICTIONS[name], 1e-4, 1e-5)


def test_no_command_runs_a_files_code(folder):
    with pytest.raises(ValueError, match="is Python code"):
        open_model(folder / "keras_2.2.4_lambdas.h5")


def test_an_old_lambda_is_saved_again(folder, tmp_path):
    name = "keras_2.2.4_lambdas.h5"
    keras.models.load_model(folder / name).save(tmp_path / name)
    model = keras.models.load_model(tmp_path / name)
    assert_close(model.predict(inputs_for(model.inputs)), PREDICTIONS[name])


@pytest.mark.parametrize("name", ["keras_3.16_hs.h5", "keras_3.16_lam.h5"])
def test_what_only_a_later_keras_has_is_named_as_such(folder, name):
    with pytest.raises(ValueError, match=r"written by Keras 3\.16"):
        keras.models.load_model(folder / name)


def test_training_resumes_with_the_keras_packages_optimizer_state(folder):
    model = keras.models.load_model(folder / "keras_2.2.4_rmsprop.h5")
    model.train_on_batch(np.ones((1, 4)), np.ones((1, 2)))
    assert_close(model.predict(np.ones((1, 4))), [[1.712513, 2.1516504]], 1e-4)


def test_yaml_is_read_and_written_and_makes_no_object(folder):
    model = keras.models.model_from_yaml((folder / "keras_2.2.4.yaml").read_text())
    assert keras.models.model_from_yaml(model.to_yaml()).count_params() == 23
    with pytest.raises(Exception, match="constructor"):
        keras.models.model_from_yaml("!!python/object/apply:os.getcwd []")


def test_converting_kernels_mirrors_them():
    model = keras.Sequential([layers.Conv1D(1, 2, input_shape=(3, 1))])
    model.set_weights([np.array([[[1.0]], [[2.0]]]), np.array([5.0])])
    keras.utils.convert_all_kernels_in_model(model)
    assert [each.ravel().tolist() for each in model.get_weights()] == [[2, 1], [5]]


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(("kind", "options"), [("LSTM", {}), ("GRU", {"reset_after": True})])
def test_cudnns_weights_load_into_plain_layers_and_back(kind, options, way, tmp_path):
    plain = getattr(layers, kind)(3, recurrent_activation="sigmoid", **options)
    source, target = (
        keras.Sequential([layers.Bidirectional(each, input_shape=(4, 2)), layers.Dense(1)])
        for each in [getattr(layers, f"CuDNN{kind}")(3), plain][::way]
    )
    random = np.random.RandomState(0)
    source.set_weights([random.randn(*each.shape) / 2 for each in source.get_weights()])
    source.save_weights(tmp_path / "weights.h5")
    target.load_weights(tmp_path / "weights.h5")
    x = inputs_for(source.inputs)
    assert_close(target.predict(x), source.predict(x), 1e-4)


def test_cudnns_gru_is_refused_by_one_that_resets_first(tmp_path):
    keras.Sequential([layers.CuDNNGRU(3, input_shape=(4, 2))]).save_weights(tmp_path / "w.h5")
    with pytest.raises(ValueError, match="reset_after=True"):
        keras.Sequential([layers.GRU(3, input_shape=(4, 2))]).load_weights(tmp_path / "w.h5")


def test_inspect_and_export_read_a_keras_file(folder, tmp_path, capsys):
    path = str(folder / "keras_2.2.4_rmsprop.h5")
    assert main(["inspect", path]) == 0
    shown = capsys.readouterr().out
    assert "A Sequential, with the optimizer RMSprop, from Keras 2.2.4 on tensorflow" in shown
    assert main(["export", path, str(tmp_path / "weights.npz")]) == 0
    weights = keras.models.load_model(path).weights
    assert set(np.load(tmp_path / "weights.npz")) == {each.op.name for each in weights}
    (tmp_path / "cut.h5").write_bytes(Path(path).read_bytes()[:3000])
    assert main(["inspect", str(tmp_path / "cut.h5")]) == 1
    assert "damaged" in capsys.readouterr().err


def test_a_saved_model_from_tensorflow_opens_as_a_keras_model(folder):
    model = keras.models.load_model(folder / "tensorflow_1.15")
    assert_close(model.predict(np.ones((1, 2))), [[-1.8387083]])
    assert model.loss == "mse"


@pytest.mark.parametrize("is_experimental", [False, True])
def test_a_model_saves_as_a_saved_model(is_experimental, tmp_path):
    stack = [layers.Dense(3, input_shape=(2,)), layers.BatchNormalization(), layers.Dropout(0.5)]
    model, x = keras.Sequential(stack), np.arange(4.0).reshape(2, 2)
    model.compile("adam", "mse")
    model.train_on_batch(x, np.ones((2, 3)))
    if is_experimental:
        keras.experimental.export_saved_model(model, tmp_path)
    else:
        for _ in range(2):
            model.save(tmp_path, save_format="tf")
    expected = model.predict(x)
    with tf.Graph().as_default(), tf.Session() as session:
        meta = tf.saved_model.loader.load(session, ["serve"], tmp_path)
        signature = meta.signature_def["serving_default"]
        feed = {signature.inputs["dense_input"].name: x}
        assert_close(session.run(signature.outputs["dropout"].name, feed), expected)
        assert_close(keras.experimental.load_from_saved_model(tmp_path).predict(x), expected)
