"""tf.saved_model.loader"""

from evergraph.train.saved_model.loader import load, maybe_saved_model_directory
