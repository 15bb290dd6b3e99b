"""The private modules without which the tf_slim and tensorflow_hub packages cannot be imported."""

import importlib

import tensorflow as tf

for name in [
    "tf2",
    "eager.backprop",
    "framework.device_spec",
    "util.tf_contextlib",
    "util.tf_decorator",
    "util.all_util",
    "training.tracking.data_structures",
]:
    try:
        importlib.import_module("tensorflow.python." + name)
        print(name, "imports")
    except ImportError:
        print(name, "absent")
print("RaggedTensor", hasattr(tf, "RaggedTensor"))
