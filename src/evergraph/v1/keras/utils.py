"""tf.keras.utils"""

from evergraph.keras.add_ons import GeneratorEnqueuer, OrderedEnqueuer
from evergraph.keras.lookup import (
    CustomObjectScope,
    CustomObjectScope as custom_object_scope,
    deserialize_keras_object,
    get_custom_objects,
    serialize as serialize_keras_object,
)
from evergraph.keras.models.other_weights import convert_all_kernels_in_model
from evergraph.keras.models.tools import model_to_dot, multi_gpu_model, plot_model
from evergraph.keras.models.topology import get_source_inputs
from evergraph.keras.progress import Progbar
from evergraph.keras.utils import Sequence, get_file, normalize, to_categorical
