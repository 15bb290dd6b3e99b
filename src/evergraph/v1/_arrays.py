"""Top-level names for making and rearranging tensors."""

from evergraph.ops import (
    batch_gather,
    broadcast_to,
    concat,
    expand_dims,
    fill,
    gather,
    invert_permutation,
    matrix_transpose,
    one_hot,
    ones,
    ones_like,
    pad,
    parallel_stack,
    reverse,
    reverse_v2,
    slice,
    split,
    squeeze,
    stack,
    strided_slice,
    tile,
    transpose,
    unstack,
    zeros,
    zeros_like,
)

newaxis = None
