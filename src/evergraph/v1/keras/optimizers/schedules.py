"""tf.keras.optimizers.schedules"""

from evergraph.keras.lookup import serialize
from evergraph.keras.schedules import (
    ExponentialDecay,
    InverseTimeDecay,
    LearningRateSchedule,
    PiecewiseConstantDecay,
    PolynomialDecay,
    deserialize,
)
