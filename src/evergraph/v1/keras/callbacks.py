"""tf.keras.callbacks"""

from evergraph.keras.add_ons import BaseLogger, ProgbarLogger
from evergraph.keras.callbacks import (
    Callback,
    CallbackList,
    CSVLogger,
    EarlyStopping,
    History,
    LambdaCallback,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
    TensorBoard,
    TerminateOnNaN,
)
