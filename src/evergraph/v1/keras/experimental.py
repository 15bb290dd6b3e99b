"""tf.keras.experimental"""

from evergraph.keras.models.saved_models import export_saved_model, load_from_saved_model
from evergraph.keras.schedules import (
    CosineDecay,
    CosineDecayRestarts,
    LinearCosineDecay,
    NoisyLinearCosineDecay,
)
from evergraph.nn.columns.layers import SequenceFeatures
