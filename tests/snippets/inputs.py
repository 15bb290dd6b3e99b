"""What the snippets build from. `tf` is Evergraph, but for a recording."""

import importlib
import os

import numpy as np

tf = importlib.import_module(os.environ.get("SNIPPETS_ON", "evergraph.v1"))
slim, layers = tf.contrib.slim, tf.contrib.layers
INPUTS = "inputs of the snippet"


def uniform(shape, seed, low=-1.0):
    return np.random.RandomState(seed).uniform(low, 1.0, shape).astype("float32")


def _noted(tensor):
    tf.add_to_collection(INPUTS, tensor)
    return tensor


def x(*shape, seed=0, low=-1.0):
    """Its first size is open, as a fed batch's is."""
    return _noted(tf.placeholder_with_default(uniform(shape, seed, low), (None, *shape[1:])))


def w(*shape, seed=1, low=-1.0):
    return _noted(tf.constant(uniform(shape, seed, low)))


def image(*shape, seed=0):
    return w(*shape, seed=seed, low=0.0)


def flag(value):
    """A scalar that is not known until the run."""
    return tf.placeholder_with_default(value, ())


def within(context, build):
    with context:
        return build()
