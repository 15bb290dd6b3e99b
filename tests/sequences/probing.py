"""Small models, and a digest of what one does: its variables, shapes, values and gradients.

A model is a function of the `tf` module, so the same code runs on Evergraph and on TensorFlow.
That is why this package keeps to Python 3.6.
"""

import zlib

import numpy as np

RELEASES = ("0.12", "1.0", "1.8", "1.15")
PROBES = {}


def probe(first="0.12", last="1.15", without=None, **variants):
    """Registers a model for a span of releases; once for each variant, given as its argument."""

    def register(model):
        span = RELEASES[RELEASES.index(first) : RELEASES.index(last) + 1]
        span = tuple(release for release in span if release != without)
        for label, variant in variants.items():
            PROBES[f"{model.__name__}.{label}"] = span, lambda tf, v=variant: model(tf, v)
        if not variants:
            PROBES[model.__name__] = span, model
        return model

    return register


def numbers(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-0.9, 0.9, shape).astype("float32")


def batch(tf, *shape, seed=0):
    """A constant whose first size is open, as a fed batch's is."""
    return tf.placeholder_with_default(numbers(*shape, seed=seed), (None, *shape[1:]))


def weights(tf, name, *shape):
    return tf.get_variable(name, shape)


def is_oldest(tf):
    return tf.__version__.startswith("0.")


def cells(tf):
    return tf.nn.rnn_cell if is_oldest(tf) else tf.contrib.rnn


def leaves(value):
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [leaf for part in value for leaf in leaves(part)]
    if hasattr(value, "indices"):
        return [value.indices, value.values]
    return [] if value is None else [value.stack() if hasattr(value, "unstack") else value]


def _summary(value):
    """Integers in full; for floats, a random projection that any wrong element would move."""
    value = np.asarray(value)
    if value.dtype.kind not in "fc":
        return " ".join(str(int(each)) for each in value.ravel())
    value = np.clip(value.real + value.imag, -1e4, 1e4)
    return float(f"{np.sum(value * numbers(*value.shape, seed=1)):.6g}")


def digest(tf, model):
    with tf.Graph().as_default():
        outputs = [tf.convert_to_tensor(each) for each in leaves(model(tf))]
        variables = sorted(tf.global_variables(), key=lambda each: each.name)
        floats = [y for y in outputs if y.dtype.is_floating]
        gradients = []
        if variables and floats:
            total = tf.add_n([tf.reduce_sum(tf.tanh(y + 0.5)) for y in floats])
            gradients = [g for g in tf.gradients(total, variables) if g is not None]
        starts = [
            v.assign(numbers(*v.get_shape().as_list(), seed=zlib.crc32(v.op.name.encode())))
            for v in variables
        ]
        gradients = [tf.convert_to_tensor(each) for each in gradients]
        with tf.Session() as session:
            session.run(starts)
            values, slopes = session.run([outputs, gradients])
    return {
        "variables": [f"{v.op.name}{v.get_shape().as_list()}" for v in variables],
        "shapes": [f"{y.dtype.name}{list(np.shape(x))}" for y, x in zip(outputs, values)],
        "known": [str(y.get_shape()).replace(" ", "") for y in outputs],
        "values": [_summary(each) for each in values],
        "gradients": [_summary(each) for each in slopes],
    }
