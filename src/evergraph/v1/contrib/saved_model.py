"""tf.contrib.saved_model"""

from evergraph.keras.models.saved_models import (
    export_saved_model as save_keras_model,
    load_from_saved_model as load_keras_model,
)
