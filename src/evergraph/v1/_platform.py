"""Versions, the logger, and the switches between TensorFlow 1 and 2."""

from evergraph.base.compat import (
    COMPILER_VERSION,
    GIT_VERSION,
    GRAPH_DEF_VERSION,
    GRAPH_DEF_VERSION_MIN_CONSUMER,
    GRAPH_DEF_VERSION_MIN_PRODUCER,
    dimension_at_index,
    dimension_value,
)
from evergraph.base.logging import get_logger
from evergraph.base.modes import (
    control_flow_v2_enabled,
    disable_control_flow_v2,
    disable_eager_execution,
    disable_tensor_equality,
    disable_v2_behavior,
    disable_v2_tensorshape,
    enable_control_flow_v2,
    enable_eager_execution,
    enable_v2_behavior,
    executing_eagerly,
    load_op_library,
)
from evergraph.compat.functions import CriticalSection, function
from evergraph.data.specs import Spec as TypeSpec
from evergraph.saving.tracking import Module
