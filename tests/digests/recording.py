"""What an expression builds and computes, as data that can be recorded and compared.

The same code runs on Evergraph and on TensorFlow, so it keeps to Python 3.7. To record again, run
`python -m digests.recording [FAMILY ...]` from tests/ with TensorFlow 1.15, or 1.8 for `gan`.
"""

import json
import sys
import zlib
from pathlib import Path

import numpy as np

EXPRESSIONS = Path(__file__).with_name("expressions")
COLLECTIONS = ("trainable_variables", "model_variables", "moving_average_variables", "kept")


def expressions(family):
    lines = (EXPRESSIONS / f"{family}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def families():
    return sorted(path.stem for path in EXPRESSIONS.glob("*.txt"))


def _uniform(shape, seed, low=-1.0):
    return np.random.RandomState(seed).uniform(low, 1.0, shape).astype("float32")


def _vocabulary(tf, inputs):
    def given(*shape, seed=0, low=-1.0):
        """Its first size is open, as a fed batch's is."""
        inputs.append(tf.placeholder_with_default(_uniform(shape, seed, low), (None, *shape[1:])))
        return inputs[-1]

    def fixed(*shape, seed=1, low=-1.0):
        inputs.append(tf.constant(_uniform(shape, seed, low)))
        return inputs[-1]

    def within(context, build):
        with context:
            return build()

    return {
        "np": np,
        "tf": tf,
        "slim": tf.contrib.slim,
        "layers": tf.contrib.layers,
        "x": given,
        "w": fixed,
        "image": lambda *shape, seed=0: fixed(*shape, seed=seed, low=0.0),
        "flag": lambda value: tf.placeholder_with_default(value, ()),
        "within": within,
        "generate": lambda z: tf.layers.dense(
            tf.concat(z, -1), 3, tf.tanh, kernel_regularizer=tf.nn.l2_loss
        ),
        "judge": lambda v, _: tf.layers.dense(v, 1),
    }


def _projection(value):
    """One number that any wrong element would move."""
    value = np.asarray(value)
    if value.dtype.kind not in "fiub":
        return str(value.tolist())
    return float(f"{np.sum(value * _uniform(value.shape, 2, 0.2)):.6g}")


def _start(variable):
    low = 0.1 if "var" in variable.op.name or "stddev" in variable.op.name else -1.0
    return _uniform(variable.shape.as_list(), zlib.crc32(variable.op.name.encode()), low)


def digest(tf, expression):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        inputs = []
        built = eval(expression, _vocabulary(tf, inputs))
        outputs = [
            tf.convert_to_tensor(y)
            for y in tf.contrib.framework.nest.flatten(built)
            if y is not None
        ]
        outputs += graph.get_collection("regularization_losses")
        variables = tf.global_variables()
        floats = [tf.reduce_sum(tf.sin(y)) for y in outputs if y.dtype == tf.float32]
        try:
            slopes = tf.gradients(floats, inputs + tf.trainable_variables()) if floats else []
        except LookupError:
            slopes = []
        slopes = [tf.convert_to_tensor(each) for each in slopes if each is not None]
        session.run([v.initializer for v in variables + tf.local_variables()])
        is_constant = [np.ptp(v) == 0 and v.size > 1 for v in session.run(variables)]
        starts = [_projection(v) for v, c in zip(session.run(variables), is_constant) if c]
        for variable in variables:
            variable.load(_start(variable).astype(variable.dtype.as_numpy_dtype), session)
        updates = graph.get_collection("update_ops")
        values, slopes, _ = session.run([outputs, slopes, updates])
        after = session.run(variables)
    found = {
        "variables": [f"{v.op.name}{v.shape.as_list()}" for v in variables],
        "shapes": [
            f"{y.dtype.base_dtype.name}{list(np.shape(v))}" for y, v in zip(outputs, values)
        ],
        "known": [y.shape.as_list() if y.shape.dims is not None else None for y in outputs],
        "sizes": [len(graph.get_collection(key)) for key in ("update_ops", *COLLECTIONS)],
        "starts": starts,
        "values": [_projection(each) for each in values],
        "gradients": [_projection(each) for each in slopes],
        "after": [_projection(each) for each in after],
    }
    return {key: value for key, value in found.items() if any(v not in (0, None) for v in value)}


def recorded_path(family):
    return EXPRESSIONS.with_name("recorded") / f"{family}.json"


def record(family):
    import tensorflow as tf

    lines = []
    for expression in expressions(family):
        try:
            lines.append(f"{json.dumps(expression)}: {json.dumps(digest(tf, expression))}")
        except Exception as error:
            print(f"TensorFlow refuses {expression}: {type(error).__name__}: {str(error)[:160]}")
    recorded_path(family).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for each in sys.argv[1:] or families():
        record(each)
