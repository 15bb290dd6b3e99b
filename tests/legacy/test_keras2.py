"""`import keras`, as programs of TensorFlow 1's time used it."""

import abc
import copy
import pickle
import re
import subprocess
import sys

import h5py
import numpy as np
import pytest
from checks import assert_close
from projects import Project

import evergraph.v1 as tf
from evergraph.legacy.audit import Audit
from evergraph.legacy.keras2 import modules

keras, layers, backend = map(modules.find, ("", "layers", "backend.tensorflow_backend"))
models, optimizers = modules.find("models"), modules.find("optimizers")


def test_keras_1_arguments_and_numbering():
    model = models.Sequential([
        layers.Convolution2D(2, 3, 2, border_mode="same", subsample=(2, 2), input_shape=(4, 4, 1)),
        layers.Flatten(),
        layers.Dense(output_dim=3, init="one", bias=False),
    ])  # fmt: skip
    assert {each.op.name: each.shape.as_list() for each in model.weights} == {
        "conv2d_1/kernel": [3, 2, 1, 2], "conv2d_1/bias": [2], "dense_1/kernel": [8, 3],
    }  # fmt: skip
    assert layers.Conv2D(2, 3, 2, padding="same").strides == (2, 2)


def test_a_programs_layer_gets_plain_shapes_and_is_believed():
    class Halve(layers.Layer):
        def build(self, input_shape):
            assert input_shape == (None, 4) and type(input_shape[1]) is int
            self.scale = backend.variable(0.5)
            self.trainable_weights = [self.scale]

        def call(self, x):
            return backend.reshape(x, [backend.shape(x)[0], -1]) * self.scale

        def compute_output_shape(self, input_shape):
            return input_shape

    x = layers.Input([4])
    model = models.Model(input=x, output=Halve()(x))
    assert model.output_shape == (None, 4) and model.layers[1].name == "halve_1"
    layer, node, _ = model.output._keras_history
    assert layer._inbound_nodes[node].input_tensors == [x]
    assert len(model.trainable_weights) == 1
    assert isinstance(model, layers.Layer) and not isinstance(model, Halve)


class Flat(layers.Layer):
    """It states a width, which its call leaves unknown."""

    def __init__(self, width):
        super().__init__()
        self.width = width

    def call(self, x):
        return tf.boolean_mask(x, x[0] > -1, axis=1)

    def compute_output_shape(self, input_shape):
        return None, self.width


def test_a_lambda_is_not_misled_by_a_false_stated_shape():
    x = layers.Input(batch_shape=[1, 3])
    y = layers.Lambda(lambda both: tf.stack(both) * tf.to_float(tf.size(both[0])))([Flat(1)(x), x])
    assert models.Model(x, y).predict_on_batch(np.ones([1, 3])).tolist() == [[[3] * 3]] * 2


def test_a_stated_shape_passes_through_a_lambda():
    x = layers.Input([3])
    y = layers.Lambda(lambda flat: flat * backend.int_shape(flat)[1])(Flat(3)(x))
    model = models.Model(x, layers.Dense(1, kernel_initializer="ones")(y))
    assert model.predict(np.ones([1, 3])).tolist() == [[9]]


@pytest.mark.parametrize(
    "initializer",
    [lambda shape: np.full(shape, 2.0), lambda shape, dtype: np.full(shape, 2, dtype)],
)
def test_a_programs_initializer_may_use_numpy(initializer):
    model = models.Sequential([layers.Dense(1, input_dim=1, kernel_initializer=initializer)])
    assert model.predict([3.0]).tolist() == [[6]]


def test_a_programs_layer_may_be_abstract():
    class Abstract(layers.Dense, abc.ABC):
        pass

    assert isinstance(Abstract(2), layers.Layer) and not isinstance(layers.Dense(2), Abstract)


def test_a_models_class_prints_as_libraries_expect_and_is_still_found(tmp_path):
    done = Project(tmp_path).run("""
        import pickle, keras, tensorflow as tf
        model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_dim=1)])
        print(keras.Model, pickle.loads(pickle.dumps(tf.keras.Model)))
        print(type(tf.keras.models.model_from_json(model.to_json())))
    """)
    assert re.findall("'(.*?)'", done.stdout) == [
        "keras.engine.training.Model",
        "tensorflow.python.keras.engine.training.Model",
        "tensorflow.python.keras.engine.sequential.Sequential",
    ]


def test_the_backend_shows_whether_it_has_a_session():
    assert backend._SESSION is None
    assert backend.get_session() is backend._SESSION


def test_an_optimizers_config_has_its_rate_under_the_old_name():
    config = optimizers.Adam(0.5).get_config()
    assert config["lr"] == 0.5
    assert optimizers.Adam.from_config(config | {"lr": 0.25}).get_config()["learning_rate"] == 0.25


def test_ones_may_be_made_in_a_branch():
    chosen = backend.switch(
        tf.constant(True), lambda: backend.ones([2]), lambda: backend.zeros([2])
    )
    assert backend.eval(chosen).tolist() == [1, 1]


def test_fans_follow_the_data_format():
    fans = modules.find("initializers")._compute_fans
    assert fans((5, 2, 3), data_format="channels_first") == fans((3, 2, 5)) == (6, 15)


def copying(**settings):
    model = models.Sequential([layers.Dense(1, input_dim=1, kernel_initializer="ones")])
    model.compile("sgd", "mse", **settings)
    return model


def test_a_model_can_be_pickled_and_copied():
    model = copying()
    twins = pickle.loads(pickle.dumps(model)), copy.deepcopy(model)
    model.train_on_batch([1.0], [0.0])
    assert [twin.evaluate([3.0], [0.0], verbose=0) for twin in twins] == [9, 9]
    assert copy.copy(model).weights == model.weights


def test_a_weighted_metric_is_weighted_as_the_loss_is():
    model = copying(weighted_metrics=["mse"])
    found = model.evaluate(
        [1.0, 2.0, 3.0], np.zeros(3), sample_weight=np.array([2, 0, 4]), verbose=0
    )
    assert_close(found, [(2 * 1 + 4 * 9) / 2] * 2)


def test_a_batch_counts_by_its_size_whatever_a_metric_gives():
    def peak(y_true, y_pred):
        return backend.max(y_pred)

    model = models.Sequential([layers.Masking(input_shape=(None, 2)), layers.Activation("linear")])
    model.compile("sgd", "mse", metrics=["mae", peak], weighted_metrics=["mae", peak])
    x, weights = np.arange(1.0, 31).reshape(5, 3, 2), np.array([1, 2, 0, 1, 3.0])
    x[0, 1:] = x[4, 2:] = 0
    found = model.evaluate(x, np.ones_like(x), batch_size=3, sample_weight=weights, verbose=0)
    assert_close(found, [472.33, 14.957142, 22, 23.781429, 36.36])  # Keras 2.2.4's.


def test_callbacks_get_a_batchs_own_values_and_epochs_count_batches_by_size():
    x = layers.Input([1])
    model = models.Model(x, [layers.Activation("linear", name=name)(x) for name in "ab"])
    model.compile("sgd", "mae", metrics={"a": "mse"})
    x, told = np.array([1.0, 1, 4]), []
    listener = keras.callbacks.LambdaCallback(on_batch_end=lambda _, logs: told.append(logs))
    whole = model.fit(x, [0 * x] * 2, 2, 1, 0, [listener], shuffle=False).history
    assert [(each["b_loss"], each["a_mean_squared_error"]) for each in told] == [(1, 1), (4, 16)]
    assert_close([whole["b_loss"], whole["a_mean_squared_error"]], [[2], [6]])
    batches = iter([(part, [0 * part] * 2) for part in (x[:2], x[2:])])
    assert_close(model.evaluate_generator(batches, 2), [4, 2, 2, 6])
    assert_close(model.test_on_batch(x, [0 * x] * 2), [4, 2, 2, 6])


def test_class_weights_reach_a_held_out_split_and_yield_to_sample_weights():
    model, x, y = copying(), np.zeros(4), np.ones(4)
    model.compile(optimizers.SGD(0), "mse")
    split = model.fit(x, y, verbose=0, class_weight={1: 3}, validation_split=0.5).history
    assert split == {"loss": [3], "val_loss": [3]}
    assert model.train_on_batch(x, y, 2 * y, {1: 3}) == 2


@pytest.mark.parametrize(
    ("name", "value"), [("cosine", -0.8), ("hinge", 0.5), ("squared_hinge", 0.5)]
)
def test_losses_that_later_changed(name, value):
    model = models.Sequential([layers.Activation("linear", input_shape=[2])])
    model.compile("sgd", name, metrics=[name])
    truth, guess = np.float32([[0, 1]]), np.float32([[3, 4]])
    assert_close(model.test_on_batch(guess, truth), [value] * 2)
    assert_close(backend.eval(getattr(keras.losses, name)(truth, guess)), [value])


def normalizing():
    model = models.Sequential([layers.BatchNormalization(momentum=0.5, input_shape=[1])])
    model.compile("sgd", "mse")
    return model


def test_batch_norms_averages_owe_nothing_to_their_first_values():
    model = copy.deepcopy(normalizing())
    for x in [1.0, 3.0], [2.0, 8.0]:
        model.train_on_batch(np.array(x), np.zeros(2))
    variance = (1 * 1 + 2 * 9) / 3 * 2 / (2 - 1.001)
    assert_close(model.get_weights()[2:], [[(1 * 2 + 2 * 5) / 3], [variance]])


def test_a_checkpoint_may_lack_the_helpers_of_those_averages_but_nothing_else(tmp_path):
    (model := normalizing()).set_weights([[1.0], [2.0], [3.0], [4.0]])
    session = backend.get_session()
    whole = tf.train.Saver(model.weights).save(session, str(tmp_path / "whole"))
    part = tf.train.Saver(model.weights[1:]).save(session, str(tmp_path / "part"))
    with tf.Session() as fresh:
        with pytest.raises(tf.errors.NotFoundError, match="gamma"):
            tf.train.Saver().restore(fresh, part)
        tf.train.Saver().restore(fresh, whole)
        assert np.hstack(fresh.run(tf.global_variables())).tolist() == [1, 2, 3, 4, 0, 0, 0, 0]


def test_binary_accuracy_rounds():
    model = copying(metrics=["accuracy"])
    assert model.evaluate([2.2, 0.9, 3.0, 0.1], [2, 1, 1, 0], verbose=0)[1] == 0.75


def test_both_directions_repeat_their_output_at_a_masked_step():
    inner = layers.SimpleRNN(
        1, activation="linear", return_sequences=True, kernel_initializer="ones",
        recurrent_initializer="ones",
    )  # fmt: skip
    model = models.Sequential([layers.Masking(input_shape=(3, 1)), layers.Bidirectional(inner)])
    for each in model, copy.deepcopy(model):
        assert each.predict(np.array([[[1.0], [0], [2]]])).tolist() == [[[1, 3], [1, 2], [3, 2]]]


@pytest.mark.parametrize(("shape", "variance"), [([2, 1, 1], 1), ([2, 1, 1, 1], 2)])
def test_a_batch_of_images_has_a_samples_variance(shape, variance):
    x = backend.constant([1.0, 3.0], shape=shape)
    found = backend.normalize_batch_in_training(x, None, None, range(len(shape) - 1))[2]
    assert backend.eval(found).tolist() == [variance]


def test_a_loaded_model_penalizes_and_clips_as_the_built_one_does():
    dense = layers.Dense(2, input_dim=1, activity_regularizer=keras.regularizers.l2(1.0))
    (model := models.Sequential([dense])).compile(optimizers.SGD(1.0, clipnorm=0.1), "mse")
    twin, x, y = copy.deepcopy(model), np.arange(3.0), np.ones([3, 2])
    assert_close(*([each.train_on_batch(x, y) for _ in range(2)] for each in (model, twin)))


def test_freezing_a_model_stops_its_updates_and_leaves_its_layers_flags():
    model = models.Sequential([layers.Dense(1, input_dim=1), layers.BatchNormalization()])
    model.layers[0].trainable = model.trainable = False
    assert model.layers[1].trainable and not model.trainable_weights and not model.updates
    model.trainable = True
    assert [each.op.name for each in model.trainable_weights] == [
        "batch_normalization_1/gamma", "batch_normalization_1/beta",
    ]  # fmt: skip


def test_an_inner_models_weights_load_however_it_was_frozen_when_saved(tmp_path):
    norms = [layers.BatchNormalization(input_shape=[1]) for _ in range(2)]
    model = models.Sequential([models.Sequential(norms)])
    model.set_weights(values := np.arange(8.0)[:, None])
    norms[0].trainable = norms[1].trainable = False
    model.save_weights(tmp_path / "frozen.h5")
    norms[0].trainable = norms[1].trainable = True
    model.set_weights(0 * values)
    model.load_weights(tmp_path / "frozen.h5")
    assert_close(model.get_weights(), values)


def test_validation_arrays_are_cut_as_the_generators_last_batch_was():
    def rows(y_true, y_pred):
        return backend.cast(backend.shape(y_pred)[0], "float32")

    batches, held_out = iter([(np.ones(n), np.ones(n)) for n in (5, 2)]), (np.ones(6), np.ones(6))
    history = copying(metrics=[rows]).fit_generator(batches, 2, 1, 0, validation_data=held_out)
    assert history.history["val_rows"] == [2]


def test_top_k_accuracy_is_one_number():
    scores = backend.constant([[0.3, 0.2, 0.1], [0.1, 0.2, 0.7]])
    found = keras.metrics.sparse_top_k_categorical_accuracy(backend.constant([1, 0]), scores, 2)
    assert backend.eval(found).tolist() == 0.5


def test_a_model_is_saved_in_an_open_file_beside_the_programs_own_data(tmp_path):
    with h5py.File(tmp_path / "all.h5", "w") as file:
        copying().save(file.create_group("model"))
        keras.engine.saving.save_weights_to_hdf5_group(file.create_group("few"), copying().layers)
        file["words"] = [1, 2]
    other = models.Sequential([layers.Conv1D(1, 1, input_shape=(1, 1))])
    with h5py.File(tmp_path / "all.h5") as file:
        assert models.load_model(file["model"]).evaluate([3.0], [0.0], verbose=0) == 9
        with pytest.raises(ValueError, match="has weights of shapes"):
            other.load_weights(file["few"])
        other.load_weights(file["few"], reshape=True)
        assert other.get_weights()[0].tolist() == [[[1]]] and list(file["words"]) == [1, 2]


def test_a_programs_cell_is_built_with_the_shapes_of_the_constants():
    class Cell(layers.Layer):
        state_size = 4

        def build(self, input_shape):
            self.told = input_shape

        def call(self, x, states, constants=None):
            return states[0], states

    x = layers.Input([None, 5])
    layers.RNN(alone := Cell())(x)
    layers.RNN(attending := Cell())(x, constants=layers.Input([3]))
    assert (alone.told, attending.told) == ((None, 5), [(None, 5), (None, 3)])


def test_a_stateful_layer_is_a_metric_that_is_not_averaged():
    class Total(layers.Layer):
        stateful = True

        def __init__(self):
            super().__init__(name="total")
            self.sum = backend.variable(0.0)

        def reset_states(self):
            backend.set_value(self.sum, 0)

        def __call__(self, y_true, y_pred):
            before, added = self.sum * 1, backend.sum(y_pred)
            self.add_update(backend.update_add(self.sum, added), inputs=[y_true, y_pred])
            return before + added

    model = copying(metrics=[Total()])
    for _ in range(2):
        assert model.evaluate(np.arange(6.0), np.zeros(6), batch_size=2, verbose=0)[1] == 15


def test_get_updates_takes_its_old_arguments():
    x = backend.variable(3.0)
    backend.function([], [], optimizers.SGD(0.25).get_updates([x], [], x * x))([])
    assert backend.get_value(x) == 1.5
    with pytest.raises(ValueError, match="constraint"):
        optimizers.SGD().get_updates([x], {x: abs}, x * x)


class ByHand(optimizers.SGD):
    def get_updates(self, params, constraints, loss):
        rate = self.lr / (1.0 + self.initial_decay * self.iterations)
        [weight], [grad] = params, self.get_gradients(loss, params)
        return [(weight, constraints[weight](weight - rate * grad))]


class Inheriting(optimizers.SGD):
    def get_updates(self, params, constraints, loss):
        return super().get_updates(params, constraints, loss)


@pytest.mark.parametrize("optimizer", [ByHand, Inheriting])
def test_an_optimizer_written_for_the_old_arguments_trains(optimizer):
    settings = {"kernel_initializer": "ones", "kernel_constraint": "non_neg", "use_bias": False}
    model = models.Sequential([layers.Dense(2, input_dim=1, **settings)])
    model.compile(optimizer(0.5, decay=0.1), "mse")
    model.train_on_batch([1], [[3, -5]])
    assert model.get_weights()[0].tolist() == [[2, 0]]


def test_merging_functions_make_keras_2s_layers():
    joined = layers.concatenate([layers.Input([2]), layers.Input([3])])
    assert (joined._keras_shape, joined._keras_history[0].name) == ((None, 5), "concatenate_1")


def test_output_shapes_are_plain_and_a_bare_layer_keeps_its_inputs():
    class Twice(layers.Layer):
        def call(self, x):
            return [x, 2 * x]

        def compute_output_shape(self, input_shape):
            return [super().compute_output_shape(input_shape)] * 2

    assert [each._keras_shape for each in Twice()(layers.Input([2]))] == [(None, 2)] * 2
    atrous = layers.AtrousConvolution2D(4, 3, 3, atrous_rate=(2, 2))
    found = atrous.compute_output_shape((None, 9, 9, 1))
    assert type(found) is tuple and found == (None, 5, 5, 4)


def test_stacked_cells_get_lists_of_states_and_need_be_no_layers():
    class Summing:
        state_size = 1

        def call(self, x, states):
            return x + states[0], [x + states[0]]

    model = models.Sequential([layers.RNN([Summing(), Summing()], input_shape=(3, 1))])
    model.build()
    assert model.predict(np.float32([[[1], [1], [1]], [[0], [0], [2]]])).tolist() == [[6], [2]]


def test_numpys_seed_gives_the_weights_masks_and_orders_that_keras_gave():
    np.random.seed(1)
    model = models.Sequential(
        [layers.SimpleRNN(2, input_shape=(2, 1)), layers.Dropout(0.5), layers.Dense(1)]
    )
    last = [each.ravel()[-1] for each in model.get_weights()]
    assert_close(last, [0.142112, 0.393099, 0, -1.049546, 0])
    model.compile("sgd", "mse")
    done = model.fit(np.random.rand(8, 2, 1), np.random.rand(8), 2, 3, 0, validation_split=0.25)
    assert_close(done.history["loss"], [0.171394, 0.327083, 0.303332], rtol=1e-3)


def test_batch_dot_of_matrices_follows_its_axes():
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    assert backend.eval(backend.batch_dot(x, x, 0)).tolist() == [[17], [29], [45]]
    assert backend.eval(backend.batch_dot(x, x.T, (1, 0))).tolist() == [[14], [77]]


def test_optimizers_have_their_own_defaults_and_clip_together(tmp_path):
    model = models.Sequential([layers.Dense(1, input_dim=1, kernel_initializer="zeros")])
    model.compile(optimizers.sgd(1.0, clipnorm=1.0), "mse")
    model.train_on_batch([0.75], [9.0])
    model.save(tmp_path / "model")
    copy = models.load_model(tmp_path / "model")
    assert_close(np.hstack([each.ravel() for each in copy.get_weights()]), [0.6, 0.8])
    copy.compile("adadelta", "mse")
    assert backend.get_value(copy.optimizer.lr) == 1


@pytest.mark.parametrize(("own", "printed"), [(False, "2.2.4 dense_1"), (True, "mine")])
def test_the_import_yields_to_the_programs_own_copy(tmp_path, own, printed):
    if own:
        (tmp_path / "keras.py").write_text("print('mine'); raise SystemExit")
    (tmp_path / "main.py").write_text(
        "import keras\nfrom keras.layers.core import *\nfrom keras.utils import np_utils\n"
        "print(keras.__version__, Dense(np.size(np_utils.to_categorical([1])), K.relu).name)"
    )
    command = [sys.executable, "-m", "evergraph", "run", tmp_path / "main.py"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == printed


def test_loading_by_name_can_skip_what_does_not_fit(tmp_path):
    def model(width):
        x = layers.Input([2])
        return models.Model(x, layers.Dense(width, name="b")(layers.Dense(2, name="a")(x)))

    saved, wider = model(1), model(3)
    saved.save_weights(tmp_path / "weights")
    wider.load_weights(tmp_path / "weights", by_name=True, skip_mismatch=True)
    assert_close(wider.get_weights()[0], saved.get_weights()[0])
    assert wider.output._keras_shape == (None, 3) and not wider.uses_learning_phase


def test_callbacks_see_the_validation_data():
    model = models.Sequential([layers.Dense(1, input_dim=1)])
    model.compile("sgd", "mse")
    watcher = modules.find("callbacks").Callback()
    model.fit([1, 2], [3, 4], nb_epoch=1, verbose=0, callbacks=[watcher], validation_split=0.5)
    assert [each.tolist() for each in watcher.validation_data] == [[[2]], [[4]], [1]]


def test_a_program_appends_its_own_metric():
    model = models.Sequential([layers.Dense(1, input_dim=1, kernel_initializer="ones")])
    model.compile("sgd", "mse")
    model.metrics_names.append("peak")
    model.metrics_tensors.append(backend.max(model.output))
    assert model.fit([1, 3], [1, 3], verbose=0).history == {"loss": [0], "peak": [3]}


def test_check_knows_the_package(tmp_path):
    (tmp_path / "main.py").write_text("import keras\nkeras.layers.Dense\nkeras.layers.Dens\n")
    assert [each.line for each in Audit(str(tmp_path)).problems] == [3]


def test_a_programs_optimizer_reads_its_count_in_source_order():
    class Counting(optimizers.Optimizer):
        def get_updates(self, loss, params):
            before = backend.cast(self.iterations, "float32")
            count = backend.update_add(self.iterations, 1)
            after = backend.cast(self.iterations, "float32")
            return [count, backend.update(params[0], [[before, after]])]

    model = models.Sequential([layers.Dense(2, input_dim=1, use_bias=False)])
    model.compile(Counting(), "mse")
    model.fit([1], [[0, 0]], epochs=3, verbose=0)
    assert model.get_weights()[0].tolist() == [[2, 3]]


def test_a_loss_is_a_mean_over_what_counts_and_a_penalty_is_the_batchs():
    ones = {"embeddings_initializer": "ones", "mask_zero": True}
    masked = models.Sequential([layers.Embedding(2, 1, **ones)])
    masked.compile("sgd", "mse")
    assert_close(masked.test_on_batch(np.array([[1, 0, 0, 0]]), np.full((1, 4, 1), 3)), 4)
    model = models.Sequential([layers.ActivityRegularization(l1=1.0, input_shape=[1])])
    model.compile("sgd", "mse")
    assert_close(model.test_on_batch([1, 2], [0, 0], sample_weight=np.array([0, 0.5])), 2 + 3)


def test_a_list_of_one_output_is_that_output():
    class Listing(layers.Layer):
        def call(self, x):
            return [x + 1]

    assert isinstance(Listing()(layers.Input([1])), tf.Tensor)


def test_the_session_initializes_variables_that_keras_did_not_make(tmp_path):
    (tmp_path / "main.py").write_text(
        "import keras, tensorflow as tf\nfor n in 1, 2: print(keras.backend.eval(tf.Variable(n)))"
    )
    command = [sys.executable, "-m", "evergraph", "run", tmp_path / "main.py"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["1", "2"]


def test_an_add_on_changes_a_step_by_replacing_the_backends_update(monkeypatch):
    monkeypatch.setattr(
        keras.backend, "update", lambda x, new_x: tf.assign(x, x + (new_x - x) / 2), raising=False
    )
    model = models.Sequential([layers.Dense(1, input_dim=1, use_bias=False, init="one")])
    model.compile(optimizers.SGD(0.25), "mse")
    assert [model.train_on_batch([1], [0]) for _ in range(3)] == [1, 0.75**2, 0.75**4]
    assert backend.get_value(model.optimizer.iterations) == 3


@pytest.mark.parametrize("kind", ["Dropout", "SpatialDropout1D", "GaussianDropout", "AlphaDropout"])
@pytest.mark.parametrize("rate", [0, 1.0])
def test_dropout_of_none_or_all_is_skipped_and_draws_no_seed(kind, rate):
    np.random.seed(1)
    y = getattr(layers, kind)(rate)(backend.ones([1, 1, 2]), training=True)
    assert np.random.randint(1000) == 37
    assert backend.eval(y).tolist() == [[[1, 1]]]


def test_weights_that_a_layer_appends_are_trained_or_kept():
    class Affine(layers.Layer):
        def build(self, input_shape):
            self.scale, self.shift = backend.variable(2.0), backend.variable(0.0)
            self.non_trainable_weights.append(self.scale)
            self.trainable_weights.append(self.shift)

        def call(self, x):
            return x * self.scale + self.shift

    model = models.Sequential([Affine(input_shape=[1])])
    model.compile(optimizers.SGD(0.25), "mse")
    model.train_on_batch(np.ones([1, 1]), np.zeros([1, 1]))
    assert model.get_weights() == [-1, 2]


def test_a_function_of_the_loss_from_a_models_feeds():
    model = models.Sequential([layers.Dense(1, kernel_initializer="ones", input_shape=[2])])
    assert not model._is_compiled
    model.compile("sgd", "mse")
    assert model._is_compiled
    feeds = model._feed_inputs + model._feed_targets + model._feed_sample_weights
    x, y, weights = model._standardize_user_data(np.float32([[1, 2], [0, 1]]), np.zeros(2))
    assert backend.function(feeds, [model.total_loss])(x + y + weights) == [5]


def test_an_input_made_of_a_tensor_is_not_among_the_feeds():
    fed, given = layers.Input([1]), layers.Input(tensor=backend.constant([[2.0]]))
    model = models.Model([fed, given], layers.add([fed, given]))
    assert model._feed_inputs == [fed]
