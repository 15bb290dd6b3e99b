"""The `__main__` of each of TensorFlow's tools, such as `tensorflow.python.tools.freeze_graph`."""

import importlib

if __name__ == "__main__":
    importlib.import_module(str(__package__)).main()
