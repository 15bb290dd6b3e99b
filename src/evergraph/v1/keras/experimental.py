"""tf.keras.experimental"""

from evergraph.nn.columns.models import SequenceFeatures
