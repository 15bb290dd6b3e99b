"""tf.contrib.eager: what of it means something in a graph."""

from evergraph.base.modes import (
    enable_eager_execution,
    executing_eagerly,
    executing_eagerly as in_eager_mode,
)
from evergraph.compat.changed import Variable
from evergraph.compat.functions import function as defun
from evergraph.data.specs import TensorSpec
from evergraph.gradients.tape import GradientTape
from evergraph.saving.checkpoint import Checkpoint
from evergraph.saving.tracking import AutoTrackable as Checkpointable
