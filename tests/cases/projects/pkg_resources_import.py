"""GPflow and MTCNN import pkg_resources, which TensorFlow's setuptools supplied."""

import pkg_resources
import tensorflow as tf

print(pkg_resources.parse_version(tf.__version__) >= pkg_resources.parse_version("1.12"))
