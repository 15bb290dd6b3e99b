"""tf.keras.applications"""

from evergraph.namespaces.keras_applications import applications as _applications
from evergraph.v1 import keras as _keras

globals().update(_applications(__name__, _keras))
