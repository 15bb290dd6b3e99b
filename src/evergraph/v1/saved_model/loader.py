"""tf.saved_model.loader"""

from evergraph.saving.saved_model.loader import load, maybe_saved_model_directory
