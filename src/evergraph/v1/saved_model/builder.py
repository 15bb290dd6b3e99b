"""tf.saved_model.builder"""

from evergraph.train.saved_model.builder import SavedModelBuilder
