"""tf.keras.experimental"""

from evergraph.nn.columns.models import SequenceFeatures
from evergraph.nn.keras.schedules import (
    CosineDecay,
    CosineDecayRestarts,
    LinearCosineDecay,
    NoisyLinearCosineDecay,
)
