"""tensorflow_hub 0.7 imports this whenever the version is 1.14 or later."""

from tensorflow.python.training.tracking import data_structures

print(hasattr(data_structures, "NoDependency"))
