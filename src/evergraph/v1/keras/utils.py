"""tf.keras.utils"""

from evergraph.nn.keras.lookup import (
    CustomObjectScope,
    CustomObjectScope as custom_object_scope,
    deserialize_keras_object,
    get_custom_objects,
    serialize as serialize_keras_object,
)
from evergraph.nn.keras.progress import Progbar
from evergraph.nn.keras.utils import Sequence, get_file, normalize, to_categorical
from evergraph.nn.models.tools import multi_gpu_model, plot_model
from evergraph.nn.models.topology import get_source_inputs
