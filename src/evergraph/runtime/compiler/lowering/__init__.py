"""How ops become dataflow. Most run their own kernels on Arrays; the others have a rule here."""

from evergraph.runtime.compiler import functions
from evergraph.runtime.compiler.lowering import (
    division,
    filling,
    indexing,
    neural,
    rearranging,
    reductions,
    state,
    volumes,
)
from evergraph.runtime.compiler.lowering.registry import (
    EXPANDING,
    LIBRARY_OPS,
    MOVING_RULES,
    ROW_UPDATES,
    RULES,
    SHAPE_QUERIES,
    accepts,
    is_traceable,
    moving_operands,
)
