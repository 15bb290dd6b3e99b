"""What a snippet builds and computes, as named arrays that can be recorded and compared.

A snippet is a public function of one of the FAMILIES. To record again, run this from tests/ with
TensorFlow 1.15, or 1.8 for `gan`:

    SNIPPETS_ON=tensorflow python -m snippets.recording FAMILY ...
"""

import importlib
import inspect
import json
import lzma
import sys
import zlib
from pathlib import Path

import numpy as np

from snippets.inputs import INPUTS, tf, uniform

FAMILIES = ("contrib", "distributions", "gan", "images", "nn", "slim", "tf_layers")
COLLECTIONS = (
    "update_ops", "trainable_variables", "model_variables", "moving_average_variables", "kept",
)  # fmt: skip


def snippets(family):
    module = importlib.import_module(f"snippets.{family}")
    functions = inspect.getmembers(module, inspect.isfunction)
    return {n: f for n, f in functions if f.__module__ == module.__name__ and n[0] != "_"}


def _start(variable):
    low = 0.1 if "var" in variable.op.name or "stddev" in variable.op.name else -1.0
    return uniform(variable.shape.as_list(), zlib.crc32(variable.op.name.encode()), low)


def _gradients(outputs):
    sources = {f"input {n}": each for n, each in enumerate(tf.get_collection(INPUTS))}
    sources.update((each.op.name, each) for each in tf.trainable_variables())
    floats = [tf.reduce_sum(tf.sin(y)) for y in outputs if y.dtype == tf.float32]
    try:
        found = tf.gradients(floats, list(sources.values())) if floats else []
    except LookupError:
        found = []
    pairs = ((name, each) for name, each in zip(sources, found) if each is not None)
    return {f"the gradient by {name}": tf.convert_to_tensor(each) for name, each in pairs}


def observed(snippet):
    """Facts about the graph, and the values of one run."""
    with tf.Graph().as_default() as graph, tf.Session() as session:
        built = tf.contrib.framework.nest.flatten(snippet())
        outputs = [tf.convert_to_tensor(y) for y in built if y is not None]
        outputs += graph.get_collection("regularization_losses")
        variables = {each.op.name: each for each in tf.global_variables()}
        fetches = {f"output {n}": y for n, y in enumerate(outputs)}
        fetches.update(_gradients(outputs))
        session.run([v.initializer for v in tf.global_variables() + tf.local_variables()])
        starts = session.run(variables).items()
        values = {f"{name} at first": v for name, v in starts if v.size > 1 and not np.ptp(v)}
        for each in variables.values():
            each.load(_start(each).astype(each.dtype.as_numpy_dtype), session)
        values.update(session.run([fetches, graph.get_collection("update_ops")])[0])
        values.update((f"{name} after the run", v) for name, v in session.run(variables).items())
    return {
        "variables": list(variables),
        "types": [y.dtype.base_dtype.name for y in outputs],
        "collections": {key: len(graph.get_collection(key)) for key in COLLECTIONS},
        "static shapes": [y.shape.as_list() if y.shape.dims is not None else None for y in outputs],
        "values": {key: _plain(np.asarray(value)) for key, value in values.items()},
    }


def _plain(array):
    if array.dtype.kind == "f":
        return np.vectorize(lambda each: float(f"{each:.5g}"), [float])(array).tolist()
    return array.tolist() if array.dtype.kind in "iub" else str(array.tolist())


def recorded_path(family):
    return Path(__file__).with_name("recorded") / f"{family}.json.xz"


if __name__ == "__main__":
    for family in sys.argv[1:]:
        found = {name: observed(snippet) for name, snippet in snippets(family).items()}
        recorded_path(family).write_bytes(lzma.compress(json.dumps(found).encode()))
