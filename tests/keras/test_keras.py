"""tf.keras in graph programs. Names and orders are those that TensorFlow 1.15 gave."""

import numpy as np
import pytest
from checks import assert_close, run

import evergraph.v1 as tf

keras, layers = tf.keras, tf.keras.layers
X = np.random.RandomState(0).randn(2, 3, 4).astype("f")


def names(variables):
    return [each.op.name for each in variables]


def test_a_subclassed_model_owns_its_layers_and_passes_on_training():
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.stack = [layers.Dense(3, kernel_regularizer="l2"), layers.BatchNormalization()]
            self.scale = tf.Variable(2.0, name="scale")

        def call(self, x, training=None):
            return self.stack[1](self.stack[0](x)) * self.scale

    net = Net()
    y = net(X[0], training=True)
    assert names(net.trainable_variables) == [
        "net/dense/kernel", "net/dense/bias", "net/batch_normalization/gamma",
        "net/batch_normalization/beta", "scale",
    ]  # fmt: skip
    assert (len(net.losses), len(net.updates)) == (1, 2)
    assert tf.get_collection(tf.GraphKeys.UPDATE_OPS) == []
    assert_close(run(y).mean(0), np.zeros(3), atol=1e-4)


def test_a_functional_model_repeats_layers_and_bare_ops():
    x = keras.Input([4])
    model = keras.Model(x, layers.add([tf.tanh(layers.Dense(4, use_bias=False)(x)) * 2, x]))
    with tf.Session() as session:
        model.set_weights([np.eye(4)])
        assert_close(session.run(model(X[0])), 2 * np.tanh(X[0]) + X[0])
        assert_close(model.predict(X[1], batch_size=2), 2 * np.tanh(X[1]) + X[1])


def test_sequential_names_depend_on_when_it_is_built():
    early = keras.Sequential([layers.Dense(2, input_shape=[4], use_bias=False)])
    late = keras.Sequential([layers.Dense(2, use_bias=False)])
    late(X[0])
    assert names(early.weights + late.weights) == ["dense/kernel", "sequential_1/dense_1/kernel"]


@pytest.mark.parametrize("unroll", [False, True])
def test_lstm_carries_its_state_over_masked_steps(unroll):
    mask = np.array([[True, False, True], [True, True, False]])
    lstm = layers.LSTM(2, recurrent_activation="sigmoid", unroll=unroll)
    y, (w, u, b) = run([lstm(X, mask=tf.constant(mask)), lstm.weights])
    for row in range(2):
        h = c = np.zeros(2)
        for x in X[row][mask[row]]:
            i, f, g, o = np.split(x @ w + h @ u + b, 4)
            c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
            h = np.tanh(c) / (1 + np.exp(-o))
        assert_close(y[row], h)
    assert b.tolist() == [0, 0, 1, 1, 0, 0, 0, 0]


def test_recurrent_variable_names():
    layers.RNN([layers.GRUCell(2, use_bias=False), layers.GRUCell(3, use_bias=False)])(X)
    layers.Bidirectional(layers.SimpleRNN(1, use_bias=False))(X)
    assert names(tf.global_variables())[::2] == [
        "rnn/kernel", "rnn/kernel_1", "bidirectional/forward_simple_rnn/kernel",
        "bidirectional/backward_simple_rnn/kernel",
    ]  # fmt: skip


def test_dropout_follows_the_learning_phase():
    y = layers.Dropout(0.5, seed=1)(tf.ones([100]))
    assert set(run(y)) == {1}
    assert set(run(y, {keras.backend.learning_phase(): True})) == {0, 2}


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ValueError, match=r"Unknown activation function: sigmod.*sigmoid"):
        layers.Dense(1, "sigmod")


@pytest.mark.parametrize(
    ("x", "y", "complaint"),
    [
        (np.ones((3, 5)), np.eye(3), r"dense_input to have shape \(4,\) but got .* \(5,\)"),
        (np.ones((2, 4)), np.eye(3), "same number of samples"),
        (np.ones((3, 4)), np.arange(3), "sparse_categorical_crossentropy"),
        ([np.ones((3, 4))] * 2, np.eye(3), "2 dimensions"),
        (np.ones((0, 4)), np.ones((0, 3)), "empty"),
        (iter([]), None, "steps_per_epoch"),
    ],
)
def test_fit_names_what_is_wrong_with_its_data(x, y, complaint):
    model = keras.Sequential([layers.Dense(3, input_dim=4)])
    model.compile("sgd", "categorical_crossentropy")
    with pytest.raises(ValueError, match=complaint):
        model.fit(x, y, verbose=0)


def test_fit_stops_when_a_generator_runs_out():
    model = keras.Sequential([layers.Dense(1)])
    model.compile("sgd", "mse")
    batches = iter([(X[0], np.ones(3))] * 4)
    assert model.fit_generator(batches, 2, epochs=9, verbose=0).epoch == [0, 1]


def test_a_programs_metric_need_not_return_its_updates():
    class Count(keras.metrics.Metric):
        def __init__(self):
            super().__init__()
            self.seen = self.add_weight("seen", initializer="zeros")

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.seen.assign_add(tf.reduce_sum(y_true))

        def result(self):
            return self.seen

    model = keras.Sequential([layers.Dense(1, input_dim=4)])
    model.compile("sgd", "mse", [Count()])
    assert model.evaluate(X[0], np.ones(3), batch_size=2, verbose=0)[1] == 3


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_cudnn_layers_are_the_plain_ones_with_other_weights(kind):
    fast = keras.Sequential([getattr(layers, f"CuDNN{kind}")(2, input_shape=[3, 4])])
    options = {"reset_after": True} if kind == "GRU" else {}
    plain = keras.Sequential(
        [getattr(layers, kind)(2, recurrent_activation="sigmoid", input_shape=[3, 4], **options)]
    )
    *kernels, bias = fast.get_weights()
    kernels = [
        np.hstack([gate.reshape(2, -1).T for gate in np.hsplit(each, each.shape[1] // 2)])
        for each in kernels
    ]
    plain.set_weights([*kernels, bias.reshape(2, -1) if options else bias.reshape(2, -1).sum(0)])
    assert_close(fast.predict(X), plain.predict(X))


def test_applications():
    model = keras.applications.MobileNet((32, 32, 3), alpha=0.25, weights=None)
    assert model.count_params() == 475_544
    assert keras.applications.mobilenet.preprocess_input(np.array([0.0, 255.0])).tolist() == [-1, 1]


def test_towers_share_a_batch():
    model = keras.Sequential([layers.Dense(2, input_dim=4)])
    assert_close(keras.utils.multi_gpu_model(model, 2).predict(X[0]), model.predict(X[0]))


@pytest.mark.filterwarnings("ignore:::pydot")
def test_model_to_dot():
    model = keras.Sequential([keras.layers.Dense(2, input_shape=[3]), keras.layers.Softmax()])
    graph = keras.utils.model_to_dot(model, show_layer_names=False)
    labels = {node.get_name(): node.get_label() for node in graph.get_nodes()}
    edges = [(labels[x.get_source()], labels[x.get_destination()]) for x in graph.get_edges()]
    assert edges == [('"InputLayer"', '"Dense"'), ('"Dense"', '"Softmax"')]


def test_plot_model_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    model = keras.Sequential([layers.Dense(2, input_dim=4)])
    keras.utils.plot_model(model, tmp_path / "model.png", show_shapes=True)
    source = (tmp_path / "model.dot").read_text()
    assert r"dense: Dense\ninput: (None, 4)" in source and source.count("->") == 1


def test_image_generators_follow_the_backend():
    images = keras.preprocessing.image.ImageDataGenerator(rescale=0.5, data_format=None)
    assert_close(images.flow(X[..., None], shuffle=False)[0], X[..., None] / 2)


def test_fit_reads_tensors_that_the_model_is_built_on():
    x, y = tf.data.Dataset.from_tensors((X[0], X[1])).repeat().make_one_shot_iterator().get_next()
    x = keras.Input(tensor=x)
    model = keras.Model(x, layers.Dense(4, kernel_initializer="zeros")(x))
    model.compile(keras.optimizers.SGD(0.0), "mse", target_tensors=[y])
    assert_close(model.fit(steps_per_epoch=2, verbose=0).history["loss"], [np.mean(X[1] ** 2)])


def test_a_sequential_takes_its_input_in_a_list():
    assert keras.Sequential([layers.Flatten()])([tf.constant(X)]).shape == (2, 12)


STEPS = np.arange(1, 7, dtype=np.float32).reshape(2, 3, 1)


def test_a_model_hands_a_mask_to_its_layers():
    mask, mean = tf.constant([[True, True, False], [True, False, False]]), [[1.5], [4]]
    pool, inputs = layers.GlobalAveragePooling1D(), [layers.Input((3, 1)) for _ in "ab"]
    joined = tf.keras.Model(inputs, [pool(each) for each in inputs])
    assert_close(run(joined([STEPS, STEPS], mask=[None, mask])), [[[2], [5]], mean])
    stack = tf.keras.Sequential([layers.Activation("linear", input_shape=(3, 1)), pool])
    assert_close(run(stack(STEPS, mask=mask)), mean)


def test_a_lambdas_mask_is_saved():
    masking = layers.Lambda(lambda x: x, mask=lambda x, _: x[..., 0] < 4.5, input_shape=(3, 1))
    model = tf.keras.Sequential([masking, layers.GlobalAveragePooling1D()])
    assert_close(tf.keras.models.model_from_json(model.to_json()).predict(STEPS), [[2], [4]])


def test_rnn_gives_zeros_past_its_input_length():
    last, outputs, (state,) = tf.keras.backend.rnn(
        lambda x, sums: (x + sums[0], [x + sums[0]]), STEPS, [tf.zeros([2, 1])], input_length=2
    )
    assert_close(run(outputs[..., 0]), [[1, 3, 0], [4, 9, 0]])
    assert_close(run([last, state]), [[[0], [0]], [[3], [9]]])


def test_clipping_that_is_set_later_is_saved():
    optimizer = tf.keras.optimizers.SGD(clipvalue=2.0)
    optimizer.clipnorm, optimizer.clipvalue = 1.0, 3.0
    assert optimizer.get_config().items() >= {"clipnorm": 1, "clipvalue": 3}.items()


def test_two_shapes_and_a_threshold_below_zero_are_refused():
    with pytest.raises(ValueError, match="not both"):
        layers.Input((3,), batch_shape=(2, 4))
    with pytest.raises(ValueError, match="must be in"):
        tf.keras.metrics.Precision(-5e-8)


def test_a_variable_that_a_model_only_holds_is_initialized():
    class Scaled(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.factor = tf.Variable(3.0)

        def call(self, x):
            return x * self.factor

    assert_close(Scaled().predict(np.ones((1, 2))), [[3, 3]])


def test_weights_line_up_with_values_whose_rank_is_unknown():
    guess, weights = tf.placeholder(tf.float32), tf.placeholder(tf.float32)
    loss = tf.keras.losses.MeanAbsoluteError(reduction="sum")(tf.zeros([2, 1]), guess, weights)
    assert run(loss, {guess: [[1], [10]], weights: [[2], [3]]}) == 32


def test_a_layer_replaces_what_it_tracks_only_when_told(tmp_path, session):
    layer, old, new = tf.keras.layers.Layer(), tf.Variable(1.0), tf.Variable(2.0)
    layer._track_trackable(old, "kept")
    with pytest.raises(ValueError, match="already tracks"):
        layer._track_trackable(new, "kept")
    layer._track_trackable(new, "kept", overwrite=True)
    session.run(tf.global_variables_initializer())
    path = tf.train.Checkpoint(layer=layer).save(str(tmp_path / "model"), session)
    assert tf.train.load_variable(path, "layer/kept/.ATTRIBUTES/VARIABLE_VALUE") == 2
