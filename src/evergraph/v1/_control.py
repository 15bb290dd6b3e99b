"""Control flow."""

from evergraph.gradients import custom_gradient, grad_pass_through, hessians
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
    while_loop,
)
