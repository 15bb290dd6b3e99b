"""The tools as commands, one after another, and what saved_model_cli prints."""

import subprocess
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.tools import freeze_graph, saved_model_cli


def call(main, line):
    sys.argv = ["tool"] + line.split()
    main()


x = tf.placeholder(tf.float32, [None, 2], "x")
y = tf.identity(x * tf.Variable([2.0, 3.0]), "y")
text = tf.placeholder(tf.string, name="text")
count = tf.parse_example(text, {"n": tf.FixedLenFeature([], tf.int64)})["n"]
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    outputs = {"y": y, "count": tf.identity(count, "count")}
    tf.saved_model.simple_save(session, "model", {"x": x, "text": text}, outputs)

np.savez("inputs.npz", first=[[1.0, 1.0]], second=[[0.0, 0.0]])
for line in [
    "show --dir model",
    "show --dir model --tag_set serve",
    "show --dir model --all",
    "scan --dir model",
    "run --dir model --tag_set serve --signature_def serving_default --outdir out "
    "--inputs x=inputs.npz[first] --input_examples text=[{'n':[4]}]",
]:
    call(saved_model_cli.main, line)
print(np.load("out/y.npy").tolist())

try:
    line = "--input_saved_model_dir model --output_node_names y --output_graph frozen.pb"
    call(freeze_graph.run_main, line + " --input_binary --clear_devices=false")
except SystemExit:
    pass
line = "--input frozen.pb --output small.pb --input_names x --output_names y --frozen_graph True"
module = "tensorflow.python.tools.optimize_for_inference"
subprocess.check_call([sys.executable, "-m", module] + line.split())
with open("small.pb", "rb") as file:
    print(sorted(node.op for node in tf.GraphDef.FromString(file.read()).node))
