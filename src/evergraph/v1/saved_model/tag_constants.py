"""tf.saved_model.tag_constants"""

from evergraph.train.saved_model.constants import GPU, SERVING, TPU, TRAINING
