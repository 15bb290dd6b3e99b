"""tf.keras.optimizers.schedules"""

from evergraph.nn.keras.lookup import serialize
from evergraph.nn.keras.schedules import (
    ExponentialDecay,
    InverseTimeDecay,
    LearningRateSchedule,
    PiecewiseConstantDecay,
    PolynomialDecay,
    deserialize,
)
