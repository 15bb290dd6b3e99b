"""Small Keras programs, each giving numbers or names.

They also run on TensorFlow 1.15, where `python keras_programs.py FILE` records what they give.
"""

import json
import sys

import numpy as np

PROGRAMS = {}


def program(*variants):
    def register(function):
        for variant in variants or [None]:
            name = function.__name__ + (f"-{variant}" if variant else "")
            PROGRAMS[name] = (function, [variant] if variant else [])
        return function

    return register


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)) or np.ndim(value):
        return [plain(each) for each in value]
    return value if isinstance(value, str) else float(f"{float(value):.6g}")


def result(tf, name):
    function, arguments = PROGRAMS[name]
    tf.keras.backend.clear_session()
    np.random.seed(1)
    return plain(function(tf, tf.keras, *arguments))


def rand(*shape):
    return np.random.rand(*shape).astype("f")


def made(namespace, text):
    return eval(text, {name: getattr(namespace, name) for name in dir(namespace)})


def seeded(model):
    model.set_weights(
        [rand(*v.shape.as_list()) - 0.5 * ("variance" not in v.name) for v in model.weights]
    )
    return model


def classifier(k):
    layers = k.layers
    stack = [
        layers.Dense(3, kernel_regularizer="l2", input_shape=[4]),
        layers.BatchNormalization(),
        layers.Activation("softmax"),
    ]
    return seeded(k.Sequential(stack)), rand(10, 4), np.arange(10) % 3


@program(
    "SGD(.1)",
    "SGD(.1,.9,decay=.1)",
    "SGD(.1,.9,True,clipnorm=.05)",
    "RMSprop(.1)",
    "RMSprop(.1,centered=True,clipvalue=.05)",
    "RMSprop(.1,momentum=.5)",
    "RMSprop(.1,momentum=.5,centered=True)",
    "Adagrad(.1)",
    "get('adagrad')",
    "Adadelta(1.)",
    "Adam(lr=.1)",
    "Adam(.1,amsgrad=True)",
    "Adamax(.1)",
    "Nadam(.1)",
    "Ftrl(.1,l1_regularization_strength=.01,l2_shrinkage_regularization_strength=.1)",
    "SGD(schedules.ExponentialDecay(.5,2,.5))",
    "Adam(schedules.PiecewiseConstantDecay([1],[.1,.01]))",
)
def optimizer(tf, k, text):
    model = seeded(
        k.Sequential(
            [k.layers.Embedding(4, 1, input_length=2), k.layers.Flatten(), k.layers.Dense(1)]
        )
    )
    model.compile(made(k.optimizers, text), "mse")
    losses = [model.train_on_batch(np.array([ids]), np.ones(1)) for ids in ([0, 1], [2, 2], [1, 3])]
    return (
        losses,
        [w.ravel() for w in model.get_weights()],
        [v.name for v in model.optimizer.weights],
    )


@program()
def losses(tf, k):
    truth, guess, weights = np.eye(3, dtype="f")[[0, 2, 1, 1]], tf.constant(rand(4, 3)), rand(4)
    names = [
        "BinaryCrossentropy",
        "CategoricalCrossentropy",
        "CategoricalHinge",
        "CosineSimilarity",
        "Hinge",
        "Huber",
        "KLDivergence",
        "LogCosh",
        "MeanAbsoluteError",
        "MeanAbsolutePercentageError",
        "MeanSquaredError",
        "MeanSquaredLogarithmicError",
        "Poisson",
        "SquaredHinge",
    ]
    found = {name: getattr(k.losses, name)()(truth, guess, weights[:, None]) for name in names}
    found["sparse"] = k.losses.SparseCategoricalCrossentropy(True, "none")([0, 2, 1, 1], guess)
    found["sum"] = k.losses.Huber(0.2, "sum")(truth, guess)
    return k.backend.get_session().run(found)


@program()
def metrics(tf, k):
    texts = [
        "AUC()",
        "AUC(9,'PR')",
        "AUC(9,'PR','minoring')",
        "AUC(thresholds=[.3,.6])",
        "Accuracy()",
        "BinaryAccuracy(threshold=.3)",
        "CategoricalAccuracy()",
        "CategoricalCrossentropy()",
        "CosineSimilarity()",
        "FalseNegatives([.2,.7])",
        "TruePositives()",
        "Precision()",
        "Precision(top_k=2)",
        "Recall(class_id=1)",
        "RootMeanSquaredError()",
        "MeanIoU(2)",
        "TopKCategoricalAccuracy(2)",
        "SensitivityAtSpecificity(.5)",
        "SpecificityAtSensitivity(.5)",
        "LogCoshError()",
    ]
    truth, guess = tf.constant(np.eye(3, dtype="f")[[0, 2, 1, 1]]), tf.constant(rand(4, 3))
    weights, found = tf.constant(rand(4, 1)), {}
    for text in texts:
        metric = made(k.metrics, text)
        updates = (
            metric.update_state(truth, guess),
            metric.update_state(
                truth, 1 - guess, weights if text.startswith(("AUC", "Pre", "Root")) else None
            ),
        )
        for update in updates:
            k.backend.get_session().run(update)
        found[text] = metric.name, k.backend.get_value(metric.result())
    return found


@program("arrays", "weights", "generator", "sequence", "dataset", "graph_optimizer")
def fit(tf, k, kind):
    model, x, y = classifier(k)
    chosen = (
        tf.train.MomentumOptimizer(0.1, 0.9) if kind == "graph_optimizer" else k.optimizers.SGD(0.1)
    )
    model.compile(
        chosen, "sparse_categorical_crossentropy", ["accuracy", "mse"], weighted_metrics=["acc"]
    )
    parts = [(x[:6], y[:6]), (x[6:], y[6:])]

    class Parts(k.utils.Sequence):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return parts[index]

    dataset = tf.data.Dataset.from_tensor_slices((x, y)).batch(4)
    options = {
        "weights": {
            "x": x,
            "y": y,
            "batch_size": 4,
            "sample_weight": rand(10),
            "class_weight": {0: 1, 1: 2, 2: 3},
            "validation_data": (x, y, rand(10)),
            "validation_freq": 2,
        },
        "generator": {
            "x": (parts[n % 2] for n in range(99)),
            "steps_per_epoch": 3,
            "validation_data": parts[1],
        },
        "sequence": {"x": Parts(), "shuffle": False, "validation_data": Parts()},
        "dataset": {"x": dataset, "validation_data": dataset},
    }.get(kind, {"x": x, "y": y, "batch_size": 3, "validation_split": 0.2})
    history = model.fit(epochs=3, verbose=0, **options).history
    return history, model.evaluate(x, y, 4, 0), model.predict(x[:2]), model.predict_classes(x)


def two_heads(tf, k):
    layers = k.layers
    ids, first = k.Input([3], dtype="int32", name="ids"), k.Input([2])
    steps, shared = (
        layers.Embedding(5, 2, mask_zero=True)(ids),
        layers.Dense(2, name="shared", activity_regularizer="l1"),
    )
    both = layers.Bidirectional(layers.GRU(1))(steps)
    inner = k.Sequential([layers.Dense(2, input_shape=[2])])(
        layers.SimpleRNN(2)(steps, initial_state=first)
    )
    tags = layers.TimeDistributed(layers.Dense(3, activation="softmax"), name="tags")(steps)
    model = k.Model(
        [ids, first], [tf.tanh(layers.concatenate([shared(both), shared(inner)])) * 2.0, tags]
    )
    x = {"ids": np.array([[1, 2, 0], [3, 0, 0], [4, 4, 1]]), "input_1": rand(3, 2)}
    return seeded(model), x, [rand(3, 4), np.array([[1, 2, 0], [0, 0, 0], [2, 1, 1]])[..., None]]


@program()
def functional(tf, k):
    (model, x, y), lines = two_heads(tf, k), []
    model.summary(print_fn=lines.append)
    model.compile(
        "adam",
        ["mae", "sparse_categorical_crossentropy"],
        {"tags": "acc"},
        [2.0, 0.5],
        {"tags": "temporal", "tf_op_layer_mul": None},
    )
    history = model.fit(x, y, 2, 2, 0, sample_weight={"tags": rand(3, 3)}).history
    copy = k.models.model_from_json(model.to_json())
    copy.set_weights(model.get_weights())
    return lines, model.metrics_names, history, copy.predict(x)[0], [v.name for v in model.weights]


@program()
def added_losses(tf, k):
    x = k.Input([4])
    code = k.layers.Dense(2)(x)
    model = seeded(k.Model(x, k.layers.Dense(4)(code)))
    model.add_loss(k.backend.mean(k.backend.square(model.output - x)))
    model.add_metric(k.backend.sum(code, 1), "mean", "code")
    model.compile("rmsprop")
    data = rand(6, 4)
    history = model.fit(data, epochs=2, batch_size=4, verbose=0).history
    outer = k.Sequential([k.layers.Activation("tanh", input_shape=[4]), model])
    outer.compile("sgd", "mae")
    return history, outer.test_on_batch(data, data)[0]


@program()
def adversarial(tf, k):
    (critic, x, y), maker = classifier(k), seeded(k.Sequential([k.layers.Dense(4, input_dim=2)]))
    critic.compile("sgd", "sparse_categorical_crossentropy")
    critic.trainable = False
    noise = k.Input([2])
    both = k.Model(noise, critic(maker(noise)))
    both.compile("adam", "sparse_categorical_crossentropy")
    losses = [[critic.train_on_batch(x, y), both.train_on_batch(x[:, :2], y)] for _ in range(3)]
    return losses, [w.ravel() for w in critic.get_weights()]


@program("subclass", "sequential")
def built_by_data(tf, k, kind):
    class Net(k.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.norm = k.layers.Dense(2), k.layers.BatchNormalization(momentum=0.5)

        def call(self, x, training=None):
            return self.norm(self.dense(x), training=training)

    model = (
        Net()
        if kind == "subclass"
        else k.Sequential([k.layers.Dense(2), k.layers.BatchNormalization()])
    )
    model.compile("sgd", "mse", ["mae"])
    x, y, lines = rand(6, 3), rand(6, 2), []
    model.predict(x)
    history = seeded(model).fit(x, y, 4, 2, 0).history
    model.summary(print_fn=lines.append)
    return history, model.evaluate(x, y, verbose=0), [v.name for v in model.weights], lines


@program()
def stateful(tf, k):
    model = seeded(k.Sequential([k.layers.LSTM(2, stateful=True, batch_input_shape=[2, 3, 1])]))
    model.compile("sgd", "mse")
    x = rand(4, 3, 1)
    history, carried = model.fit(x, rand(4, 2), shuffle=False, verbose=0).history, model.predict(x)
    model.reset_states()
    return history, carried, model.predict(x)


@program()
def callbacks(tf, k):
    model, x, y = classifier(k)
    model.compile(k.optimizers.SGD(0.1), "sparse_categorical_crossentropy")
    chosen = [
        k.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 0.9),
        k.callbacks.ReduceLROnPlateau("loss", 0.5, 1, min_delta=9, cooldown=2),
        k.callbacks.EarlyStopping(min_delta=9, patience=5, restore_best_weights=True),
    ]
    history = model.fit(x, y, epochs=9, verbose=0, callbacks=chosen, validation_data=(x, y)).history
    return history, model.evaluate(x, y, verbose=0)


LAYERS = {
    (4, 3): """
        LSTM(2,return_sequences=True,go_backwards=True) GRU(2,reset_after=True)
        RNN([LSTMCell(2),GRUCell(3)]) Bidirectional(LSTM(2,return_sequences=True),'sum')
        Conv1D(2,2,padding='causal',dilation_rate=2) SeparableConv1D(2,2)
        LocallyConnected1D(2,2) LocallyConnected1D(2,2,data_format='channels_first') MaxPool1D()
        GlobalAvgPool1D() ZeroPadding1D((1,0)) Cropping1D() UpSampling1D() SpatialDropout1D(.5)
        PReLU(shared_axes=[1]) LeakyReLU(.1) ReLU(.5) LayerNormalization() Permute((2,1))
        Reshape((-1,2)) Masking() GaussianNoise(1.) AlphaDropout(.1) Softmax(1) ELU()
        Dense(2,kernel_constraint='unit_norm',kernel_initializer='he_normal')""",
    (4, 4, 2): """
        Conv2D(1,3,2,'same') Conv2DTranspose(1,2,2) DepthwiseConv2D(3) SeparableConv2D(2,3)
        LocallyConnected2D(1,(2,3),(2,1)) UpSampling2D((1,2),interpolation='bilinear')
        AvgPool2D(3,2,'same') SpatialDropout2D(.5) Cropping2D(1) BatchNormalization()
        TimeDistributed(Conv1D(1,3))""",
    (2, 3, 3, 1): """
        ConvLSTM2D(2,2) ConvLSTM2D(1,2,padding='same',return_sequences=True) Conv3D(1,2)
        UpSampling3D(1) MaxPool3D()""",
}
SHAPES = {text: shape for shape, texts in LAYERS.items() for text in texts.split()}


def around(k, text):
    x = k.Input(SHAPES[text])
    return seeded(k.Model(x, made(k.layers, text)(x))), rand(1, *SHAPES[text]) - 0.3


@program(*SHAPES)
def layer(tf, k, text):
    model, x = around(k, text)
    copy = k.models.clone_model(k.models.model_from_json(model.to_json()))
    copy.set_weights(model.get_weights())
    y = copy.predict(x)
    return (
        y.shape,
        y.ravel()[::3],
        [v.name for v in model.weights],
    )


@program()
def backend(tf, k):
    b = k.backend
    x, chances = b.constant(rand(1, 2, 2, 2)), b.softmax(b.constant(3 * rand(2, 4, 3)))
    lengths, kernel = b.constant([[4], [3]]), b.constant(rand(2, 2, 2, 1))
    found = [
        b.rnn(
            lambda x, s: (x + s[0] * s[1], [x]),
            chances,
            [b.ones((2, 3))],
            True,
            b.constant([[1, 1, 0, 1]] * 2),
            [b.constant(2.0)],
        ),
        b.ctc_batch_cost(b.constant([[0, 1], [1, 0]]), chances, lengths, b.constant([[2], [1]])),
        b.ctc_decode(chances, [4, 3]),
        b.conv2d_transpose(x[..., :1], kernel, (1, 3, 3, 2)),
        b.separable_conv2d(x, kernel, kernel[:1, :1]),
        b.pool2d(x, (2, 1), pool_mode="avg"),
        b.spatial_3d_padding(x[None], ((0, 1), (0, 0), (0, 0))),
        b.batch_dot(x[:, 0], x, [2, 3]),
        b.resize_images(x, 1, 2, "channels_last"),
        b.normalize_batch_in_training(chances, b.ones(3), b.ones(3), [0, 1]),
    ]
    return [np.ravel(each) for each in b.get_session().run(tf.nest.flatten(found))]


if __name__ == "__main__":
    import tensorflow

    with open(sys.argv[1], "w") as file:
        rows = [f"{json.dumps(name)}: {json.dumps(result(tensorflow, name))}" for name in PROGRAMS]
        file.write("{\n" + ",\n".join(rows) + "\n}\n")
