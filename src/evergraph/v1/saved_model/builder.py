"""tf.saved_model.builder"""

from evergraph.saving.saved_model.builder import SavedModelBuilder
