"""Nine training steps, each typical of one kind of TensorFlow 1 program."""

import numpy as np
import tensorflow.compat.v1 as tf
from harness import cross_entropy, main, weights


def adam(loss):
    return tf.train.AdamOptimizer(1e-4).minimize(loss)


def dense(rng, x, units):
    return tf.matmul(x, weights(rng, int(x.shape[-1]), units)) + weights(rng, units)


def classifier(rng, shape, network):
    x = tf.placeholder(tf.float32, shape)
    y = tf.placeholder(tf.int32, shape[:1])
    loss = cross_entropy(network(x), y)
    return (
        adam(loss),
        loss,
        lambda: {
            x: rng.randn(*shape).astype("float32"),
            y: rng.randint(0, 10, shape[0]).astype("int32"),
        },
    )


def regressor(rng, shape, objective):
    x = tf.placeholder(tf.float32, shape)
    loss = objective(x)
    return adam(loss), loss, lambda: {x: rng.randn(*shape).astype("float32")}


def tiny(rng):
    """A policy-sized network, where the cost of one run call dominates."""
    return classifier(rng, [32, 8], lambda x: dense(rng, tf.tanh(dense(rng, x, 32)), 10))


def mlp(rng):
    def network(x):
        for _ in range(2):
            x = tf.nn.relu(dense(rng, x, 256))
        return dense(rng, x, 10)

    return classifier(rng, [100, 784], network)


def cifar(rng):
    """Two convolutions with pooling and local response normalisation."""

    def conv(x):
        x = tf.nn.conv2d(x, weights(rng, 5, 5, int(x.shape[-1]), 64), [1, 1, 1, 1], "SAME")
        return tf.nn.relu(tf.nn.bias_add(x, weights(rng, 64)))

    def pool(x):
        return tf.nn.max_pool(x, [1, 3, 3, 1], [1, 2, 2, 1], "SAME")

    def norm(x):
        return tf.nn.lrn(x, 4, 1.0, 0.001 / 9, 0.75)

    def network(x):
        x = tf.reshape(pool(norm(conv(norm(pool(conv(x)))))), [128, -1])
        for units in (384, 192):
            x = tf.nn.relu(dense(rng, x, units))
        return dense(rng, x, 10)

    return classifier(rng, [128, 24, 24, 3], network)


def resnet(rng):
    def conv_norm(x, channels, stride=1):
        kernel = weights(rng, 3, 3, int(x.shape[-1]), channels)
        x = tf.nn.conv2d(x, kernel, [1, stride, stride, 1], "SAME")
        return tf.nn.fused_batch_norm(x, 1 + weights(rng, channels), weights(rng, channels))[0]

    def network(x):
        x = tf.nn.relu(conv_norm(x, 32))
        for channels, stride in ((32, 1), (64, 2), (128, 2)):
            x = tf.nn.relu(conv_norm(x, channels, stride))
            x = tf.nn.relu(x + conv_norm(tf.nn.relu(conv_norm(x, channels)), channels))
        return dense(rng, tf.reduce_mean(x, [1, 2]), 10)

    return classifier(rng, [32, 32, 32, 3], network)


def segan(rng):
    """A waveform encoder and decoder of long, strided one-dimensional convolutions."""

    def objective(wave):
        x = wave
        for channels in (16, 32, 32, 64, 64):
            kernel = weights(rng, 31, 1, int(x.shape[-1]), channels)
            x = tf.nn.leaky_relu(tf.nn.conv2d(x, kernel, [1, 2, 1, 1], "SAME"))
        for channels in (64, 32, 32, 16, 1):
            kernel = weights(rng, 31, 1, channels, int(x.shape[-1]))
            shape = [8, 2 * int(x.shape[1]), 1, channels]
            x = tf.nn.leaky_relu(tf.nn.conv2d_transpose(x, kernel, shape, [1, 2, 1, 1]))
        return tf.reduce_mean(tf.abs(x - wave))

    return regressor(rng, [8, 4096, 1, 1], objective)


def lstm(rng):
    """Fifty recurrent steps inside a graph loop."""
    kernel, bias = weights(rng, 256, 512), weights(rng, 512)

    def step(state, x):
        cell, hidden = state
        i, j, f, o = tf.split(tf.matmul(tf.concat([x, hidden], 1), kernel) + bias, 4, 1)
        cell = cell * tf.sigmoid(f + 1) + tf.sigmoid(i) * tf.tanh(j)
        return cell, tf.tanh(cell) * tf.sigmoid(o)

    def objective(xs):
        zero = tf.zeros([32, 128])
        return tf.reduce_mean(tf.square(tf.scan(step, xs, (zero, zero))[1]))

    return regressor(rng, [50, 32, 128], objective)


def pinn(rng):
    """A physics-informed network: the loss holds second derivatives."""

    def objective(x):
        u = x
        for _ in range(8):
            u = tf.tanh(dense(rng, u, 20))
        u = dense(rng, u, 1)
        u_x = tf.gradients(u, x)[0]
        u_xx = tf.gradients(u_x, x)[0]
        return tf.reduce_mean(tf.square(u * u_x - 0.01 * u_xx - 1))

    return regressor(rng, [2000, 1], objective)


def attention(rng):
    """Two transformer blocks, with layer norm and GELU spelled out in small ops."""

    def layer_norm(x):
        mean, variance = tf.nn.moments(x, [1], keep_dims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-5) * (1 + weights(rng, 256)) + weights(rng, 256)

    def gelu(x):
        return 0.5 * x * (1 + tf.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3))))

    def heads(x):
        return tf.transpose(tf.reshape(dense(rng, x, 256), [16, 64, 4, 64]), [0, 2, 1, 3])

    def objective(tokens):
        x = tokens
        for _ in range(2):
            scores = tf.nn.softmax(tf.matmul(heads(x), heads(x), transpose_b=True) / 8)
            mixed = tf.transpose(tf.matmul(scores, heads(x)), [0, 2, 1, 3])
            x = layer_norm(x + dense(rng, tf.reshape(mixed, [1024, 256]), 256))
            x = layer_norm(x + dense(rng, gelu(dense(rng, x, 1024)), 256))
        return tf.reduce_mean(tf.square(x - tokens))

    return regressor(rng, [1024, 256], objective)


def embedding(rng):
    """Matrix factorisation: sparse updates to two large tables."""
    rows, batch = 200000, 1024
    ids = tf.placeholder(tf.int32, [2, None])
    users, items = (
        tf.nn.embedding_lookup(tf.Variable(0.1 * rng.randn(rows, 64).astype("float32")), ids[side])
        for side in range(2)
    )
    loss = tf.reduce_sum(tf.square(tf.reduce_sum(users * items, 1) - 1))
    train = tf.train.AdagradOptimizer(0.05).minimize(loss)
    return train, loss, lambda: {ids: (rng.zipf(1.1, [2, batch]) % rows).astype("int32")}


if __name__ == "__main__":
    main([tiny, mlp, cifar, resnet, segan, lstm, pinn, attention, embedding])
