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
