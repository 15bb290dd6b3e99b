# reference: none
"""The tools of a build script leave a graph of these ops, which computes the same.

TensorFlow 1.15's do not fold the version of the fused batch norm that it builds.
"""

import collections

import numpy as np
import tensorflow as tf
from tensorflow.python.tools import optimize_for_inference_lib
from tensorflow.tools.graph_transforms import TransformGraph

random = np.random.RandomState(0)
start = tf.identity(tf.placeholder(tf.float32, [1, 6, 6, 2], "raw") * 2, "x")
x = start
for fused in (True, False):
    x = tf.layers.conv2d(x, 4, 3, use_bias=False)
    x = tf.nn.relu(tf.layers.batch_normalization(x, fused=fused))
x = tf.nn.max_pool(x, [1, 2, 2, 1], [1] * 4, "VALID")
tf.identity(tf.layers.dense(tf.reshape(x, [1, 4]), 3), "y")
feed = {"x:0": random.rand(1, 6, 6, 2)}
with tf.Session() as session:
    for variable in tf.global_variables():
        variable.load(random.rand(*variable.shape.as_list()) - 0.3 * (len(variable.shape) > 1))
    expected = session.run("y:0", feed)
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])


def show(graph_def, tolerance=1e-4):
    counts = collections.Counter(node.op for node in graph_def.node)
    shown = ("Mul", "BiasAdd", "Placeholder", "QuantizedConv2D")
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        is_same = np.allclose(session.run("y:0", feed), expected, tolerance, tolerance)
    print(is_same, [counts[op] for op in shown], any("BatchNorm" in op for op in counts))
    return counts


def transformed(steps):
    return TransformGraph(frozen, ["x"], ["y"], ["strip_unused_nodes(type=float)", steps])


show(optimize_for_inference_lib.optimize_for_inference(frozen, ["x"], ["y"], 1))
folds = "remove_nodes(op=Identity, op=CheckNumerics) fold_constants(ignore_errors=true)"
folds += " fold_batch_norms fold_old_batch_norms"
show(transformed(folds))
print(show(transformed(folds + " quantize_weights(minimum_size=50)"), 0.05)["Dequantize"])
show(transformed(folds + " round_weights(num_steps=128)"), 0.05)
show(transformed(folds + " add_default_attributes quantize_nodes"), 0.1)
show(transformed("merge_duplicate_nodes obfuscate_names remove_device sort_by_execution_order"))
placed = transformed('set_device(device="/cpu:0") remove_attribute(attribute_name=_class)')
print({node.device for node in placed.node})
try:
    transformed("fold_everything")
except tf.errors.InvalidArgumentError as error:
    print("not recognized" in error.message)
