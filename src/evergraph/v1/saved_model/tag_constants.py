"""tf.saved_model.tag_constants"""

from evergraph.saving.saved_model.constants import GPU, SERVING, TPU, TRAINING
