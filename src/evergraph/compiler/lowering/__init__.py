"""How ops become dataflow. Most run their own kernels on Arrays; the others have a rule here."""

from evergraph.compiler import functions
from evergraph.compiler.lowering import (
    division,
    drawing,
    filling,
    indexing,
    measuring,
    neural,
    rearranging,
    reductions,
    resizing,
    sequences,
    solving,
    state,
    volumes,
)
from evergraph.compiler.lowering.moving import MOVING_RULES, moving_operands
from evergraph.compiler.lowering.registry import (
    EXPANDING,
    LIBRARY_OPS,
    ROW_UPDATES,
    RULES,
    SIZED_RULES,
    accepts,
    rule_for,
)
