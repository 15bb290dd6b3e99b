"""tf.contrib.checkpoint."""

from evergraph.saving.checkpoint import CheckpointManager
from evergraph.saving.tracking import (
    AutoTrackable as Checkpointable,
    NoDependency,
    Trackable as CheckpointableBase,
)
