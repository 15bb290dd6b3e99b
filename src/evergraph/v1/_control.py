"""Control flow."""

from evergraph.gradients import (
    GradientTape,
    custom_gradient,
    grad_pass_through,
    hessians,
    recompute_grad,
)
from evergraph.graphdef import import_graph_def
from evergraph.ops import (
    TensorArray,
    case,
    cond,
    foldl,
    foldr,
    map_fn,
    scan,
    switch_case,
    vectorized_map,
    while_loop,
)
