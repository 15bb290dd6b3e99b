"""What libraries rely on in `keras`. The expected values are Keras 2.2.4's."""

import functools
import pickle

import h5py
import numpy as np
import pytest
from checks import assert_close

import evergraph.v1 as tf
from evergraph.legacy.keras2 import modules

keras, layers, backend = map(modules.find, ("", "layers", "backend"))
initializers, optimizers = map(modules.find, ("initializers", "optimizers"))


def partly_frozen():
    inner = keras.Sequential([
        layers.Dense(2, input_dim=1, use_bias=False, name="a"),
        layers.BatchNormalization(center=False, name="b"),
        layers.Dense(3, use_bias=False, name="c"),
    ])  # fmt: skip
    inner.layers[0].trainable = False
    return inner, keras.Sequential([inner, layers.Dense(4, use_bias=False, name="d")])


def owners(weights):
    return "".join(each.name[0] for each in weights)


def test_weights_that_train_come_first_but_are_got_layer_by_layer():
    inner, model = partly_frozen()
    assert (owners(inner.weights), owners(model.weights)) == ("bcabb", "bcdabb")
    assert [w.shape for w in model.get_weights()] == [(2,), (2, 3), (1, 2), (2,), (2,), (3, 4)]
    inner.trainable = False
    assert (owners(inner.non_trainable_weights), owners(model.weights)) == ("bcabb", "dbcabb")


def test_a_frozen_inner_model_is_still_stored_layer_by_layer(tmp_path):
    (inner, saved), (_, loaded) = partly_frozen(), partly_frozen()
    inner.trainable = loaded.layers[0].trainable = False
    saved.save_weights(path := tmp_path / "w.h5")
    loaded.load_weights(path)
    with h5py.File(path) as file:
        names = file[inner.name].attrs["weight_names"]
    assert b"".join(each[:1] for each in names) == b"abbbc"
    assert_close(loaded.predict([1, 2]), saved.predict([1, 2]))


class Scale(layers.Layer):
    def __init__(self, listed=False, **kwargs):
        super().__init__(**kwargs)
        self.listed = listed

    def build(self, input_shape):
        self.factor = backend.variable(2.0)
        super().build(input_shape)
        if self.listed:
            self.trainable_weights.insert(0, self.factor)

    def call(self, x):
        return x * self.factor


@pytest.mark.parametrize(("listed", "after"), [(False, 2), (True, 1)])
def test_a_variable_trains_only_if_its_layer_lists_it(listed, after):
    model = keras.Sequential([Scale(listed, input_shape=[1])])
    model.compile(optimizers.SGD(0.25), "mse")
    model.train_on_batch([1], [0])
    assert backend.eval(model.layers[0].factor) == after and len(model.weights) == listed


def test_a_file_that_has_the_unlisted_variables_loads(tmp_path):
    saved, loaded = (keras.Sequential([Scale(x, input_shape=[1])]) for x in (True, False))
    saved.set_weights([np.float32(5)])
    saved.save_weights(tmp_path / "w.h5")
    loaded.load_weights(tmp_path / "w.h5")
    assert loaded.predict([1]) == 5


@pytest.mark.parametrize(
    ("kind", "dropped"),
    [("LSTM", [-0.150759, 0.250631, 0.0244263]), ("GRU", [-0.108629, -0.471898, -0.861846])],
)
def test_the_second_implementation_drops_the_state_too(kind, dropped):
    np.random.seed(0)
    layer = getattr(layers, kind)(3, dropout=0.3, recurrent_dropout=0.4, implementation=2)
    y = layer(x := layers.Input((3, 4)))
    run = backend.function([x, backend.learning_phase()], [y])
    given = np.random.RandomState(0).rand(2, 3, 4)
    np.testing.assert_allclose(run([given, 1])[0][0], dropped, 1e-4)


def test_random_variables_follow_numpys_seed():
    np.random.seed(0)
    uniform = backend.random_uniform_variable((2,), 0, 1)
    normal = backend.random_normal_variable((2,), 0, 1)
    expected = [[0.819261, 0.457492], [0.0441514, -0.317136]]
    np.testing.assert_allclose(backend.batch_get_value([uniform, normal]), expected, 1e-4)


@pytest.mark.parametrize("name", ["glorot_uniform", "he_normal", "orthogonal", "RandomNormal"])
def test_an_initializer_gives_a_program_what_it_gives_a_layer(name):
    np.random.seed(3)
    kernel = keras.Sequential([layers.Dense(3, input_dim=2, init=name)]).get_weights()[0]
    for initializer in initializers.get(name), getattr(initializers, name)():
        np.random.seed(3)
        made = pickle.loads(pickle.dumps(initializer))((2, 3))
        assert_close(backend.eval(backend.variable(made)), kernel)


def test_the_identity_is_repeated():
    assert initializers.Identity(2.0)((2, 4)).tolist() == [[2, 0, 2, 0], [0, 2, 0, 2]]


def test_tensors_tell_whether_they_use_the_learning_phase():
    dropped = layers.Dropout(0.5)(x := layers.Input((3, 2)))
    using = [dropped, layers.add([x, dropped]), layers.LSTM(2, dropout=0.1)(x)]
    others = [x, layers.Dropout(0)(x), layers.Dropout(0.5)(x, training=True), layers.LSTM(2)(x)]
    assert [each._uses_learning_phase for each in using + others] == [True] * 3 + [False] * 4


def test_validation_data_ends_with_the_weights_and_the_phase():
    model = keras.Sequential([layers.Dense(1, input_dim=1), layers.Dropout(0.5)])
    model.compile("sgd", "mse")
    watcher = keras.callbacks.Callback()
    model.fit([1], [1], verbose=0, callbacks=[watcher], validation_data=([2], [3], np.array([4])))
    assert [np.ravel(each).tolist() for each in watcher.validation_data] == [[2], [3], [4], [0]]


@pytest.mark.parametrize(
    ("activation", "loss", "labels", "value", "slopes"),
    [
        ("softmax", "categorical_crossentropy", [1, 0], 9.12251, [-3.69453, 0.5]),
        ("softmax", "sparse_categorical_crossentropy", [0], 9.12251, [-3.69453, 0.5]),
        ("sigmoid", "binary_crossentropy", [1, 0], 8.67175, [-0.92957, 0.92957]),
    ],
)
def test_a_cross_entropy_is_of_the_clipped_output(activation, loss, labels, value, slopes):
    weights = [np.array([[-1, 1]]), np.zeros(2)]
    model = keras.Sequential([layers.Dense(2, input_dim=1, activation=activation, weights=weights)])
    model.compile("sgd", loss)
    wanted = [model.total_loss, *backend.gradients(model.total_loss, [model.output])]
    run = backend.function(model.inputs + model.targets, wanted)
    found, gradient = run([[[1], [40]], [labels] * 2])
    np.testing.assert_allclose([found, *gradient.ravel()], [value, *slopes, 0, 0], 1e-4)


@pytest.mark.parametrize(
    ("name", "options", "step"),
    [
        ("Adam", {}, 0.00744134),
        ("Adamax", {}, 0.00526316),
        ("Nadam", {}, 0.0149369),
        ("RMSprop", {"decay": 0.5}, 0.0210818),
        ("SGD", {"decay": 0.5}, 0.02),
    ],
)
def test_the_first_step(name, options, step):
    model = keras.Sequential([layers.Dense(1, input_dim=1)])
    model.compile(getattr(optimizers, name)(lr=0.01, **options), "mse")
    model.train_on_batch([0], [1])
    assert model.get_weights()[1] == pytest.approx([step], 1e-4)


def test_an_optimizer_has_only_the_weights_that_it_lists():
    optimizer = optimizers.Optimizer()
    optimizer.iterations = backend.variable(0, "int64")
    assert optimizer.get_weights() == []


def test_classes_are_pickled_and_related():
    for cls in optimizers.SGD, layers.Dense, initializers.RandomNormal, keras.Sequential, Scale:
        assert pickle.loads(pickle.dumps(cls)) is cls
    assert issubclass(layers.Dense, layers.Layer) and not issubclass(layers.Dense, Scale)
    describe = functools.singledispatch(lambda _: "other")
    describe.register(keras.Model, lambda _: "model")
    assert describe(keras.Sequential()) == "model"


def test_a_node_tells_where_its_inputs_come_from():
    shared, x = layers.LSTM(2, return_state=True), layers.Input((3, 1))
    first, second = shared(x), shared(x)
    (node,) = layers.add([second[2], first[0]])._keras_history[0]._inbound_nodes
    assert (node.node_indices, node.tensor_indices) == ([1, 0], [2, 0])
    assert (node.input_shapes, node.output_shapes) == ([(None, 2)] * 2, [(None, 2)])


def test_settings_that_converters_read():
    (norm := layers.BatchNormalization())(layers.Input((2, 2, 3)))
    assert norm.axis == norm.get_config()["axis"] == -1
    assert layers.ZeroPadding2D((1, 2)).padding == ((1, 1), (2, 2))
    assert layers.Cropping1D(1).cropping == (1, 1) and layers.UpSampling2D().size == (2, 2)
    assert layers.Bidirectional(layers.GRU(1, return_sequences=True)).return_sequences


def test_bilinear_resizing_starts_at_the_corner():
    row = backend.constant([0, 4], shape=[1, 1, 2, 1])
    wide = backend.resize_images(row, 1, 2, "channels_last", "bilinear")
    assert backend.eval(wide).ravel().tolist() == [0, 2, 4, 4]


def test_helpers_are_where_keras_imported_them():
    assert modules.find("layers.recurrent").to_list(1) == [1]
    assert isinstance(layers.Input([1])._keras_call, modules.find("engine.topology").Node)


def test_metrics_are_those_that_were_given():
    model = keras.Sequential([layers.Dense(1, input_dim=1)])
    model.compile("sgd", "mse", ["accuracy"])
    assert model.metrics == ["accuracy"]


def test_an_inner_model_that_loads_unfrozen_gets_each_layers_own_weights(tmp_path):
    inner, saved = partly_frozen()
    inner.trainable, expected = False, saved.predict([1, 2])
    saved.save(tmp_path / "m.h5")
    with tf.Graph().as_default():
        assert_close(keras.models.load_model(tmp_path / "m.h5").predict([1, 2]), expected)
